package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// readLines reads logs, lists and tables.
func readLines(in *bufio.Reader, t *tally) error {
	var binary int64
	list := &list{tally: t}
	err := eachLine(in, func(number int64, line []byte, whole bool) error {
		if format := compression(line); format != "" {
			return fmt.Errorf("it is compressed with %s; decompress it first, as with gzip.NewReader", format)
		}
		text := bytes.TrimSpace(line)
		if len(text) == 0 && whole || bytes.HasPrefix(text, []byte("#")) || bytes.HasPrefix(text, []byte("[GIN-debug]")) {
			return nil
		}
		// After a lone CR come more lines, which would go unnoticed.
		single := whole && bytes.IndexByte(text, '\r') < 0
		if r, ok := parseLog(text); ok && single {
			list.endHeader()
			t.count(r.row())
			return nil
		}
		if bytes.ContainsFunc(text, isBinary) {
			binary++
		} else if single {
			return list.read(Line{number, strings.Trim(string(line), " \r\n")}) // a tab may stand for an empty field
		}
		list.endHeader()
		t.unreadable(Line{number, string(text)})
		return nil
	})
	list.endHeader()
	switch {
	case err != nil:
		return err
	case binary > t.Counted+t.Skipped: // what was counted is chance
		return errors.New("it is not text: it may be compressed, or UTF-16 without a byte order mark")
	}
	return list.ambiguity()
}

// isBinary reports whether no text has r. Colours start with an escape.
func isBinary(r rune) bool { return r < '\t' || '\r' < r && r < ' ' && r != '\x1b' }

var signatures = [...]struct{ format, start string }{
	{"gzip", "\x1f\x8b"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"xz", "\xfd7zXZ"}, {"zip", "PK\x03\x04"}, {"lz4", "\x04\x22\x4d\x18"}, {"bzip2", "BZh9"},
}

// compression names the format of a compressed file that starts at a line. That
// needn't be the first, where a log has been joined to its rotated copies.
func compression(line []byte) string {
	for _, s := range signatures {
		if bytes.HasPrefix(line, []byte(s.start)) {
			return s.format
		}
	}
	return ""
}

// eachLine visits each line, or only the start of one that is too long.
func eachLine(lines *bufio.Reader, visit func(number int64, line []byte, whole bool) error) error {
	for number := int64(1); ; number++ {
		line, err := lines.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		if err == nil || long || errors.Is(err, io.EOF) {
			if refusal := visit(number, line, !long); refusal != nil {
				err = refusal
			}
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = lines.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
}
