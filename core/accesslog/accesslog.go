// Package accesslog finds the URLs worth warming in an access log, a list or a sitemap.
//
// It reads these kinds of line, in any mix:
//
//	192.0.2.7 - - [10/Oct/2025:13:55:36 +0000] "GET /products/7 HTTP/1.1" 200 2326
//	/products/7
//	https://shop.example/products/7 1520
//
// The first is the common format of nginx and Apache; fields before or after it,
// as in the combined format, are ignored. The default logs of gin, echo and chi
// are read too. The last is a saved core.HotURL. Its count may also come first,
// as from uniq -c. Blank lines and those that start with # are ignored.
//
// Of a log it counts the GETs that got 200, 203, 206 or 304, by path and query. gin logs
// paths decoded, so an escape that browsers wouldn't make, such as %2F, is lost.
// A list's count may be written 1520, 1,520 or 1.520. A table has a header such as
// "url,count", with commas, semicolons or tabs. Each URL of a sitemap counts once;
// for a sitemap index, give the sitemaps that it lists.
//
// Wrap a compressed log in gzip.NewReader, and join several with io.MultiReader.
package accesslog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/seawall/seawall/core"
)

const maxLine, maxURL = 64 << 10, 2 << 10

// Options configure Read.
type Options struct {
	// Top is the most URLs to return. Memory holds at most 33 times as many, or
	// 33,000. Default: 1,000.
	Top int

	// Keep chooses among the URLs. Use it to leave out routes that aren't cached,
	// whose handlers Warm would call for nothing. Default: all are kept.
	Keep func(url string) bool
}

// A Report is what Read found.
type Report struct {
	// Top has the most requested URLs first, and a list's in their own order.
	// Once there are more URLs than memory holds, a count may be too low.
	Top []core.HotURL

	// Each line that isn't ignored, or each URL of a sitemap, counts in one of these.
	Counted    int64
	Skipped    int64 // not a GET that got a page, a URL over 2 KiB, or not kept
	Unreadable int64 // in no known format, or over 64 KiB

	FirstUnreadable Line
}

// A Line is a line's number, from 1, and its first 200 bytes.
type Line struct {
	Number int64
	Text   string
}

// URLs yields the top URLs, for Cache.Warm.
func (r Report) URLs() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, hot := range r.Top {
			if !yield(hot.URL) {
				return
			}
		}
	}
}

// Read counts the URLs in r, in one pass. If r fails, it returns the error with
// the report so far. If r is compressed, is ambiguous, or has lines and none can
// be read, the error names the cause and the report has no URLs.
func Read(r io.Reader, o Options) (Report, error) {
	if o.Top < 0 {
		return Report{}, fmt.Errorf("accesslog: Options.Top is %d; want how many URLs to return", o.Top)
	}
	in := bufio.NewReaderSize(transform.NewReader(source{r}, unicode.BOMOverride(transform.Nop)), maxLine)
	t, read := &tally{keep: o.Keep, urls: newRanking(cmp.Or(o.Top, 1000))}, readLines
	if start, _ := in.Peek(1024); xmlStart.Match(start) { // an error comes again with the next read
		read = readSitemap
	}
	err := read(in, t)
	if first := t.FirstUnreadable; err == nil && t.Unreadable > 0 && t.Counted+t.Skipped == 0 {
		err = fmt.Errorf("no line can be read; want a log of nginx, Apache, gin, echo or chi in its default format, a sitemap, "+
			"or a URL on each line, with LF or CRLF, but line %d is %q", first.Number, first.Text)
	}
	if _, cutShort := errors.AsType[sourceError](err); err == nil || cutShort {
		t.Top = t.urls.top()
	}
	if err != nil {
		err = fmt.Errorf("accesslog: %w", err)
	}
	return t.Report, err
}

// A source marks its reader's errors, after which what has been read still holds.
type source struct{ io.Reader }

type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = sourceError{err}
	}
	return n, err
}

// A row is a URL and the requests that it stands for, which are none if it is not worth warming.
type row struct {
	url      string
	requests uint64
}

// A tally builds a Report.
type tally struct {
	Report
	keep func(string) bool
	urls *ranking
}

func (t *tally) count(r row) {
	if r.requests == 0 || len(r.url) > maxURL || t.keep != nil && !t.keep(r.url) {
		t.Skipped++
		return
	}
	t.Counted++
	t.urls.add([]byte(r.url), r.requests)
}

func (t *tally) unreadable(l Line) {
	t.Unreadable++
	if t.Unreadable == 1 {
		t.FirstUnreadable = l.excerpt()
	}
}

func (l Line) excerpt() Line { return Line{l.Number, l.Text[:min(len(l.Text), 200)]} }
