package admin

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/background"
)

// proxyHeaders are a proxy's word on the scheme and host, which keys have.
var proxyHeaders = []string{
	"X-Forwarded-Proto", "X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Scheme", "Cf-Visitor",
	"X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Server", "X-Original-Host",
}

// A site is how clients ask.
type site struct {
	core.Site
	public string // the scheme and host in the operator's browser, if a proxy turns those into Base
}

// site returns Options.Site with the headers that the operator has added.
// Without a Base, clients are taken to come the way that the operator has.
func (h *handler) site(r *http.Request, headers map[string]string) (site, error) {
	s := site{Site: core.Site{Base: strings.TrimSuffix(h.Site.Base, "/"), Header: http.Header{}}}
	if s.Base == "" {
		scheme := "http"
		if r.TLS != nil {
			scheme = "https"
		}
		s.Base = scheme + "://" + r.Host
		s.public = cmp.Or(r.Header.Get("X-Forwarded-Proto"), scheme) + "://" + cmp.Or(r.Header.Get("X-Forwarded-Host"), r.Host)
		for _, name := range proxyHeaders {
			if values := r.Header[name]; values != nil {
				s.Header[name] = values
			}
		}
	}
	for name, values := range h.Site.Header {
		s.Header[http.CanonicalHeaderKey(name)] = values
	}
	for name, value := range headers {
		s.Header.Set(name, value)
		if value == "" { // clients don't send it
			s.Header[http.CanonicalHeaderKey(name)] = nil
		}
	}
	// Warm would refuse it only once nobody is waiting for its error.
	if _, err := background.NewSite(s.Base, s.Header); err != nil {
		return s, badRequest("%w", err)
	}
	return s, nil
}

// local returns a URL from the operator's address bar as a path, and any other as it is.
func (s site) local(url string) string {
	if path, ok := strings.CutPrefix(url, s.public+"/"); ok {
		return "/" + path
	}
	return url
}
