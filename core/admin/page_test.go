//go:build unix

package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestPageInChromium(t *testing.T) {
	t.Parallel()
	b := openTab(t)
	const markup = `<img/src=x/onerror=alert(1)></script><b>"'`
	g := newRig(t, core.Options{Namespace: "shop " + markup, Version: "v1 " + markup}, hourly)
	policy := hourly
	policy.Name = "route " + markup
	g.mux.Handle("/c/{id...}", g.Endpoint(policy, g.origin))
	g.mux.Handle("/deep/prefix", g.admin) // where the page's URL has no slash at its end
	g.mux.Handle("/deep/prefix/", g.admin)
	var away atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		g.mux.ServeHTTP(w, r)
	}))
	defer server.Close()
	url := server.URL + "/c/1?q=" + markup
	g.get(url)

	b.do("Page.navigate", object{"url": server.URL + "/deep/prefix"})
	b.await("#hot", "/c/1?q="+markup)
	b.await("#namespace", "shop "+markup)
	b.await("#members", "v1 "+markup+" (this instance)")
	b.await("#forecast-note", "About 1 fresh")
	b.await("#forecast-scope", "this instance")
	for i := range 200 {
		g.get(fmt.Sprint("/c/x", i))
	}
	b.await("#findings", "Penetration")
	b.await("#findings", policy.Name)
	b.await("#routes", policy.Name)
	if lines := b.eval(`document.querySelectorAll("#traffic polyline").length`); lines != 2.0 {
		t.Errorf("the chart has %v lines; want reads and origin calls", lines)
	}

	b.fill("#warm [name=urls]", url+"\n/c/x?q="+markup) // which it escapes, as a browser does
	b.click("#warm [value=start]")
	b.await("#warming", "Ended: 1 warmed, 1 not found of 2")
	b.await("#warming", markup)
	b.click("#hot button")
	b.await("#lookup output", "in memory: status 200")
	b.await("#lookup output", markup)
	b.fill("#invalidate textarea", url)
	b.click("#invalidate [value=urls]")
	b.await("#invalidate output", "Invalidated: 1")
	b.click("#lookup button")
	b.await("#lookup output", "Not cached")
	b.fill("#invalidate textarea", markup)
	b.click("#invalidate [value=urls]")
	b.await("#invalidate output", "<img/src=x")

	g.get("/a/kept")
	b.eval(`window.confirm = () => false; 0`)
	b.click("#invalidate [value=all]")
	b.eval(`window.confirm = () => true; 0`)
	b.click("#switch [value=close]")
	b.await("#findings", "the emergency switch is on")
	b.click("#switch [value=ramp]")
	b.await("#ramp", "Ramping")
	b.click("#switch [value=set]")
	b.await("#switch output", "open to 100%")
	if status := g.get("/a/kept"); status != Hit {
		t.Errorf("after an invalidation that was not confirmed: %s", status)
	}

	if n := b.eval(`document.querySelectorAll("img, script").length`); n != 1.0 {
		t.Errorf("there are %v images and scripts; want the page's one script", n)
	}
	b.do("Emulation.setDeviceMetricsOverride", object{"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false})
	if b.eval(`document.documentElement.scrollWidth > innerWidth`) == true {
		t.Error("the page is wider than a phone")
	}
	away.Store(true)
	b.await("#offline", "the figures below are old")
}
