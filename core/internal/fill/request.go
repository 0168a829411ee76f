package fill

import (
	"context"
	"maps"
	"net/http"
	"net/url"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A request says how the one that the handler has been given differs from the
// client's. The handler owns that, and may change any of its fields.
type request struct {
	// These are as the handler was given them.
	ctx       context.Context
	header    http.Header
	uri, path string
	url       *url.URL // inner middleware may rewrite it in place

	detachment
	// revalidates is the copy that the handler is asked to confirm, if any.
	revalidates *entry.Entry
	// selecting is the header that chose the response, which the handler may change.
	selecting http.Header

	hidden         http.Header // as the client sent them: nil for one that it didn't
	hidCredentials bool
	hidValidators  bool
}

// prepare returns the request for the handler.
func (r *request) prepare(o *Order, keys *key.Rules) *http.Request {
	r.ctx, r.uri = o.Request.Context(), o.Request.RequestURI
	if o.Reason != why.None {
		return o.Request.WithContext(r.ctx)
	}
	if o.Role == coalesce.Leader && o.Lookup.Purpose == store.ForClient {
		r.ctx = r.detach(r.ctx)
	}
	r.header, r.selecting = o.Request.Header.Clone(), o.Lookup.Header
	given := o.Request.WithContext(r.ctx)
	given.Header, given.Body = r.header, http.NoBody
	if o.HideReferer {
		r.hide("Referer")
		r.selecting = maps.Clone(r.selecting)
		delete(r.selecting, "Referer")
	}
	r.hideCredentials(keys, o.Scoped)
	keys.HideIgnored(given)
	r.uri, r.path, r.url = given.RequestURI, given.URL.Path, given.URL
	if !o.Partial {
		if given.Method == http.MethodGet { // to any other, a matching ETag means 412
			r.revalidates = o.Lookup.Revalidatable()
		}
		if o.Role != coalesce.Bypass || r.revalidates != nil {
			r.replaceValidators()
		}
	}
	return given
}

// rewrittenNames returns the names of the URL, if inner middleware has rewritten its path.
func (r *request) rewrittenNames(keys *key.Rules) []entry.Name {
	if r.url.Path == r.path {
		return nil
	}
	return keys.Names(&http.Request{RequestURI: r.uri, URL: r.url})
}

// hideCredentials removes those that the policy ignores. A public page is built
// from a request that has no credentials, and doesn't see harmless cookies either.
func (r *request) hideCredentials(keys *key.Rules, scoped bool) {
	for name := range r.header {
		if keys.IgnoreHeaders.Match(name) && header.KindOf(name) == header.Credential {
			r.hide(name)
			r.hidCredentials = true
		} else if name == "Cookie" && keys.Public && !scoped {
			r.hide(name)
		}
	}
}

// replaceValidators removes the client's, which would fetch a 304 and leave
// nothing to store, and adds that of the cache's own copy.
func (r *request) replaceValidators() {
	r.hidValidators = true
	for _, name := range [...]string{"If-None-Match", "If-Modified-Since"} {
		if _, sent := r.header[name]; sent || r.revalidates != nil {
			r.hide(name)
		}
	}
	if r.revalidates != nil {
		r.header.Set("If-None-Match", r.revalidates.Fields.Get("Etag"))
	}
}

func (r *request) hide(name string) {
	if r.hidden == nil {
		r.hidden = http.Header{}
	}
	r.hidden[name] = r.header[name]
	delete(r.header, name)
}

// restore returns a copy of inner, which was made from r, with what r had hidden of client.
func (r *request) restore(inner, client *http.Request) *http.Request {
	inner = inner.WithContext(inner.Context())
	inner.Header = maps.Clone(inner.Header)
	for name, values := range r.hidden {
		inner.Header[name] = values
		if values == nil {
			delete(inner.Header, name)
		}
	}
	if r.uri != client.RequestURI {
		u := *inner.URL
		u.RawQuery = client.URL.RawQuery
		inner.URL, inner.RequestURI = &u, client.RequestURI
	}
	return inner
}

// confirmedBy reports whether the handler says that the copy it was asked about is still right.
func (r *request) confirmedBy(response capture.Response) bool {
	return r.revalidates != nil && response.Status == http.StatusNotModified
}
