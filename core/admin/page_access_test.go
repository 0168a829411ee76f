//go:build unix

package admin_test

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestSigningInInChromium(t *testing.T) {
	t.Parallel()
	b, g := openTab(t), newRig(t, core.Options{}, hourly)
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

	b.do("Page.navigate", object{"url": site + "/session/"})
	b.await("body", "not authorised")
	b.open(site + "/login")
	b.press("#switch [value=close]")
	b.await("#share", "closed")
	expired.Store(true)
	b.fill("#switch [name=share]", "100")
	b.press("#switch [value=set]")
	b.await("#switch output", "no longer signed in")
	b.await("#offline", "no longer signed in")
	g.Equal("the share", g.cache.Stats().Fleet.Share, 0)

	b.do("Fetch.enable", object{"handleAuthRequests": true})
	b.passwords = []string{"wrong", "right"}
	b.open(site + "/basic/")
	g.Equal("passwords that were not asked for", b.passwords, "[]")
	b.fill("#switch [name=share]", "100")
	b.press("#switch [value=set]")
	b.await("#share", "open to all")
}

func TestPageBehindAReverseProxyInChromium(t *testing.T) {
	t.Parallel()
	b := openTab(t)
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
			if r.SetXForwarded(); c.keepsHost {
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

		b.open(site + "/admin/")
		b.press("#hot button")
		b.await("#lookup output", "in memory: status 200")
		b.fill("#warm [name=urls]", "/a/2")
		b.press("#warm [value=start]")
		b.await("#warming", "1 warmed of 1")
		g.Equal("a client finds what was warmed", isHit("/a/2"), true)
		b.fill("#invalidate textarea", "/a/1")
		b.press("#invalidate [value=urls]")
		b.await("#invalidate output", "the path /a/1")
		g.Equal("a client finds what was invalidated", isHit("/a/1"), false)
		b.press("#switch [value=close]")
		b.await("#share", "closed")
	}
}
