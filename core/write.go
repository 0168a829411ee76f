package core

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// write passes an unsafe request on and, if it succeeds, invalidates what it
// changed (RFC 9111 §4.4) before its client can learn of the success.
func (x *exchange) write() Result {
	path, query := key.Target(x.Request)
	target, err := key.ParseURL(path + "?" + query)
	if err != nil { // as for CONNECT
		return x.leaveAlone(why.Method)
	}
	f := x.newFill(&claim{cache: x.cache}, ungated, why.Method)
	early := false
	f.onSend = func() {
		early = f.running.Load()
		if f.rec.Status < http.StatusBadRequest {
			// An error means that Redis is away, which is logged, and delivery is deferred.
			_ = x.cache.invalidate(context.WithoutCancel(f.ctx), fleet.Invalidate, x.changed(target, f.rec.Fields)...)
		}
	}
	result := f.run()
	if early { // the handler may have written to its database since
		f.onSend()
	}
	return result
}

// changed returns the names that a successful write invalidates.
func (x *exchange) changed(target *url.URL, response entry.Fields) []entry.Name {
	urls := []*url.URL{target}
	for _, field := range [...]string{"Location", "Content-Location"} {
		if value := response.Get(field); value != "" {
			if u, err := target.Parse(value); err == nil && x.sameOrigin(u) {
				urls = append(urls, u)
			}
		}
	}
	groups, _ := rfc.Groups(response.Values("Cache-Group-Invalidation"))
	names := entry.Tags(groups[:min(len(groups), maxTags)])
	for _, rules := range x.cache.registry.queryRules() {
		for _, u := range urls {
			names = append(names, rules.URLName("/"+strings.TrimPrefix(u.Path, "/"), u.RawQuery))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (x *exchange) sameOrigin(u *url.URL) bool {
	return u.Opaque == "" && (u.Host == "" || strings.EqualFold(u.Host, x.Request.Host) ||
		strings.EqualFold(u.Host, x.Request.Header.Get("X-Forwarded-Host")))
}
