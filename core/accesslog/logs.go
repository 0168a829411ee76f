package accesslog

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// A request is a line of a log.
type request struct {
	Method, URI string
	Status      int
}

// row returns the request's path and query. The host is left to Warm's Site:
// few formats have it, and a client can name any.
func (r request) row() row {
	path := r.URI
	if !strings.HasPrefix(path, "/") {
		if prefix := schemeAndHost.FindString(path); prefix != "" {
			path = "/" + strings.TrimPrefix(path[len(prefix):], "/")
		}
	}
	if r.Method != http.MethodGet || !gotPage(r.Status) || !warmable(path) {
		return row{}
	}
	return row{path, 1}
}

var (
	// chi puts its own before those of a request that has them.
	schemeAndHost = regexp.MustCompile(`^(?i:https?://[^/?]*?)?(?i:https?)://[^/?]*`)
	colour        = regexp.MustCompile("\x1b\\[[0-9;]*m")

	ginLine  = regexp.MustCompile(`\[GIN\] [^|]*\| *(\d{3}) *\|[^|]*\|[^|]*\| *(\S+) +(".*")$`)
	chiLine  = regexp.MustCompile(`^[^"]*"(\S+) (\S+) HTTP/[\d.]+" from \S* - (\d{3}) \d+B in `)
	slogLine = regexp.MustCompile(` method=(\S+) uri=("(?:[^"\\]|\\.)*"|\S+) status=(\d{3})\b`)
)

// parseLog reads a line of any log. The format shows before the line's first
// quote, and so before anything that a client has chosen.
func parseLog(line []byte) (r request, ok bool) {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = colour.ReplaceAll(line, nil)
	}
	switch head, rest, quoted := bytes.Cut(line, []byte(`"`)); {
	case bytes.HasPrefix(head, []byte("{")): // echo's Logger, or its RequestLogger through slog's JSON
		var fields request
		err := json.Unmarshal(line, &fields)
		return fields, err == nil && fields.Method != "" && fields.URI != "" && fields.Status != 0
	case bytes.Contains(head, []byte(" method=")): // echo's RequestLogger
		return match(slogLine, line, 1, 2, 3)
	case bytes.Contains(head, []byte("[GIN] ")):
		r, ok = match(ginLine, line, 2, 3, 1)
		r.URI = escapePath(r.URI)
		return r, ok
	case !quoted:
		return r, false
	case bytes.HasSuffix(head, []byte("] ")):
		if r, ok = parseCommon(rest); ok {
			return r, true
		}
	}
	return match(chiLine, line, 1, 2, 3)
}

// match reads a request from the numbered groups of a format. Its URI may be quoted, as by Go.
func match(format *regexp.Regexp, line []byte, method, uri, status int) (r request, ok bool) {
	groups := format.FindSubmatch(line)
	if groups == nil {
		return r, false
	}
	r.Method, r.URI = string(groups[method]), string(groups[uri])
	r.Status, _ = strconv.Atoi(string(groups[status])) // it is three digits
	if plain, err := strconv.Unquote(r.URI); err == nil {
		r.URI = plain
	}
	return r, true
}

// escapePath spells a path that gin has decoded as browsers do. Keys have a URL
// byte for byte, and url.URL would escape more, such as | and (.
func escapePath(uri string) string {
	end := strings.IndexByte(uri+"?", '?')
	var path []byte
	for _, b := range []byte(uri[:end]) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"#%<>`{}", b) >= 0 {
			path = fmt.Appendf(path, "%%%02X", b)
		} else {
			path = append(path, b)
		}
	}
	return string(path) + uri[end:]
}

// parseCommon reads a line of nginx or Apache from within the quotes of its request.
func parseCommon(text []byte) (r request, ok bool) {
	plain, rest := unquote(text)
	code, _, whole := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	status, err := strconv.Atoi(string(code))
	if !whole || len(code) != 3 || err != nil {
		return r, false
	}
	if words := strings.Split(string(plain), " "); len(words) == 3 {
		r = request{words[0], words[1], status}
	}
	return r, true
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
		plain = append(plain, text[:i]...)
		if text[i] == '"' {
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
