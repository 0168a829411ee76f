// Package key turns a request into its cache key and its names.
//
// A key is exact, not a hash. Every part carries its length, so two requests
// that differ in any keyed part have different keys:
//
//	route scheme [body] host path query handler's-path handler's-query scope   the resource
//	":class" class                                                             unless it is public or has a scope
//	(name value)...                                                            keyed headers
//	"" "" (name value)...                                                      in a variant: what Vary names
//
// Of a request's body it has the digest, and says so in its scheme.
package key

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// MaxSize is the most bytes in a key.
const MaxSize = 16 << 10

// Rules say what a route's keys are made of.
type Rules struct {
	Public        bool
	IgnoreHost    bool
	IgnoreHeaders Patterns // canonical
	IgnoreQuery   Patterns
	IgnoreCookies Patterns // these are in no key either way
}

// Patterns are names, each of which may end in * to match any rest.
type Patterns []string

// Match reports whether name matches one of the patterns.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p {
		if prefix, open := strings.CutSuffix(pattern, "*"); name == pattern || open && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// A Route starts every key of one route under one set of rules.
type Route [12]byte

// Route returns the start of the keys for a policy's name and mode, and the matched pattern.
func (k *Rules) Route(name, pattern string, logical bool) Route {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %t %t %q %q", name, pattern, logical, k.Public, k.IgnoreHost,
		slices.Sorted(slices.Values(k.IgnoreHeaders)), slices.Sorted(slices.Values(k.IgnoreQuery))))
	return Route(sum[:])
}

// In returns r for one version of the app. Without a version it is r itself.
func (r Route) In(version string) Route {
	if version == "" {
		return r
	}
	sum := sha256.Sum256(append(r[:], version...))
	return Route(sum[:])
}

// Shadow returns r for a simulation, which no live route shares a key with.
func (r Route) Shadow(simulation string) Route {
	sum := sha256.Sum256(slices.Concat([]byte("shadow"), r[:], []byte(simulation)))
	copy(sum[:], shadowMark)
	return Route(sum[:])
}

// shadowMark starts a simulation's keys, and by chance those of one live route in 2³².
const shadowMark = "shdw"

// InShadow reports whether k is a simulation's.
func (k Key) InShadow() bool { return strings.HasPrefix(string(k), shadowMark) }

// At returns r for a mount that has depth others before it.
func (r Route) At(depth uint8) Route {
	r[0] ^= depth
	return r
}

// Traits are what else Append learns from a request's header.
type Traits uint8

// The traits.
const (
	SignedIn      Traits = 1 << iota // it has credentials that neither the rules nor a scope account for
	Conditional                      // it has If-None-Match or If-Modified-Since
	Ranged                           // it has Range
	HasDirectives                    // it has Cache-Control or Pragma
	Scoped                           // its key has a scope
	Forwarded                        // its key has a proxy's word on the scheme, host or URL
)

// Append appends r's key to b, or says why r has none. Body is nil for a GET, and
// outer is the response header as outer middleware has left it. It allocates only
// to grow b, for a body, for more than 16 query pairs or keyed headers, and for
// an outer Vary that isn't canonical.
func (k *Rules) Append(b []byte, route *Route, r *http.Request, body *Body, scope string, outer http.Header) ([]byte, Traits, why.Reason) {
	if len(r.RequestURI)+len(r.Host)+len(scope) > MaxSize {
		return b, 0, why.RequestSize
	}
	if r.URL.User != nil { // not allowed in a target, but handlers get to see it
		return b, 0, why.Request
	}
	s := scan{Rules: k, request: r, outer: outer}
	if scope != "" {
		s.traits = Scoped
	}
	var scheme byte = plain
	if r.TLS != nil {
		scheme = secure
		if len(r.TLS.PeerCertificates) > 0 && s.checked() {
			s.traits |= SignedIn
		}
	}
	b = append(append(b, route[:]...), scheme)
	if body != nil {
		b[len(b)-1] |= withBody
		b = appendPart(b, body.Digest())
	}
	if k.IgnoreHost {
		b = append(b, 0)
	} else {
		b = appendPart(b, r.Host)
	}
	if scope == "" && isBarePath(r) {
		b = append(appendPart(b, r.RequestURI), 0, 0, 0, 0) // as appendURL would: no query, no rewritten path or query, no scope
	} else {
		b, s.refusal = k.appendURL(b, r, scope)
	}
	if s.refusal == why.None && (len(r.Header) > 0 || s.checked()) {
		b = s.appendHeaders(b)
	}
	if s.refusal != why.None {
		return b, 0, s.refusal
	}
	if len(outer) > 0 {
		for name := range rfc.Members(outer["Vary"]) {
			// Outer middleware compresses after the cache, so its choice is not stored.
			if name = http.CanonicalHeaderKey(name); name != "Accept-Encoding" {
				b = appendSelector(b, name, r.Header[name])
			}
		}
	}
	if len(b) > MaxSize {
		return b, 0, why.RequestSize
	}
	return b, s.traits, why.None
}

