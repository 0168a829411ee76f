package core

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
)

// A Policy says how a route is cached. The zero value is a standard shared
// cache, which stores what a response's own headers allow.
type Policy struct {
	// Name is part of the route's keys, and labels its figures. Routers that
	// hide their routes from the adapter need a different one each. Default:
	// the route's pattern.
	Name string

	// TTL is the longest that a response is fresh; its own headers can shorten
	// that. Default: only what they allow. Negative: nothing is cached.
	TTL time.Duration

	// Jitter is the share of a lifetime, under 1, that may be cut off at random
	// so that entries don't expire together. Default: 0.2. Negative: none.
	Jitter float64

	// Refresh says what clients get while an expired entry is rebuilt. Default: Mutex.
	Refresh Refresh

	// EarlyRefresh rebuilds an entry in the background when it is asked for
	// shortly before it expires, so that a hot key is neither stale nor waited
	// for. Default: off.
	EarlyRefresh bool

	// MaxStale is, under Logical, how long past its lifetime a copy is served
	// while it refreshes. Default: TTL. Negative: not at all, whatever the
	// response's stale-while-revalidate says.
	MaxStale time.Duration

	// StaleIfError is how long past its lifetime a copy is served when the
	// origin fails or can't be asked. Default: only what the response's
	// stale-if-error allows. Negative: not at all.
	StaleIfError time.Duration

	// NotFoundTTL takes the place of TTL for a 404 or 410. Default: the lesser
	// of TTL and 2 min. Negative: they are not stored.
	NotFoundTTL time.Duration

	// Public says that the answer is the same for everyone, signed in or not.
	// The key is then the URL, the Origin header and what Vary names. A miss
	// with credentials, cookies or a Referer is filled by an anonymous request
	// through the app's root, so no user's page is shared by mistake. That the page doesn't
	// depend on a client's address or browser is the app's word.
	//
	// Default: requests with credentials are not cached, the key has the request's
	// headers and its kind of client, and one client's response is shared with
	// others only once an anonymous request has matched it.
	Public bool

	// IgnoreHeaders are request headers that don't change the answer. A name
	// may end in *. An ignored credential doesn't make a request signed in, and
	// is hidden from the handler. Default: none.
	IgnoreHeaders []string

	// IgnoreCookies are cookies that don't make a request signed in. A name may
	// end in *. Default: only those of well-known analytics tools, CDNs and load
	// balancers, which are always ignored.
	IgnoreCookies []string

	// IgnoreQuery are query parameters that don't change the answer, such as
	// utm_*. The handler doesn't see them. Default: none.
	IgnoreQuery []string

	// IgnoreHost leaves the host out of the key, for instances called by
	// address. Default: off.
	IgnoreHost bool

	// HonorRequest obeys a request's Cache-Control, which lets any client force
	// a call to the origin. Default: it is ignored.
	HonorRequest bool

	// Scope caches per user or tenant: its result is part of the key, and
	// requests with credentials are cached. Their responses leave as private.
	// An empty result is not cached or, with Public, gets the public page.
	// Default: none.
	Scope func(*http.Request) string

	// IsRead says which POSTs only read, such as a search. One that it accepts is
	// cached as a GET is, by its exact body and content type, and may be sent again
	// in the background. Any other is a write, and so is one whose body exceeds
	// 64 KiB. A QUERY is a read without asking. Default: none.
	IsRead func(r *http.Request, body []byte) bool

	// Exists is asked on a miss. If it reports false, the answer is 404 and the
	// origin is not called. Package bloom can feed it. Default: none.
	Exists func(*http.Request) bool

	// Fallback answers when the origin can't be asked and no copy may be
	// served. Its response is never stored. Default: 503 with Retry-After.
	Fallback http.Handler

	// Audit is the share of hits that are checked against the origin, one at a
	// time and only while it has room. Default: at most one in 1,000 and one every
	// 10 s, after the route's first 10,000. Negative: none. Under a Scope a check
	// makes its client wait, so with Logical or EarlyRefresh there are none.
	Audit float64

	// Shadow serves nothing and limits nothing: every request reaches its handler,
	// and its response is left as it is. Stats and the admin page say what the rest
	// of the policy would have done. Default: off.
	Shadow bool
}

// Refresh is a way to rebuild an expired entry. Either way, one request in the
// whole fleet calls the handler.
type Refresh int

const (
	// Mutex makes clients wait for the new response.
	Mutex Refresh = iota
	// Logical gives clients the old response while a background request
	// fetches the new, as stale-while-revalidate does.
	Logical
)

func (p *Policy) validate() error {
	switch {
	case !utf8.ValidString(p.Name) || len(p.Name) > 256:
		return errors.New("Policy.Name must be UTF-8, of at most 256 bytes")
	case p.Refresh != Mutex && p.Refresh != Logical:
		return fmt.Errorf("Policy.Refresh is %d; want Mutex or Logical", p.Refresh)
	}
	if err := p.ages().Validate("Policy"); err != nil {
		return err
	}
	if _, err := audit.RateOf(p.Audit, "Policy"); err != nil {
		return err
	}
	for _, name := range p.IgnoreHeaders {
		if !rfc.IsToken(name) || !validPattern(name) {
			return fmt.Errorf("Policy.IgnoreHeaders has %q; want a header's name, which may end in *", name)
		}
	}
	for _, name := range p.IgnoreCookies {
		if !rfc.IsToken(name) || !validPattern(name) {
			return fmt.Errorf("Policy.IgnoreCookies has %q; want a cookie's name, which may end in *", name)
		}
	}
	for _, name := range p.IgnoreQuery {
		if strings.ContainsAny(name, "&=") || !validPattern(name) {
			return fmt.Errorf("Policy.IgnoreQuery has %q; want a parameter's name, which may end in *", name)
		}
	}
	return nil
}

func validPattern(name string) bool {
	return name != "" && !strings.Contains(name[:len(name)-1], "*")
}

func (p *Policy) keyRules() key.Rules {
	rules := key.Rules{Public: p.Public, IgnoreHost: p.IgnoreHost, IgnoreQuery: slices.Clone(p.IgnoreQuery), IgnoreCookies: slices.Clone(p.IgnoreCookies)}
	for _, name := range p.IgnoreHeaders {
		rules.IgnoreHeaders = append(rules.IgnoreHeaders, http.CanonicalHeaderKey(name))
	}
	return rules
}

func (p *Policy) ages() store.Ages {
	return store.Ages{
		TTL: p.TTL, NotFoundTTL: p.NotFoundTTL, MaxStale: p.MaxStale, StaleIfError: p.StaleIfError,
		Jitter: p.Jitter, Logical: p.Refresh == Logical, EarlyRefresh: p.EarlyRefresh,
	}
}
