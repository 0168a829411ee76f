package accesslog

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// xmlStart doesn't match the <134> of a line from syslog.
var xmlStart = regexp.MustCompile(`^\s*<[?!a-zA-Z]`)

const maxDepth = 32

// readSitemap counts each URL of one or more sitemaps once.
func readSitemap(in *bufio.Reader, t *tally) error {
	limit := &io.LimitedReader{R: in} // for each token, which the decoder holds whole
	d := xml.NewDecoder(limit)
	// UTF-16 has been decoded already, and a sitemap's URLs are ASCII whatever it declares.
	d.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	var open []string
	var loc []byte
	inLoc := func() bool { return slices.Equal(open, []string{"urlset", "url", "loc"}) }
	for {
		limit.N = maxLine
		token, err := d.Token()
		line, _ := d.InputPos()
		switch {
		case limit.N == 0 || len(loc) > maxLine:
			return fmt.Errorf("line %d: the sitemap has a tag or a text of over %d KiB", line, maxLine>>10)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the sitemap: %w", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			open = append(open, token.Name.Local)
			if err := checkNesting(open); err != nil {
				return fmt.Errorf("line %d: %w", line, err)
			}
		case xml.CharData:
			if inLoc() {
				loc = append(loc, token...)
			}
		case xml.EndElement:
			if inLoc() {
				countLoc(t, Line{int64(line), strings.TrimSpace(string(loc))})
				loc = loc[:0]
			}
			open = open[:len(open)-1]
		}
	}
}

func checkNesting(open []string) error {
	switch {
	case open[0] == "sitemapindex":
		return errors.New("it is an index of sitemaps; give the sitemaps that it lists, joined with io.MultiReader")
	case open[0] != "urlset":
		return fmt.Errorf("it starts with <%.40s>; want a sitemap's <urlset>", open[0])
	case len(open) > maxDepth:
		return fmt.Errorf("the sitemap's elements are nested over %d deep", maxDepth)
	}
	return nil
}

func countLoc(t *tally, loc Line) {
	if r, ok, _ := newRow(loc.Text, "1"); ok { // only a count can be an error
		t.count(r)
	} else {
		t.unreadable(loc)
	}
}