const plain, secure, withBody = 'h', 's', 0x80

// classPart names the part of a key that has the client's class. No header has such a name.
const classPart = ":class"

func (k *Rules) appendClass(b []byte, userAgent string) []byte {
	var class header.Class
	if userAgent != "" && !k.IgnoreHeaders.Match("User-Agent") {
		class = header.ClassOf(userAgent)
	}
	return append(appendPart(b, classPart), 1, byte(class))
}

// isBarePath reports whether r's target is a path without a query, which the handler sees as it was sent.
func isBarePath(r *http.Request) bool {
	u := r.URL
	return u.Path == r.RequestURI && len(u.Scheme)+len(u.RawPath)+len(u.RawQuery) == 0 && strings.HasPrefix(u.Path, "/") && strings.IndexByte(u.Path, '?') < 0
}

// appendURL adds the path and the query, as the client sent them and as the handler sees them, and the scope.
func (k *Rules) appendURL(b []byte, r *http.Request, scope string) ([]byte, why.Reason) {
	path, query := Target(r)
	if u := r.URL; len(path)+len(query) > MaxSize || len(u.Scheme)+len(u.Path)+len(u.RawPath)+len(u.RawQuery) > MaxSize {
		return b, why.RequestSize
	}
	// A token in the URL can't be left out of the key as one in a header can: the
	// parameter might mean something else to this app, and choose the page.
	if scope == "" && credentialParameter(query) != "" {
		return b, why.Credentials
	}
	b = k.appendQuery(appendPart(b, path), query)
	return appendPart(k.appendRewrites(b, r, path, query), scope), why.None
}

// appendRewrites adds the URL that the handler sees, where outer middleware
// has made it differ from the client's, or its scheme is not the connection's.
func (k *Rules) appendRewrites(b []byte, r *http.Request, path, query string) []byte {
	scheme := r.URL.Scheme
	if scheme == "http" && r.TLS == nil || scheme == "https" && r.TLS != nil {
		scheme = ""
	}
	if r.URL.Path == path && r.URL.RawPath == "" && scheme == "" {
		b = append(b, 0)
	} else {
		start := len(b)
		b = appendPart(appendPart(append(b, 0, 0, 0), r.URL.Path), r.URL.RawPath)
		b = closePart(append(b, scheme...), start)
	}
	if r.URL.RawQuery == query {
		return append(b, 0)
	}
	start := len(b)
	return closePart(k.appendQuery(append(b, 0, 0, 0), r.URL.RawQuery), start)
}

// AppendVariant extends a key to that of the variant which h selects by the
// given headers. The result may exceed MaxSize, though not by much.
func AppendVariant(b []byte, vary []string, h http.Header) []byte {
	b = append(b, 0, 0)
	for _, name := range vary {
		b = appendSelector(b, name, h[name])
	}
	return b
}

