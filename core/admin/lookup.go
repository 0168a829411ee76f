package admin

import (
	"net/http"
	"strings"

	"github.com/seawall/seawall/core/internal/key"
)

type lookupRequest struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
}

func (h *handler) lookUp(r *http.Request, q lookupRequest) (any, error) {
	site, err := h.site(r, q.Headers)
	if err != nil {
		return nil, err
	}
	if _, err := key.ParseURL(q.URL); err != nil {
		return nil, badRequest("want a path such as /products/7, or an absolute URL")
	}
	if q.URL = site.local(q.URL); strings.HasPrefix(q.URL, "/") {
		q.URL = site.Base + q.URL
	}
	in, err := h.cache.Inspect(r.Context(), q.URL, site.Header)
	if err != nil {
		return nil, err
	}
	reply := object{"url": redact(q.URL), "route": in.Route, "cached": in.Layer != "", "keyedHeaders": list(in.Headers)}
	if in.Layer == "" {
		reply["reason"] = plain(in.Reason)
		return reply, nil
	}
	reply["layer"], reply["status"], reply["bytes"], reply["pinned"] = in.Layer, in.Status, in.Size, in.Pinned
	reply["unchecked"], reply["tags"], reply["tables"] = in.Unchecked, list(in.Tags), list(in.Tables)
	reply["stored"], reply["freshUntil"], reply["staleUntil"] = in.Stored, in.FreshUntil, in.StaleUntil
	return reply, nil
}
