// Package judge decides whether a captured response may be shared, and makes
// the entry for it. Its functions are pure. One verdict governs both the store
// and the requests that waited for the response.
package judge

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

const (
	maxHeaderSize = 64 << 10
	maxVary       = 32
)

// Rules are what a route's policy and the cache's options allow.
type Rules struct {
	Keys    *key.Rules
	Limits  rfc.Limits
	MaxBody int64
}

// A Request is what a verdict depends on besides the response.
type Request struct {
	*Rules
	Key    key.Key
	Header http.Header
	// Vary is what recent responses under Key varied on. A handler may name a
	// header only when it is present, so that holds for this response too.
	Vary []string

	Head              bool // the method is HEAD
	Scoped            bool // the key has a scope
	SignedIn          bool // it has credentials that the policy doesn't account for
	HiddenCredentials bool // it had credentials that the handler didn't see
}

// A Verdict says why a response can't be shared, or on what terms it can.
type Verdict struct {
	Reason why.Reason
	Life   rfc.Lifetime
	Vary   []string // sorted: the headers that chose the response, and are not in the key
	Named  []string // those of Vary that this response named itself
	Groups []string // the tags in its header
}

// Start judges a response by its status and header.
func (q *Request) Start(r capture.Response, now time.Time) Verdict {
	h := r.Fields.Header()
	life, lifeless := rfc.Live(r.Status, h, now, q.Limits)
	personal := rfc.Personal(h, q.Scoped)
	groups, wellFormed := rfc.Groups(h.CacheGroups)
	length, _ := strconv.ParseInt(cmp.Or(rfc.First(h.ContentLength), "0"), 10, 64)

	v := Verdict{Life: life, Vary: q.Vary, Groups: groups}
	switch {
	case r.Failed:
		v.Reason = why.Failed
	case q.SignedIn && !life.Public:
		v.Reason = why.Credentials
	case q.Head || r.Status == http.StatusPartialContent ||
		r.Status == http.StatusNotModified || r.Status == http.StatusRequestedRangeNotSatisfiable:
		v.Reason = why.Partial
	case q.HiddenCredentials && (r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden):
		v.Reason = why.HiddenCredentials
	case len(h.SetCookie) > 0:
		v.Reason = why.Cookie
	case personal != why.None || lifeless != why.None:
		v.Reason = cmp.Or(personal, lifeless)
	case rfc.IsStream(h.ContentType):
		v.Reason = why.Stream
	case life.Fresh+max(life.Stale, life.Backup) <= 0 && !(&entry.Entry{Status: r.Status, Fields: r.Fields}).HasValidator():
		v.Reason = why.Lifetime
	case length > q.MaxBody || r.Fields.Size() > maxHeaderSize:
		v.Reason = why.Size
	case !wellFormed:
		v.Reason = why.Malformed
	case h.ContentEncoding != nil && !rfc.AcceptedCodings(q.Header["Accept-Encoding"]).Decode(h.ContentEncoding):
		v.Reason = why.Vary
	default:
		return q.varyOn(v, rfc.Varies(h))
	}
	return v
}

// End adds to v what shows only once the handler has returned.
func End(v Verdict, r capture.Response) Verdict {
	declared := r.Fields.Get("Content-Length")
	short := declared != "" && declared != strconv.Itoa(len(r.Body)) && r.Status != http.StatusNoContent
	switch {
	case r.Failed:
		v.Reason = why.Failed
	case v.Reason != why.None:
	case short || r.Broken:
		v.Reason = why.Incomplete
	case r.Unwritten.Unrepeatable:
		v.Reason = why.Unrepeatable
	case r.Trailers:
		v.Reason = why.Trailers
	case len(notes.AddTags(r.Tags, entry.Tags(v.Groups))) > notes.MaxTags || len(r.Unwritten.ReplayData) > maxHeaderSize:
		v.Reason = why.Size
	}
	return v
}

// Sent adds to v what outer middleware put in the header as it went to the client.
func (q *Request) Sent(v Verdict, sent http.Header) Verdict {
	h := new(rfc.Header).Read(sent)
	if q.Scoped { // the cache has added private itself
		h.CacheControl, h.CDNCacheControl = withoutPrivate(h.CacheControl), withoutPrivate(h.CDNCacheControl)
	}
	v.Reason = cmp.Or(q.outer(h, q.Scoped), v.Reason)
	// Outer middleware compresses after the cache, so its choice is not stored.
	names := slices.DeleteFunc(rfc.Varies(&rfc.Header{Vary: h.Vary}), func(name string) bool { return name == "Accept-Encoding" })
	return q.varyOn(v, names)
}

func withoutPrivate(lines []string) []string {
	return slices.DeleteFunc(slices.Collect(rfc.Members(lines)), func(directive string) bool { return directive == "private" })
}

// Outer returns what outer middleware has put in a header that ties the
// response to one client. Outer middleware can forbid sharing, never allow it.
func (r *Rules) Outer(h http.Header, scoped bool) why.Reason {
	return r.outer(new(rfc.Header).Read(h), scoped)
}

func (r *Rules) outer(h *rfc.Header, scoped bool) why.Reason {
	for _, line := range h.SetCookie {
		// Under a scope nothing checks that the page doesn't show an ignored cookie.
		if name, _, _ := strings.Cut(line, "="); !r.Keys.Public && (scoped || !r.Keys.IgnoresCookie(name)) {
			return why.OuterCookie
		}
	}
	return rfc.Personal(h, scoped)
}

// varyOn adds to the headers that choose the response, unless the key has them already.
func (q *Request) varyOn(v Verdict, names []string) Verdict {
	if len(names)+len(v.Vary) == 0 {
		return v
	}
	v.Vary, v.Named = slices.Clone(v.Vary), slices.Clone(v.Named)
	for _, name := range names {
		if slices.Contains(v.Named, name) || q.Keys.Covers(name) || q.Key.Has(name) {
			continue
		}
		v.Named = append(v.Named, name)
		if !slices.Contains(v.Vary, name) {
			v.Vary = append(v.Vary, name)
		}
		if len(v.Vary) > maxVary {
			v.Reason = cmp.Or(v.Reason, why.Vary)
			return v
		}
	}
	slices.Sort(v.Vary)
	if len(q.Key.Variant(v.Vary, q.Header)) > key.MaxSize {
		v.Reason = cmp.Or(v.Reason, why.RequestSize)
	}
	return v
}
