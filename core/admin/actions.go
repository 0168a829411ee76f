package admin

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/key"
)

const maxInvalidations = 10_000

// site returns how clients ask, with the headers that the operator has added.
func (h *handler) site(r *http.Request, headers map[string]string) (core.Site, error) {
	own := "http://" + r.Host
	if r.TLS != nil {
		own = "https://" + r.Host
	}
	site := core.Site{Base: strings.TrimSuffix(cmp.Or(h.Site.Base, own), "/"), Header: http.Header{}}
	for name, values := range h.Site.Header {
		site.Header[http.CanonicalHeaderKey(name)] = values
	}
	for name, value := range headers {
		if site.Header.Set(name, value); value == "" { // clients don't send it
			site.Header[http.CanonicalHeaderKey(name)] = nil
		}
	}
	// Warm would refuse it only once nobody is waiting for its error.
	if _, err := background.NewSite(site.Base, site.Header); err != nil {
		return site, badRequest("%w", err)
	}
	return site, nil
}

func checkURLs(urls ...string) error {
	for _, url := range urls {
		if _, err := key.ParseURL(url); err != nil {
			return badRequest("%w", err)
		}
	}
	return nil
}

type lookupRequest struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
}

func (h *handler) lookUp(r *http.Request, q lookupRequest) (any, error) {
	site, err := h.site(r, q.Headers)
	if err = cmp.Or(err, checkURLs(q.URL)); err != nil {
		return nil, err
	}
	if strings.HasPrefix(q.URL, "/") {
		q.URL = site.Base + q.URL
	}
	in, err := h.cache.Inspect(r.Context(), q.URL, site.Header)
	if err != nil {
		return nil, err
	}
	reply := object{"url": redact(q.URL), "route": in.Route, "cached": in.Layer != "", "keyedHeaders": list(in.Headers)}
	if in.Layer == "" {
		reply["reason"] = in.Reason
		return reply, nil
	}
	reply["layer"], reply["status"], reply["bytes"], reply["pinned"] = in.Layer, in.Status, in.Size, in.Pinned
	reply["unchecked"], reply["tables"] = in.Unchecked, list(in.Tables)
	reply["stored"], reply["freshUntil"], reply["staleUntil"] = in.Stored, in.FreshUntil, in.StaleUntil
	return reply, nil
}

type invalidateRequest struct {
	URLs []string `json:"urls"`
	Tags []string `json:"tags"`
	All  bool     `json:"all"`
	Soft bool     `json:"soft"`
}

func (h *handler) invalidate(r *http.Request, q invalidateRequest) (any, error) {
	switch n := len(q.URLs) + len(q.Tags); {
	case q.All == (n > 0):
		return nil, badRequest("want urls or tags, or else all")
	case n > maxInvalidations:
		return nil, badRequest("there are %d urls and tags; want at most %d", n, maxInvalidations)
	case slices.Contains(q.Tags, ""):
		return nil, badRequest("tags has an empty one")
	}
	if err := checkURLs(q.URLs...); err != nil {
		return nil, err
	}
	c, ctx := h.cache, r.Context()
	urls, tags, all := c.Invalidate, c.InvalidateTags, c.InvalidateAll
	if q.Soft {
		urls, tags, all = c.Expire, c.ExpireTags, c.ExpireAll
	}
	h.log.Info("seawall: admin: invalidating", "urls", len(q.URLs), "tags", len(q.Tags), "all", q.All, "soft", q.Soft, "from", r.RemoteAddr)
	var errs []error
	if q.All {
		errs = append(errs, all(ctx))
	}
	if len(q.URLs) > 0 {
		errs = append(errs, urls(ctx, q.URLs...))
	}
	if len(q.Tags) > 0 {
		errs = append(errs, tags(ctx, q.Tags...))
	}
	return object{"urls": len(q.URLs), "tags": len(q.Tags), "all": q.All}, errors.Join(errs...)
}

type shareRequest struct {
	Share *float64 `json:"share"` // a pointer, since leaving it out must not mean 0
}

func (h *handler) setShare(r *http.Request, q shareRequest) (any, error) {
	if q.Share == nil || *q.Share < 0 || *q.Share > 1 {
		return nil, badRequest("want a share from 0 to 1")
	}
	h.log.Info("seawall: admin: setting the share", "share", *q.Share, "from", r.RemoteAddr)
	// The share is set before a ramp is stopped, so that it needn't wait, and
	// after, since a ramp that stops may go back a step.
	err := h.cache.SetShare(r.Context(), *q.Share)
	if h.ramp.stop(r.Context()) {
		err = h.cache.SetShare(r.Context(), *q.Share)
	}
	return object{"share": *q.Share}, err
}
