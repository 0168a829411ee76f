package accesslog

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	urlColumn   = regexp.MustCompile(`(?i)^(?:(?:page|request|landing|top|full)[ _-]?)?(?:url|uri|path|page|loc|location|address|link)s?$`)
	countColumn = regexp.MustCompile(`(?i)(?:\b|_|page)(?:count|hits|requests|views|visits|clicks|sessions|total)(?:\b|_)`)
	plainHeader = regexp.MustCompile(`(?i)^(?:url|url +count|count +url)$`)
)

// namesURLs reports whether a line looks like a header with a column of URLs.
func namesURLs(line string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune("\t;,\"", r) }), urlColumn.MatchString)
}

// A table reads rows by the header above them.
type table struct {
	separator  rune
	names      []string
	url, count int // columns; the count's is -1 if there is none

	buffer *bufio.Reader // which csv would make anew for each line
}

// newTable returns nil unless header heads a table whose first row is first.
// Only at the start of the input may the column of URLs have any name.
func newTable(header, first string, atStart bool) (*table, error) {
	t := &table{buffer: bufio.NewReader(nil)}
	for _, t.separator = range "\t;," {
		t.names = t.split(header)
		if given := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return name == "" }); len(given) < 2 || slices.ContainsFunc(given, warmable) {
			continue // a title, or a row that can't be read
		}
		fields := t.split(first)
		t.url = slices.IndexFunc(t.names, urlColumn.MatchString)
		if t.url < 0 && atStart && len(fields) == len(t.names) {
			t.url = slices.IndexFunc(fields, warmable)
		}
		if t.url >= 0 && t.url < len(fields) && warmable(fields[t.url]) {
			return t, t.findCounts(fields)
		}
	}
	if urlColumn.MatchString(strings.Trim(header, "\t\" ")) {
		return &table{count: -1}, nil // each line is one field
	}
	return nil, nil
}

// findCounts chooses the column of counts by its name, since ranks and ids look like counts.
func (t *table) findCounts(first []string) error {
	var named []int
	for i, name := range t.names {
		if i != t.url && countColumn.MatchString(name) {
			named = append(named, i)
		}
	}
	t.count = slices.IndexFunc(t.names, func(name string) bool { return strings.EqualFold(name, "count") })
	switch {
	case t.count >= 0:
	case len(named) == 1:
		t.count = named[0]
	case slices.ContainsFunc(first, isCount):
		return fmt.Errorf(`the header %.200q doesn't say which column has the counts; name it "count"`, strings.Join(t.names, string(t.separator)))
	}
	return nil
}

func (t *table) split(line string) []string {
	t.buffer.Reset(strings.NewReader(line))
	r := csv.NewReader(t.buffer)
	r.Comma, r.LazyQuotes, r.TrimLeadingSpace = t.separator, true, t.separator != '\t'
	fields, _ := r.Read() // with lazy quotes, any line is a record
	for i, field := range fields {
		fields[i] = strings.TrimSpace(field)
	}
	return fields
}

// parse reports false for a line that is not one of the table's rows.
func (t *table) parse(line string) (r row, ok bool, err error) {
	if t.separator == 0 {
		if line = strings.TrimSpace(line); strings.ContainsAny(line, " \t") {
			return r, false, nil
		}
		return newRow(line, "1")
	}
	switch fields := t.split(line); {
	case len(fields) <= max(t.url, t.count) || !warmable(fields[t.url]):
		return r, false, nil
	case len(fields) > len(t.names) && strings.Join(fields[len(t.names):], "") != "":
		return r, false, fmt.Errorf("it has %d fields, and the header %d; put quotes round a URL or a count that has a %q", len(fields), len(t.names), t.separator)
	case t.count < 0:
		return newRow(fields[t.url], "1")
	default:
		return newRow(fields[t.url], fields[t.count])
	}
}
