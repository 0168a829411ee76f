// Package accesslog finds the URLs worth warming in an access log or a list.
//
// It reads these kinds of line, in any mix:
//
//	192.0.2.7 - - [10/Oct/2025:13:55:36 +0000] "GET /products/7 HTTP/1.1" 200 2326
//	/products/7
//	https://shop.example/products/7 1520
//
// The first is the common format of nginx and Apache; fields before or after it,
// as in the combined format, are ignored. The last is a saved core.HotURL. Its
// count may also come first, as from uniq -c. Blank lines and those that start
// with # are ignored.
package accesslog

import (
	"bufio"
	"bytes"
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

	// Each line that isn't ignored counts in one of these.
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

// Read counts the URLs in r, in one pass. It returns an error if r fails, with
// the report so far, or if r has lines and none can be read.
func Read(r io.Reader, o Options) (Report, error) {
	if o.Top < 0 {
		return Report{}, fmt.Errorf("accesslog: Options.Top is %d; want how many URLs to return", o.Top)
	}
	var report Report
	urls := newRanking(cmp.Or(o.Top, 1000))
	err := eachLine(r, func(number int64, line []byte, whole bool) {
		if line = bytes.TrimSpace(line); len(line) == 0 && whole || bytes.HasPrefix(line, []byte("#")) {
			return
		}
		switch url, requests, ok := parse(line); {
		case !ok || !whole:
			if report.Unreadable++; report.Unreadable == 1 {
				report.FirstUnreadable = Line{number, string(line[:min(len(line), 200)])}
			}
		case requests == 0 || len(url) > maxURL || o.Keep != nil && !o.Keep(string(url)):
			report.Skipped++
		default:
			report.Counted++
			urls.add(url, requests)
		}
	})
	report.Top = urls.top()
	if first := report.FirstUnreadable; err == nil && report.Unreadable > 0 && report.Counted+report.Skipped == 0 {
		err = fmt.Errorf("accesslog: no line can be read; want the common or combined log format, uncompressed, "+
			"or a URL on each line, with LF or CRLF, but line %d is %q", first.Number, first.Text)
	}
	return report, err
}

// eachLine visits each line, or only the start of one that is too long.
func eachLine(r io.Reader, visit func(number int64, line []byte, whole bool)) error {
	lines := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLine)
	for number := int64(1); ; number++ {
		line, err := lines.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		if err == nil || long || errors.Is(err, io.EOF) {
			visit(number, line, !long)
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = lines.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("accesslog: line %d: %w", number, err)
		}
	}
}
