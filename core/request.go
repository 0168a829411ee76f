package core

import (
	"context"
	"crypto/tls"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A mark is what the cache attaches to the requests that it makes.
//
// It travels as the body of Request.Response, which servers never set and
// handlers never read. No client can forge that, and unlike a context value it
// survives middleware that replaces the context.
type mark struct {
	io.ReadCloser
	job    *job      // the request is a background one
	fill   *fill     // it is on its way from a mount to the handler
	asking *exchange // it is being shown to Policy.Exists
}

func markOf(r *http.Request) mark {
	if r.Response == nil {
		return mark{}
	}
	m, _ := r.Response.Body.(mark)
	return m
}

// marked returns a shallow copy of r with a mark and a context.
func marked(ctx context.Context, r *http.Request, m mark) *http.Request {
	m.ReadCloser = http.NoBody
	r = r.WithContext(ctx)
	r.Response = &http.Response{Body: m}
	return r
}

// hidden is what a fill keeps from its handler.
type hidden struct {
	header     http.Header // a nil value is a header that the client didn't send
	tls        *tls.ConnectionState
	validators bool
}

// request returns the request that the handler gets.
func (f *fill) request() *http.Request {
	client := f.Request.Context()
	f.ctx, f.tether = client, func() {}
	if f.way == together {
		ctx, cancel := f.detached()
		f.ctx, f.tether = ctx, sync.OnceFunc(func() { context.AfterFunc(client, cancel) })
	}
	r := marked(context.WithValue(f.ctx, tagsKey{}, &f.tags), f.Request, mark{job: markOf(f.Request).job, fill: f})
	if f.reason != why.None {
		return r
	}

	f.urlNames() // before the handler can change the URL
	r.Header, r.Body = r.Header.Clone(), http.NoBody
	f.hidden.header = http.Header{}
	f.hideCredentials(r)

	// A copy that may have been invalidated must not come back through a
	// validator as coarse as Last-Modified.
	if e := f.copy.Entry; e != nil && !f.partial() && hasValidator(e) && !e.Is(entry.Expired) &&
		!f.cache.memory.Touched(e.Names, f.copy.since) {
		f.renews = e
	}
	// The client's validators would fetch a 304, and leave nothing to store.
	if f.hidden.validators = !f.partial() && (f.way != ungated || f.renews != nil); f.hidden.validators {
		f.hide(r, "If-None-Match")
		f.hide(r, "If-Modified-Since")
	}
	if e := f.renews; e != nil {
		if etag := e.Fields.Get("Etag"); etag != "" && !e.Is(entry.MadeETag) {
			r.Header.Set("If-None-Match", etag)
		} else {
			r.Header.Set("If-Modified-Since", e.Fields.Get("Last-Modified"))
		}
	}
	return r
}

// hideCredentials removes those that the key doesn't account for, so that a
// personal page that was marked Public fails closed.
func (f *fill) hideCredentials(r *http.Request) {
	for name := range r.Header {
		if rfc.IsCredential(name) && (f.policy.Public || f.keys.IgnoreHeaders.Match(name)) {
			f.hide(r, name)
		}
	}
	if f.policy.Public && r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		anonymous := *r.TLS
		anonymous.PeerCertificates, anonymous.VerifiedChains = nil, nil
		f.hidden.tls, r.TLS = r.TLS, &anonymous
	}
}

func (f *fill) hide(r *http.Request, name string) {
	f.hidden.header[name] = r.Header[name]
	delete(r.Header, name)
}

// hasValidator reports whether the handler could confirm e with a 304.
func hasValidator(e *entry.Entry) bool {
	return e.Status == http.StatusOK && !e.Is(entry.Unwritten) &&
		(e.Fields.Get("Last-Modified") != "" || e.Fields.Get("Etag") != "" && !e.Is(entry.MadeETag))
}

// takeOver reads the request's mark. If a mount of this cache further out is
// calling, the inner policy decides: the outer one steps aside, and gives
// back what it hid.
func (x *exchange) takeOver() {
	m := markOf(x.Request)
	if m.job != nil && m.job.cache == x.cache && m.job.isFor(x.Mount, x.Request) {
		x.job = m.job
	}
	outer := m.fill
	if outer == nil || outer.cache != x.cache || outer.Request.RequestURI != x.Request.RequestURI || !outer.running.CompareAndSwap(true, false) {
		return
	}
	outer.delegated, outer.renews = true, nil
	if outer.primary != "" {
		x.cache.memory.Note(outer.primary, memory.Delegated)
	}
	if x.Pattern != "" && x.Pattern == outer.Pattern && x.Request.URL.Path == outer.Request.URL.Path {
		outer.route.delegated.Store(true)
	}
	outer.count(0)
	outer.stop()
	outer.letGo(again, 0)

	r := x.Request.WithContext(x.Request.Context())
	r.Header = maps.Clone(r.Header)
	for name, values := range outer.hidden.header {
		if r.Header[name] = slices.Clone(values); values == nil {
			delete(r.Header, name)
		}
	}
	if outer.hidden.tls != nil {
		r.TLS = outer.hidden.tls
	}
	outer.hidden.validators = false
	x.Request = r
}
