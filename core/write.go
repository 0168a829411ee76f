package core

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A writer is a request with an unsafe method.
type writer struct {
	*request
	target *url.URL // as the client has sent it; nil if that is no URL, as for CONNECT
}

func newWriter(r *request) writer {
	path, query := key.Target(r.Request)
	target, _ := key.ParseURL(path + "?" + query)
	return writer{r, target}
}

// write passes the request on and, if it succeeds, invalidates what it
// changed (RFC 9111 §4.4) before its client can learn of the success.
func (r writer) write() Result {
	if r.target == nil {
		return r.leaveAlone(why.Method)
	}
	class := admit.Write
	if !rfc.Writes(r.Request.Method) { // a handler that takes any method will answer it as a read
		class = admit.Other
	}
	ticket, refusal := r.cache.origin.Admit(r.Request.Context(), r.call(class))
	if ticket == nil {
		return client{r.request}.turnedAway(refusal)
	}
	var sentEarly *capture.Response
	order := r.order(coalesce.Bypass, ticket, func(fill.Outcome) {})
	order.Reason, order.Admitted = why.Method, order.Admitted || class == admit.Write
	order.BeforeSend = func(response capture.Response, running bool) {
		r.invalidateChanged(response)
		if running {
			sentEarly = &response
		}
	}
	result := client{r.request}.forward(order)
	if sentEarly != nil { // the handler may have written to its database since
		r.invalidateChanged(*sentEarly)
	}
	return result
}

// invalidateChanged follows a write.
func (r writer) invalidateChanged(response capture.Response) {
	if r.target != nil && response.Status < http.StatusBadRequest {
		// An error means that Redis is away, which is logged, and delivery is deferred.
		_ = r.cache.store.Invalidate(r.Request.Context(), fleet.Invalidate, changed(&r.cache.urls, r.Request, r.target, response.Fields)...)
	}
}

// changed returns the names that a successful write invalidates.
func changed(urls *key.URLNames, r *http.Request, target *url.URL, response entry.Fields) []entry.Name {
	groups, _ := rfc.Groups(response.Values("Cache-Group-Invalidation"))
	names := append(entry.Tags(groups[:min(len(groups), notes.MaxTags)]), urls.Of(target)...)
	names = append(names, urls.Of(r.URL)...) // outer middleware may have rewritten it
	for _, field := range [...]string{"Location", "Content-Location"} {
		if value := response.Get(field); value != "" {
			if u, err := target.Parse(value); err == nil && sameOrigin(u, r) {
				names = append(names, urls.Of(u)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func sameOrigin(u *url.URL, r *http.Request) bool {
	return u.Opaque == "" && (u.Host == "" || strings.EqualFold(u.Host, r.Host) || strings.EqualFold(u.Host, r.Header.Get("X-Forwarded-Host")))
}
