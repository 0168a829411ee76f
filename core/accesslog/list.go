package accesslog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/seawall/seawall/core/internal/key"
)

// A list reads the lines that are no log's: URLs with or without counts, and tables.
type list struct {
	tally  *tally
	header Line   // a line without a URL: the next row tells whether it heads a table
	table  *table // nil until one begins

	// Without a header, /p,15 may be a URL or a row. It is a URL if most lines aren't like it.
	plain, doubtful int64
	firstDoubtful   Line
}

var (
	endsInCount = regexp.MustCompile(`[,;|]("?[\d.]+%?"?([,;|]|$)|$)`)
	stackFrame  = regexp.MustCompile(`^/\S+\.(go|s):\d+( |$)`) // from a panic, in a router's log

	// A count is apart from its URL if a URL couldn't have what is between them.
	countFirst = regexp.MustCompile(`^"?(\d[^/:"]*?)"?[\s,;]+("[^"]*"|[/hH]\S*)$`)
	countLast  = regexp.MustCompile(`^(?:("[^"]*")[\s,;]+|(\S+?)(?:[,;] |\s)\s*)"?(\d[^"]*)"?$`)
)

func (l *list) read(line Line) error {
	if strings.Trim(line.Text, ",;\t\" ") == "" || len(line.Text) == len("sep=;") && strings.HasPrefix(line.Text, "sep=") {
		return nil // a spreadsheet's empty row, or its note of the separator
	}
	r, ok, err := l.parse(line)
	switch {
	case err != nil:
		return err
	case ok:
		l.endHeader()
		l.tally.count(r)
	case namesURLs(l.header.Text) && !namesURLs(line.Text): // such as a row of units, between a header and its table
		l.tally.unreadable(line)
	default:
		l.endHeader()
		l.header = line
	}
	return nil
}

// endHeader counts a line that has turned out to head nothing.
func (l *list) endHeader() {
	if h := l.header; h.Number > 0 && !plainHeader.MatchString(h.Text) {
		l.tally.unreadable(h)
	}
	l.header = Line{}
}

func (l *list) parse(line Line) (r row, ok bool, err error) {
	if l.header.Number > 0 {
		t, err := newTable(l.header.Text, line.Text, l.table == nil && l.tally.Counted+l.tally.Skipped == 0)
		if err != nil {
			return r, false, err
		} else if t != nil {
			l.table, l.header = t, Line{}
		}
	}
	if l.table != nil {
		if r, ok, err = l.table.parse(line.Text); ok || err != nil {
			return r, ok, err
		}
	}

	text := strings.TrimSpace(line.Text)
	if strings.Contains(text, ":") && stackFrame.MatchString(text) {
		return r, false, nil
	}
	if !strings.ContainsAny(text, ",;\"") && !strings.ContainsFunc(text, unicode.IsSpace) {
		return l.parseBare(line, text) // the commonest, without a search
	}
	if m := countFirst.FindStringSubmatch(text); m != nil && (isCount(m[1]) || !strings.Contains(m[1], " ")) { // not "404 for /p"
		return newRow(m[2], m[1])
	}
	if m := countLast.FindStringSubmatch(text); m != nil {
		return newRow(m[1]+m[2], m[3])
	}
	if url, count, tabbed := strings.Cut(text, "\t"); tabbed {
		return newRow(url, count)
	}
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return r, false, nil
	}
	return l.parseBare(line, text)
}

// parseBare takes all of a line's text for a URL.
func (l *list) parseBare(line Line, text string) (r row, ok bool, err error) {
	switch r, ok, err = newRow(text, "1"); {
	case !ok:
	case text[0] == '"' || !strings.ContainsAny(text, ",;|") || !endsInCount.MatchString(text):
		l.plain++
	default:
		l.doubtful++
		if l.doubtful == 1 {
			l.firstDoubtful = line.excerpt()
		}
	}
	return r, ok, err
}

// ambiguity returns an error if what was taken for URLs may be a table without a header.
func (l *list) ambiguity() error {
	if l.doubtful <= l.plain {
		return nil
	}
	return fmt.Errorf(`line %d: %q may be a URL, or a URL and a count; start with a header, "url,count" or "url;count" or just "url"`,
		l.firstDoubtful.Number, l.firstDoubtful.Text)
}

// newRow reports false if url is none. A bad count is an error, since it is the
// greatest counts that get written as 1.5K or 1.2E+06.
func newRow(url, count string) (r row, ok bool, err error) {
	if last := len(url) - 1; last > 0 && url[0] == '"' && url[last] == '"' { // from a spreadsheet
		url = url[1:last]
	}
	if r.url, _, _ = strings.Cut(url, "#"); !utf8.ValidString(r.url) || !warmable(r.url) {
		return r, false, nil
	}
	if r.requests, ok = parseCount(count); !ok {
		return r, false, fmt.Errorf("the count is %.40q; want a whole number, such as 1520 or 1,520", count)
	}
	return r, true, nil
}

// A count is whole, so a mark before three digits can only set off thousands.
var wholeNumber = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(?:[,.'’ \x{a0}\x{202f}]\d{3})+)(?:[.,]00?)?$`)

func parseCount(text string) (n uint64, ok bool) {
	m := wholeNumber.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	digits := strings.FieldsFunc(m[1], func(r rune) bool { return r < '0' || r > '9' })
	n, err := strconv.ParseUint(strings.Join(digits, ""), 10, 48) // leaves room to add them up
	return n, err == nil
}

func isCount(text string) bool {
	_, ok := parseCount(text)
	return ok
}

func warmable(url string) bool {
	_, err := key.ParseURL(url)
	return err == nil
}
