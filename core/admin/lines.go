package admin

import (
	"errors"
	"iter"
	"regexp"
	"strings"

	"github.com/seawall/seawall/core/internal/key"
)

// maxListed is how many of a request's lines its answer speaks of.
const maxListed = 100

// numbered yields the lines that aren't blank, trimmed, each with its number from 1.
// The page sends a box's blank lines too, so these are the numbers that the operator counts.
func numbered(lines []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, line := range lines {
			if line = strings.TrimSpace(line); line != "" && !yield(i+1, line) {
				return
			}
		}
	}
}

// No client sends a space, and only a query has a use for a list of paths.
var secondURL = regexp.MustCompile(`\s|[,;]https?://|^[^?]*[,;]/`)

// checkURL returns an error unless line is one URL, and no pattern.
func checkURL(line string) error {
	if _, err := key.ParseURL(strings.Join(strings.Fields(line), "")); err != nil {
		return errors.New("want a path such as /products/7, or an absolute URL")
	}
	if secondURL.MatchString(line) {
		return errors.New("want one URL on a line, with %20 for a space in it")
	}
	path, _, _ := strings.Cut(line, "?")
	if _, err := new(key.URLNames).Parse(path); err != nil {
		return errPattern
	}
	return nil
}

var errPattern = errors.New("it looks like a pattern, and there are no wildcards: list the URLs, or invalidate by tag; " +
	"for the character itself, write %2A, %7B or %3A")

// excerpt returns a line as it may be shown.
func excerpt(line string) string {
	const most = 300
	if line = redact(line); len(line) > most {
		return strings.ToValidUTF8(line[:most], "") + "…"
	}
	return line
}
