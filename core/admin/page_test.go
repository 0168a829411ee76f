//go:build unix

package admin_test

import (
	"fmt"
	"math/rand/v2"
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
	g.get(server.URL + "/a/1?key=hush")

	b.open(server.URL + "/deep/prefix")
	b.await("#hot", "/c/1?q="+markup)
	b.await("#namespace", "shop "+markup)
	b.await("#members", "v1 "+markup+" (this instance)")
	b.await("#forecast-note", "About 2 fresh")
	b.await("#forecast-scope", "this instance")
	b.await("#hot", "key=REDACTED")
	b.expect(`document.querySelectorAll("#hot button").length`, 1.0) // what is hidden can't be looked up

	b.eval(`getSelection().selectAllChildren(document.querySelector("#findings h3"))`)
	for i := range 200 {
		g.get(fmt.Sprint("/c/x", i))
	}
	b.await("#findings", "Penetration")
	b.await("#findings", policy.Name)
	b.await("#routes", policy.Name)
	b.eval(`getSelection().selectAllChildren(document.querySelector("#findings h3 code")); window.seen = document.querySelector("#findings").innerText`)
	Eventually(t, "the evidence changes", func() bool {
		g.get(fmt.Sprint("/c/x", rand.Int()))
		return b.eval(`document.querySelector("#findings").innerText !== seen`) == true
	})
	b.expect(`getSelection().toString()`, policy.Name)
	if lines := b.eval(`document.querySelectorAll("#traffic polyline").length`); lines != 2.0 {
		t.Errorf("the chart has %v lines; want reads and origin calls", lines)
	}

	b.fill("#warm [name=urls]", url+"\n\n"+markup+"\n/c/x?q="+markup) // which it escapes, as a browser does
	b.press("#warm [value=start]")
	b.await("#warming", ": 1 warmed, 1 not found, 1 malformed of 3")
	b.await("#warming", "Line 3: "+markup)
	b.await("#warming", "Line 4: /c/x?q="+markup)
	b.expect(`document.activeElement.id`, "warm-toggle")
	b.press("#hot button")
	b.await("#lookup output", "in memory: status 200")
	b.await("#lookup output", markup)
	b.await("#lookup output", "tag-1")
	b.fill("#invalidate textarea", url)
	b.press("#invalidate [value=urls]")
	b.await("#invalidate output", "Line 1: the URL /c/1?q="+markup)
	b.expect(`document.activeElement.value`, "urls")
	b.press("#lookup button")
	b.await("#lookup output", "its URL was invalidated")
	b.fill("#invalidate textarea", markup)
	b.press("#invalidate [value=urls]")
	b.await("#invalidate output", "<img/src=x")
	b.fill("#invalidate textarea", "\n/c/1")
	b.press("#invalidate [value=tags]")
	b.await("#invalidate output", "Line 2: the tag /c/1; it looks like a URL")
	b.screenshot("forms")

	b.fill("#warm [name=urls]", "nonsense")
	b.press("#warm [value=start]")
	b.await("#warm output", "No line is a URL")
	b.until(`document.querySelector("#warming").innerText === ""`)
	b.fill("#lookup [name=headers]", "\nAccept-Language en")
	b.press("#lookup button")
	b.await("#lookup output", "Line 2 of the request headers")

	g.get("/a/kept")
	b.eval(`window.confirm = () => false; 0`)
	b.press("#invalidate [value=all]")
	b.eval(`window.confirm = () => true; 0`)
	b.press("#switch [value=close]")
	b.await("#findings", "the emergency switch is on")
	b.press("#switch [value=ramp]")
	b.await("#ramp", "Ramping")
	b.expect(`document.activeElement.innerText`, "Stop the ramp")
	b.fill("#switch [name=share]", "100")
	b.press("#switch [value=set]")
	b.await("#share", "open to all")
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
	b.await("#offline", "such as a proxy, answered in its place with status 502. The figures below are old")
	server.Close()
	b.press("#switch [value=close]")
	b.await("#switch output", "The instance can't be reached")
	b.await("#offline", "The instance can't be reached")
}
