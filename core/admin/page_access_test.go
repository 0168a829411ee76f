//go:build unix

package admin_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/chromium"
)

// listen serves h on loopback until the test ends, and returns its URL.
func listen(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestSigningInInChromium(t *testing.T) {
	t.Parallel()
	b, g := chromium.Start(t), newRig(t, core.Options{}, hourly)
	g.mux.Handle("/basic/", g.handler(admin.Options{Challenge: `Basic realm="cache"`, Authorize: func(r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		return password == "right"
	}}))
	var expired atomic.Bool
	g.mux.Handle("/session/", g.handler(admin.Options{Authorize: func(r *http.Request) bool {
		return len(r.CookiesNamed("operator")) > 0 && !expired.Load()
	}}))
	g.mux.HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "operator", Value: "ann", HttpOnly: true, SameSite: http.SameSiteStrictMode})
		http.Redirect(w, r, "/session/", http.StatusSeeOther)
	})
	site := listen(t, g.mux)

	b.Do("Page.navigate", chromium.Object{"url": site + "/session/"})
	b.Await("body", "not authorised")
	b.Open(site + "/login")
	b.Press("#switch [value=close]")
	b.Await("#share", "closed")
	expired.Store(true)
	b.Fill("#switch [name=share]", "100")
	b.Press("#switch [value=set]")
	b.Await("#switch output", "no longer signed in")
	b.Await("#offline", "no longer signed in")
	g.Equal("the share", g.cache.Stats().Fleet.Share, 0)

	b.Do("Fetch.enable", chromium.Object{"handleAuthRequests": true})
	b.Passwords = []string{"wrong", "right"}
	b.Open(site + "/basic/")
	g.Equal("passwords that were not asked for", b.Passwords, "[]")
	b.Fill("#switch [name=share]", "100")
	b.Press("#switch [value=set]")
	b.Await("#share", "open to all")
}

func TestPageBehindAReverseProxyInChromium(t *testing.T) {
	t.Parallel()
	b := chromium.Start(t)
	for name, c := range map[string]struct {
		prefix    string
		keepsHost bool
	}{
		"that keeps the host":                 {"", true},
		"that rewrites the host and a prefix": {"/shop/v1", false},
	} {
		t.Log("a proxy", name)
		g := newRig(t, core.Options{Settle: -1}, hourly)
		upstream, _ := url.Parse(listen(t, g.mux))
		site := listen(t, http.StripPrefix(c.prefix, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.SetXForwarded()
			if c.keepsHost {
				r.Out.Host = r.In.Host
			}
		}})) + c.prefix
		isHit := func(path string) bool {
			response, err := http.Get(site + path)
			g.Check(err)
			response.Body.Close()
			return strings.Contains(response.Header.Get("Cache-Status"), Hit)
		}
		isHit("/a/1")
		isHit("/a/1")

		b.Open(site + "/admin/")
		b.Press("#hot button")
		b.Await("#lookup output", "in memory: status 200")
		b.Fill("#warm [name=urls]", "/a/2")
		b.Press("#warm [value=start]")
		b.Await("#warming", "1 warmed of 1")
		g.Equal("a client finds what was warmed", isHit("/a/2"), true)
		b.Fill("#invalidate textarea", "/a/1")
		b.Press("#invalidate [value=urls]")
		b.Await("#invalidate output", "the path /a/1")
		g.Equal("a client finds what was invalidated", isHit("/a/1"), false)
		b.Press("#switch [value=close]")
		b.Await("#share", "closed")
	}
}