func appendPart(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// closePart writes the length of a part into the three bytes left for it at
// start, as a padded varint.
func closePart(b []byte, start int) []byte {
	n := len(b) - start - 3
	b[start], b[start+1], b[start+2] = byte(n)|0x80, byte(n>>7)|0x80, byte(n>>14)
	return b
}

// A Key is what Append and AppendVariant wrote.
type Key string

// Variant returns the key of the variant that h selects by the given headers,
// which is k itself if there are none.
func (k Key) Variant(vary []string, h http.Header) Key {
	if len(vary) == 0 {
		return k
	}
	return Key(AppendVariant([]byte(k), vary, h))
}

// resource is the first part of a key.
type resource struct {
	secure                         bool
	body, host, path, query, scope string
	rest                           string
}

func (k Key) resource() (r resource) {
	if len(k) <= len(Route{}) {
		return r
	}
	scheme := k[len(Route{})]
	r.secure, r.rest = scheme&^withBody == secure, string(k[len(Route{})+1:])
	if scheme&withBody != 0 {
		r.body, r.rest = cutPart(r.rest)
	}
	var rewritten string
	for _, part := range [...]*string{&r.host, &r.path, &r.query, &rewritten, &rewritten, &r.scope} {
		*part, r.rest = cutPart(r.rest)
	}
	return r
}

// cutPart returns nothing of bytes that don't start with a whole part.
func cutPart(s string) (part, rest string) {
	if s != "" && s[0] < 0x80 && int(s[0]) < len(s) { // most lengths take one byte
		return s[1 : 1+s[0]], s[1+s[0]:]
	}
	n, width := binary.Uvarint([]byte(s[:min(len(s), 3)]))
	if width <= 0 || int(n) > len(s)-width {
		return "", ""
	}
	return s[width : width+int(n)], s[width+int(n):]
}

// Resource returns the part of k that all variants of its URL and scope share.
func (k Key) Resource() Key { return k[:len(k)-len(k.resource().rest)] }

// Split cuts k into what the keys of a route on one host start with, the rest of its resource, and its headers.
func (k Key) Split() (site, page, headers string) {
	r := k.resource()
	end, start := len(k)-len(r.rest), 0
	if r.body == "" && len(r.host) < 1<<7 { // so its length takes one byte
		start = min(len(Route{})+2+len(r.host), end)
	}
	return string(k[:start]), string(k[start:end]), r.rest
}

// Has reports whether the request header is in k.
func (k Key) Has(name string) bool {
	for part := range k.parts() {
		if part == name && name != "Forwarded" { // which is there only in part
			return true
		}
	}
	return false
}

// Scoped reports whether k is of one user or tenant.
func (k Key) Scoped() bool { return k.resource().scope != "" }

// Linkable reports whether anyone could ask for k's resource with a GET of its URL.
func (k Key) Linkable() bool {
	r := k.resource()
	return r.scope == "" && r.body == ""
}

// URL returns the URL that k is for, without ignored parts.
func (k Key) URL() string {
	r := k.resource()
	url := r.path
	if r.query != "" {
		url += "?" + r.query
	}
	switch {
	case r.host == "":
		return url
	case r.secure:
		return "https://" + r.host + url
	}
	return "http://" + r.host + url
}

func (k Key) class() header.Class {
	for name, value := range k.parts() {
		if name == classPart && len(value) == 1 {
			return header.Class(value[0])
		}
	}
	return 0
}

// Headers yields the name of each request header that k depends on, with an
// opaque form of its value that is empty if the request lacked it.
func (k Key) Headers() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for name, value := range k.parts() {
			if name == classPart {
				if name = "User-Agent"; value == "\x00" || k.Has(name) {
					continue
				}
			}
			if !yield(name, value) {
				return
			}
		}
	}
}

// parts yields the names and values that follow the resource.
func (k Key) parts() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := k.resource().rest; rest != ""; {
			var name, value string
			name, rest = cutPart(rest)
			if value, rest = cutPart(rest); name != "" && !yield(name, value) {
				return
			}
		}
	}
}
