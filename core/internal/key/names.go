package key

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/seawall/seawall/core/internal/entry"
)

// Names returns the names that invalidate r's response: those of its URL and
// its path, as the client sent them and as the handler sees them.
func (k *Rules) Names(r *http.Request) []entry.Name {
	sent, query := Target(r)
	names := make([]entry.Name, 0, 2)
	if strings.Contains(sent, "%") {
		sent = decoded(sent, url.PathUnescape)
	}
	for _, path := range spellings(make([]string, 0, 4), sent, r.URL.Path) {
		names = append(names, k.URLName(path, query), PathName(path))
	}
	if r.URL.RawQuery != query {
		names = append(names, k.URLName(r.URL.Path, r.URL.RawQuery))
	}
	return names
}

// spellings appends paths and their plainest forms to all, without repeats. Routers
// often serve /posts/tea, /posts/tea/ and /posts//TEA alike, and nobody can say
// whether this one does. All have the plainest form's names, so all go together.
func spellings(all []string, paths ...string) []string {
	for _, p := range paths {
		if !slices.Contains(all, p) {
			all = append(all, p)
		}
	}
	for _, p := range all {
		if !strings.HasPrefix(p, "/") {
			p = "/" + p
		}
		if plain := strings.ToLower(path.Clean(p)); !slices.Contains(all, plain) {
			all = append(all, plain)
		}
	}
	return all
}

// PathName returns the name of a decoded path, whatever its query.
func PathName(path string) entry.Name { return entry.NameOf("path", path) }

// URLName returns the name of a decoded path with one query, however that
// query is ordered and encoded.
func (k *Rules) URLName(path, query string) entry.Name {
	if query == "" {
		return entry.NameOf("url", "?"+path)
	}
	pairs := k.pairs(nil, query)
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		pairs[i] = url.QueryEscape(decoded(name, url.QueryUnescape)) + "=" + url.QueryEscape(decoded(value, url.QueryUnescape))
	}
	pairs = slices.DeleteFunc(pairs, func(pair string) bool { return pair == "=" })
	sortPairs(pairs)
	return entry.NameOf("url", strings.Join(pairs, "&")+"?"+path)
}

func decoded(s string, unescape func(string) (string, error)) string {
	if plain, err := unescape(s); err == nil {
		return plain
	}
	return s
}

// URLNames finds the names of a URL under every policy of a cache, since each
// may ignore other parameters. The zero value is ready to use.
type URLNames struct {
	mu    sync.Mutex
	rules []Rules
}

// Ignore notes the IgnoreQuery of one more policy.
func (n *URLNames) Ignore(query Patterns) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(query) > 0 && !slices.ContainsFunc(n.rules, func(r Rules) bool { return slices.Equal(r.IgnoreQuery, query) }) {
		n.rules = append(n.rules, Rules{IgnoreQuery: query})
	}
}

// Of returns the names that cover u's path with exactly its query.
func (n *URLNames) Of(u *url.URL) (names []entry.Name) {
	n.mu.Lock()
	all := append(slices.Clip(n.rules), Rules{})
	n.mu.Unlock()
	for _, path := range spellings(nil, "/"+strings.TrimPrefix(u.Path, "/")) {
		for _, rules := range all {
			names = append(names, rules.URLName(path, u.RawQuery))
		}
	}
	return names
}

// Parse returns the names for a URL that a user wants invalidated. A path
// without a query stands for all its queries.
func (n *URLNames) Parse(s string) ([]entry.Name, error) {
	u, err := ParseURL(s)
	if err != nil {
		return nil, err
	}
	if path, _, _ := strings.Cut(s, "?"); strings.Contains(s, "*") || strings.Contains(path, "/{") || strings.Contains(path, "/:") {
		return nil, fmt.Errorf("%q looks like a pattern, and there are no wildcards: tag the responses, and use InvalidateTags; "+
			"for the character itself, write %%2A, %%7B or %%3A", Redact(s))
	}
	if u.RawQuery != "" || u.ForceQuery {
		return n.Of(u), nil
	}
	var names []entry.Name
	for _, path := range spellings(nil, u.Path) {
		names = append(names, PathName(path))
	}
	return names, nil
}
