package rfc

import (
	"cmp"
	"net/http"
	"net/textproto"
	"strings"
	"time"

	"github.com/seawall/seawall/core/internal/why"
)

// Limits are what a route's policy allows. Zero leaves a span to the response,
// and a negative one forbids it.
type Limits struct {
	TTL, NotFoundTTL       time.Duration
	Logical                bool // serve stale while refreshing, even unasked
	MaxStale, StaleIfError time.Duration
}

// A Lifetime says how long a response may be used.
type Lifetime struct {
	Age    time.Duration // how old it was on arrival
	Fresh  time.Duration // from arrival; negative if it arrived stale
	Stale  time.Duration // after Fresh, while it is being refreshed
	Backup time.Duration // after Fresh, while the origin fails
	Public bool          // it may answer requests with credentials (§3.5)
}

// Live returns the lifetime of a response that arrived at now, or why it has none.
func Live(status int, h *Header, now time.Time, l Limits) (Lifetime, why.Reason) {
	d, explicit := freshness(h, now)
	age := initialAge(h, now)
	if d.Malformed {
		return Lifetime{}, why.Malformed
	}
	if !storableStatus(status, explicit.Set, d.MustUnderstand) {
		return Lifetime{}, why.Status
	}
	if NotFound(status) {
		if l.NotFoundTTL < 0 {
			return Lifetime{}, why.Status
		}
		l = notFoundLimits(l, explicit.Set)
	}

	life := Lifetime{Age: age, Fresh: l.TTL, Public: d.Public || d.SMaxAge.Set}
	switch {
	case d.NoCache:
		life.Fresh = 0
		return life, why.None
	case explicit.Set && l.TTL > 0:
		life.Fresh = min(explicit.For-age, l.TTL)
	case explicit.Set:
		life.Fresh = explicit.For - age
	case l.TTL == 0:
		return Lifetime{}, why.Lifetime
	}
	if !d.MustRevalidate {
		life.Stale, life.Backup = staleSpans(d, life.Fresh, l)
	}
	return life, why.None
}

// NotFound reports whether status says that the resource does not exist.
func NotFound(status int) bool {
	return status == http.StatusNotFound || status == http.StatusGone
}

// Troubled reports whether status says that the origin is unwell or busy.
func Troubled(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// notFoundLimits keeps "not found" short, and out of the policy's stale spans:
// it would hide a resource that has since been created.
func notFoundLimits(l Limits, explicit bool) Limits {
	const longest = 2 * time.Minute
	ttl := min(l.TTL, longest)
	if ttl == 0 && explicit {
		ttl = longest
	}
	return Limits{TTL: cmp.Or(l.NotFoundTTL, ttl), MaxStale: -1, StaleIfError: -1}
}

// freshness returns the directives that govern this cache, and the lifetime
// that the response states (§4.2.1). CDN-Cache-Control replaces Cache-Control
// and Expires (RFC 9213 §2.2).
func freshness(h *Header, now time.Time) (Directives, Delta) {
	lines, expires := h.CacheControl, h.Expires
	for range Members(h.CDNCacheControl) { // an empty one counts as absent
		lines, expires = h.CDNCacheControl, nil
		break
	}
	d := ParseDirectives(lines)
	if stated := cmp.Or(d.SMaxAge, d.MaxAge); stated.Set || len(expires) == 0 {
		return d, stated
	}
	end, ok := parseDate(expires[0])
	if !ok || len(expires) > 1 {
		return d, Delta{Set: true} // already expired (§5.3)
	}
	return d, Delta{Set: true, For: clamp(end.Sub(date(h, now)))}
}

// initialAge follows §4.2.3, without the response's delay. An Age that is no
// whole number is ignored (§5.1).
func initialAge(h *Header, now time.Time) time.Duration {
	var apparent time.Duration
	if h.Date != nil {
		apparent = clamp(now.Sub(date(h, now))).Truncate(time.Second)
	}
	for first := range Members(h.Age) {
		age := seconds(first)
		return max(age, apparent)
	}
	return apparent
}

func date(h *Header, now time.Time) time.Time {
	if len(h.Date) > 0 {
		if t, ok := parseDate(h.Date[0]); ok {
			return t
		}
	}
	return now
}

// parseDate reads a date for a lifetime: in any case, and in GMT alone (§4.2).
// http.ParseTime would read another zone by this machine's own. time.Parse
// forgives a one-digit hour and doubled spaces.
func parseDate(s string) (time.Time, bool) {
	s = strings.ToUpper(textproto.TrimString(s))
	for _, layout := range [...]string{http.TimeFormat, "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC} {
		if t, err := time.Parse(layout, s); err == nil && wellSpaced(s, t.Format(layout)) {
			return t, true
		}
	}
	return time.Time{}, false
}

// wellSpaced reports whether a date is spelt as its layout has it, apart from the day's name.
func wellSpaced(date, proper string) bool {
	_, date, _ = strings.Cut(date, " ")
	_, proper, _ = strings.Cut(proper, " ")
	return strings.EqualFold(date, proper) || strings.EqualFold(date, strings.Replace(proper, "  ", " 0", 1))
}

// clamp keeps a span between two dates in the range of delta-seconds.
func clamp(d time.Duration) time.Duration { return min(max(d, 0), 1<<30*time.Second) }

// staleSpans combines the policy's spans with those of RFC 5861. Where both
// speak the shorter holds.
func staleSpans(d Directives, fresh time.Duration, l Limits) (stale, backup time.Duration) {
	stale, backup = min(l.MaxStale, 0), l.StaleIfError
	if l.Logical {
		stale = cmp.Or(l.MaxStale, l.TTL, max(fresh, 0))
	}
	// s-maxage forbids stale answers that the response doesn't itself allow
	// (§5.2.2.10), and a policy doesn't revive a response that was never fresh.
	unasked := !d.SMaxAge.Set && fresh > 0
	return span(stale, d.StaleWhileRevalidate, unasked), span(backup, d.StaleIfError, unasked)
}

func span(policy time.Duration, own Delta, unasked bool) time.Duration {
	switch {
	case policy < 0, !own.Set && !unasked:
		return 0
	case !own.Set:
		return policy
	case policy == 0:
		return own.For
	}
	return min(policy, own.For)
}

func storableStatus(status int, explicit, mustUnderstand bool) bool {
	switch status {
	case 200, 203, 204, 300, 301, 308, 404, 405, 410, 414: // RFC 9110 §15.1
		return true
	case 206, 304, 401, 403, 407, 408, 412, 416, 428, 429, 431: // about one request, not the resource
		return false
	}
	known := http.StatusText(status) != ""
	return explicit && status > 200 && status < 500 && (known || !mustUnderstand)
}
