package accesslog

import (
	"bytes"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"

	"github.com/seawall/seawall/core/internal/key"
)

// parse returns a line's URL and the requests that it stands for, which are
// none if the URL is not worth warming.
func parse(line []byte) (url []byte, requests uint64, ok bool) {
	if bytes.IndexByte(line, '\r') >= 0 {
		return nil, 0, false // several lines, of which all but the first would go unnoticed
	}
	// Servers escape the quotes in what clients send, so this can only be the end of the time.
	if _, request, isLog := bytes.Cut(line, []byte(`] "`)); isLog {
		return parseRequest(request)
	}
	return parseListed(line)
}

// parseRequest reads a log line from within the quotes of its request.
func parseRequest(text []byte) (url []byte, requests uint64, ok bool) {
	request, rest := unquote(text)
	code, _, whole := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	status, err := strconv.Atoi(string(code))
	if !whole || len(code) != 3 || err != nil {
		return nil, 0, false
	}
	// An absolute URL here is from someone who is looking for an open proxy.
	if words := bytes.Split(request, []byte(" ")); gotPage(status) && len(words) == 3 &&
		string(words[0]) == http.MethodGet && bytes.HasPrefix(words[1], []byte("/")) && warmable(words[1]) {
		return words[1], 1, true
	}
	return nil, 0, true
}

func gotPage(status int) bool {
	return status == http.StatusOK || status == http.StatusNonAuthoritativeInfo ||
		status == http.StatusPartialContent || status == http.StatusNotModified
}

// unquote splits text at its closing quote, and undoes the escapes before that:
// \xHH from both servers, \" and \\ from Apache. Rest is nil if there is no quote.
func unquote(text []byte) (plain, rest []byte) {
	for {
		i := bytes.IndexAny(text, `"\`)
		if i < 0 || i == len(text)-1 {
			return nil, nil
		}
		if plain = append(plain, text[:i]...); text[i] == '"' {
			return plain, text[i+1:]
		}
		text = text[i+1:]
		if b, err := hex.AppendDecode(nil, text[1:min(3, len(text))]); text[0] == 'x' && err == nil && len(b) == 1 {
			plain, text = append(plain, b[0]), text[3:]
		} else if text[0] == '"' || text[0] == '\\' {
			plain, text = append(plain, text[0]), text[1:]
		} else { // a control character, such as \n, which no URL may have
			plain, text = append(plain, 0), text[1:]
		}
	}
}

// parseListed reads a URL, with a count after or before it.
func parseListed(line []byte) (url []byte, requests uint64, ok bool) {
	words := bytes.Fields(line)
	if len(words) == 0 || len(words) > 2 {
		return nil, 0, false
	}
	requests = 1
	if len(words) == 2 {
		if '0' <= words[0][0] && words[0][0] <= '9' {
			slices.Reverse(words)
		}
		n, err := strconv.ParseUint(string(words[1]), 10, 48) // leaves room to add them up
		if err != nil {
			return nil, 0, false
		}
		requests = n
	}
	url = words[0]
	if last := len(url) - 1; last > 0 && url[0] == '"' && url[last] == '"' { // from a spreadsheet
		url = url[1:last]
	}
	url, _, _ = bytes.Cut(url, []byte("#"))
	return url, requests, warmable(url)
}

func warmable(url []byte) bool {
	_, err := key.ParseURL(string(url))
	return err == nil
}
