package key

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/header"
)

// Target returns the path and query as the client sent them, before any
// middleware stripped a prefix.
func Target(r *http.Request) (path, query string) {
	uri := r.RequestURI
	if uri == "" {
		return r.URL.EscapedPath(), r.URL.RawQuery
	}
	path, query, _ = strings.Cut(uri, "?")
	if uri[0] == '/' {
		return path, query
	}
	// An absolute URL. Any other form, such as * or CONNECT's, stays whole.
	_, rest, _ := strings.Cut(path, ":")
	if authority, ok := strings.CutPrefix(rest, "//"); ok {
		path = "/"
		if strings.Contains(authority, "/") {
			path = authority[strings.IndexByte(authority, '/'):]
		}
	} else if strings.HasPrefix(rest, "/") {
		path = rest
	}
	return path, query
}

// appendQuery adds a query's pairs, less the ignored ones, in the order of
// their names. Pairs are never decoded, since parsers disagree about them.
func (k *Rules) appendQuery(b []byte, query string) []byte {
	if query == "" {
		return append(b, 0)
	}
	pairs := k.pairs(make([]string, 0, 16), query)
	// Two spellings of one name, or a semicolon taken as a separator, would
	// make the order matter in ways that the raw names don't show.
	if len(pairs) > 1 && strings.IndexByte(query, ';') < 0 && !slices.ContainsFunc(pairs, hasEncodedName) {
		sortPairs(pairs)
	}
	start := len(b)
	b = append(b, 0, 0, 0)
	for i, pair := range pairs {
		if i > 0 {
			b = append(b, '&')
		}
		b = append(b, pair...)
	}
	if len(b) == start+3 {
		return b[:start+1]
	}
	return closePart(b, start)
}

func (k *Rules) pairs(pairs []string, query string) []string {
	for pair := range strings.SplitSeq(query, "&") {
		if len(k.IgnoreQuery) == 0 || !k.IgnoreQuery.Match(pairName(pair)) || strings.Contains(pair, ";") {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func pairName(pair string) string {
	for i := range len(pair) { // names are too short for IndexByte to pay
		if pair[i] == '=' {
			return pair[:i]
		}
	}
	return pair
}

func hasEncodedName(pair string) bool {
	for i := 0; i < len(pair) && pair[i] != '='; i++ {
		if pair[i] == '%' || pair[i] == '+' {
			return true
		}
	}
	return false
}

func sortPairs(pairs []string) {
	slices.SortStableFunc(pairs, func(a, b string) int { return strings.Compare(pairName(a), pairName(b)) })
}

// credentialParameter returns the name of a parameter that carries a token, if query has one.
func credentialParameter(query string) string {
	for query != "" {
		end := 0
		for end < len(query) && query[end] != '&' && query[end] != ';' {
			end++
		}
		if name := pairName(query[:end]); header.CredentialParameter(name) {
			return name
		}
		query = query[min(end+1, len(query)):]
	}
	return ""
}

// Redact returns a URL without its query, if that has a token.
func Redact(url string) string {
	if path, query, _ := strings.Cut(url, "?"); credentialParameter(query) != "" {
		return path + "?…"
	}
	return url
}

// WithoutIgnored returns a URL less its ignored parameters, and otherwise as it was.
func (k *Rules) WithoutIgnored(url string) string {
	if len(k.IgnoreQuery) == 0 {
		return url
	}
	path, query, _ := strings.Cut(url, "?")
	pairs := k.pairs(nil, query)
	switch {
	case len(pairs) == strings.Count(query, "&")+1:
		return url
	case len(pairs) == 0:
		return path
	}
	return path + "?" + strings.Join(pairs, "&")
}

// HasIgnored reports whether r has a parameter that is ignored.
func (k *Rules) HasIgnored(r *http.Request) bool {
	query := r.URL.RawQuery
	return query != "" && len(k.IgnoreQuery) > 0 && k.WithoutIgnored("?"+query) != "?"+query
}

// HideIgnored removes the ignored parameters from r, a shallow copy that has a header of its own.
func (k *Rules) HideIgnored(r *http.Request) {
	if !k.HasIgnored(r) {
		return
	}
	query := strings.TrimPrefix(k.WithoutIgnored("?"+r.URL.RawQuery), "?")
	for name, lines := range r.Header {
		if repeatsURL(name, lines, r) {
			r.Header[name] = []string{k.WithoutIgnored(lines[0])}
		}
	}
	u := *r.URL
	u.RawQuery = query
	r.URL, r.RequestURI, r.Form = &u, k.WithoutIgnored(r.RequestURI), nil
}

// ParseURL reads a URL that a user gives: a path with an optional query, or an
// absolute HTTP URL.
func ParseURL(s string) (*url.URL, error) {
	target, _, _ := strings.Cut(s, "#")
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, fmt.Errorf("want a path such as /products/7, or an absolute URL: got %q: %w", Redact(s), errors.Unwrap(err))
	}
	if u.Path == "" && u.Host != "" {
		u.Path = "/"
	}
	if !strings.HasPrefix(u.Path, "/") || u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("want a path such as /products/7, or an absolute URL: got %q", Redact(s))
	}
	return u, nil
}
