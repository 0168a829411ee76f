// Package why lists the reasons for which a request or a response is not cached.
package why

// A Reason says why something is not cached. The zero value is no objection.
type Reason uint8

// The reasons. Their names appear in Cache-Status, metrics and logs.
const (
	None Reason = iota
	Method
	Skipped
	NoRoute
	Upgrade
	Request
	RequestSize
	RequestBody
	Credentials
	HiddenCredentials
	PerClient
	StrangerRefused
	NoRoot
	Unchecked
	EmptyScope
	OuterCookie
	Nonce
	Cookie
	Private
	NoStore
	Vary
	Status
	Lifetime
	Malformed
	Size
	Buffers
	Stream
	Trailers
	Incomplete
	Failed
	Unrepeatable
	Partial
	Invalidated
	Audit
	Shadow
	Count // how many there are
)

var reasons = [Count]struct{ name, advice string }{
	Method:            {"method", ""},
	Skipped:           {"skipped", ""},
	NoRoute:           {"no-route", ""},
	Upgrade:           {"upgrade", ""},
	Request:           {"request", "the request has a body, a precondition for the origin, or no-store under Policy.HonorRequest"},
	RequestSize:       {"request-size", "the URL and keyed headers exceed 16 KiB; list headers that don't change the answer in Policy.IgnoreHeaders"},
	RequestBody:       {"request-body", "the body of a POST or QUERY exceeds 64 KiB, broke off, or was read by middleware before the cache, so a POST is taken for a write"},
	Credentials:       {"credentials", "the request is signed in; set Policy.Public if the answer is the same for everyone, or Policy.Scope to cache per user; what is not really a credential goes in Policy.IgnoreCookies or Policy.IgnoreHeaders"},
	HiddenCredentials: {"hidden-credentials", "the request was refused after Policy.IgnoreHeaders hid its credentials; mount auth before the cache, or use Policy.Scope"},
	PerClient:         {"per-client", "the page differs from one client or call to the next, so each client gets its own; set Policy.Public if any one version will do for everyone, or Policy.Scope to cache per client"},
	StrangerRefused:   {"stranger-refused", "an anonymous request was turned away or held up, so nothing is shared; behind auth that admits no stranger, share with a constant Policy.Scope; have limiters skip core.IsBackground"},
	NoRoot:            {"no-root", "an anonymous request has no way into the app, so nothing is shared; call Cache.Attach with the router"},
	Unchecked:         {"unchecked", ""},
	EmptyScope:        {"empty-scope", "Policy.Scope returned an empty string"},
	OuterCookie:       {"outer-cookie", "middleware before the cache sets a cookie; set Policy.Public if the page doesn't depend on it"},
	Nonce:             {"nonce", "the Content-Security-Policy has a nonce, which must not be reused; use hashes on cached routes"},
	Cookie:            {"set-cookie", "the response sets a cookie; set it in middleware before the cache, with Policy.Public"},
	Private:           {"private", "the response says Cache-Control: private"},
	NoStore:           {"no-store", "the response says Cache-Control: no-store"},
	Vary:              {"vary", "the response varies on credentials, on everything, or in a way its request doesn't explain; set Policy.Scope to cache per user"},
	Status:            {"status", "the status is not cacheable, or only with max-age from the handler"},
	Lifetime:          {"no-lifetime", "the response is never fresh; set Policy.TTL, or send max-age without no-cache"},
	Malformed:         {"malformed", "a caching header of the response is malformed"},
	Size:              {"response-size", "the response exceeds Options.MaxBody, 64 KiB of headers or 256 tags"},
	Buffers:           {"buffers", "the responses that wait for slow clients have used up their share of Options.MaxMemory; give the server a WriteTimeout"},
	Stream:            {"stream", "the response is a stream"},
	Trailers:          {"trailers", "the response has trailers"},
	Incomplete:        {"incomplete", "the response was cut short, or outlasted its deadline or Origin.FillTimeout"},
	Failed:            {"failed", ""},
	Unrepeatable:      {"unrepeatable", "the handler left its answer to outer middleware; write the response in the handler"},
	Partial:           {"partial", ""},
	Invalidated:       {"invalidated", ""},
	Audit:             {"audit", ""},
	Shadow:            {"shadow", ""},
}

// String returns the reason as a token.
func (r Reason) String() string { return reasons[r].name }

// Advice says what happened and what to change. It is empty for reasons that
// are the normal course of things.
func (r Reason) Advice() string { return reasons[r].advice }
