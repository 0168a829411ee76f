package core

import (
	"io"
	"net/http"

	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
)

// When a request passes two mounts, the inner one decides. The outer one can't
// know that until it has called the chain, so it hands its call over then, and
// passes later requests straight through. A mount's depth is part of its keys:
// were the outer one to find the inner one's entry, it would skip what lies between.

// A mark is what the cache attaches to the requests that it passes on. It
// travels as a job does: see background.Carrier.
type mark struct {
	io.ReadCloser
	job   *background.Job // the request is a background one, or was made from one
	depth uint8           // how many mounts it has passed
	outer *request        // what it was at the last of them
	fill  *fill.Call      // set if that one is capturing the response
}

func markOf(r *http.Request) mark {
	if r.Response == nil {
		return mark{}
	}
	switch body := r.Response.Body.(type) {
	case *mark:
		return *body
	case background.Carrier:
		return mark{job: body.Job}
	}
	return mark{}
}

// shadow returns what r was at the last mount, if that has Policy.Shadow and r is no subrequest.
func (m mark) shadow(r *http.Request) *request {
	if m.outer != nil && m.outer.mount.policy.Shadow && m.outer.Request.RequestURI == r.RequestURI {
		return m.outer
	}
	return nil
}

// attach puts the mark on r, which the caller must own.
func (m mark) attach(r *http.Request) {
	carrier := &struct {
		response http.Response
		mark     mark
	}{mark: m}
	carrier.mark.ReadCloser, carrier.response.Body = http.NoBody, &carrier.mark
	r.Response = &carrier.response
}

func shallowCopy(r *http.Request) *http.Request { return r.WithContext(r.Context()) }

// takeOver takes the request from the mount that is capturing it, if there is
// one. It reports whether that had hidden credentials from the middleware between.
func (r *request) takeOver() (hadHiddenCredentials bool) {
	outer := r.mark.outer
	if r.mark.fill == nil || outer.cache != r.cache || !r.mark.fill.Passed(r.Request) {
		return false
	}
	// The hint comes first, for the waiters that the handover frees.
	if !r.mount.skips.Load() && !catchesAll(outer.Pattern) && outer.Pattern == r.Pattern && outer.Request.URL.Path == r.Request.URL.Path {
		r.cache.hints.Set(outer.routeKey(), hint.Delegated)
	} else if outer.lookup != nil {
		r.cache.hints.Set(outer.lookup.Primary, hint.Delegated)
	}
	restored, hadHiddenCredentials := r.mark.fill.Delegate(r.Request)
	if restored != nil {
		r.Request = restored
	}
	return hadHiddenCredentials
}

// skipNested passes on a request that this mount skips, and leaves it to the one
// further out. From now on that one must be told key by key what this one decides.
func (r *request) skipNested() Result {
	r.mount.skips.Store(true)
	if r.mark.outer.cache == r.cache {
		r.cache.hints.Clear(r.mark.outer.routeKey(), hint.Delegated)
	}
	onward := r.mark
	onward.depth++
	return Result{FromHandler: true, Unwritten: Unwritten(r.nextMarked(r.Writer, shallowCopy(r.Request), onward))}
}

// delegated reports whether a mount further in is known to decide about the
// request's route or, where routes can't be seen, about its key.
func (r *request) delegated(k key.Key) bool {
	hints := r.cache.hints
	return hints.InUse(hint.Delegated) && (hints.Has(r.routeKey(), hint.Delegated) || k != "" && hints.Has(k, hint.Delegated))
}

// routeKey has the method, since gin and echo give one pattern a route for each.
func (r *request) routeKey() key.Key {
	start, method := r.route.key.At(r.mark.depth), r.Request.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	return key.Key(string(start[:]) + method)
}
