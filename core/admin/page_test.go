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
	"github.com/seawall/seawall/core/testdata/chromium"
)

func TestPageInChromium(t *testing.T) {
	t.Parallel()
	b := chromium.Start(t)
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

	b.Open(server.URL + "/deep/prefix")
	b.Await("#hot", "/c/1?q="+markup)
	b.Await("#namespace", "shop "+markup)
	b.Await("#members", "v1 "+markup+" (this instance)")
	b.Await("#forecast-note", "About 2 fresh")
	b.Await("#forecast-scope", "this instance")
	b.Await("#hot", "key=REDACTED")
	b.Expect(`document.querySelectorAll("#hot button").length`, 1.0) // what is hidden can't be looked up

	b.Eval(`getSelection().selectAllChildren(document.querySelector("#findings h3"))`)
	for i := range 200 {
		g.get(fmt.Sprint("/c/x", i))
	}
	b.Await("#findings", "Penetration")
	b.Await("#findings", policy.Name)
	b.Await("#routes", policy.Name)
	b.Eval(`getSelection().selectAllChildren(document.querySelector("#findings h3 code")); window.seen = document.querySelector("#findings").innerText`)
	Eventually(t, "the evidence changes", func() bool {
		g.get(fmt.Sprint("/c/x", rand.Int()))
		return b.Eval(`document.querySelector("#findings").innerText !== seen`) == true
	})
	b.Expect(`getSelection().toString()`, policy.Name)
	if lines := b.Eval(`document.querySelectorAll("#traffic polyline").length`); lines != 2.0 {
		t.Errorf("the chart has %v lines; want reads and origin calls", lines)
	}

	b.Fill("#warm [name=urls]", url+"\n\n"+markup+"\n/c/x?q="+markup) // which it escapes, as a browser does
	b.Press("#warm [value=start]")
	b.Await("#warming", ": 1 warmed, 1 not found, 1 malformed of 3")
	b.Await("#warming", "Line 3: "+markup)
	b.Await("#warming", "Line 4: /c/x?q="+markup)
	b.Expect(`document.activeElement.id`, "warm-toggle")
	b.Press("#hot button")
	b.Await("#lookup output", "in memory: status 200")
	b.Await("#lookup output", markup)
	b.Await("#lookup output", "tag-1")
	b.Fill("#invalidate textarea", url)
	b.Press("#invalidate [value=urls]")
	b.Await("#invalidate output", "Line 1: the URL /c/1?q="+markup)
	b.Expect(`document.activeElement.value`, "urls")
	b.Press("#lookup button")
	b.Await("#lookup output", "its URL was invalidated")
	b.Fill("#invalidate textarea", markup)
	b.Press("#invalidate [value=urls]")
	b.Await("#invalidate output", "<img/src=x")
	b.Fill("#invalidate textarea", "\n/c/1")
	b.Press("#invalidate [value=tags]")
	b.Await("#invalidate output", "Line 2: the tag /c/1; it looks like a URL")
	b.Screenshot("forms")

	b.Fill("#warm [name=urls]", "nonsense")
	b.Press("#warm [value=start]")
	b.Await("#warm output", "No line is a URL")
	b.Until(`document.querySelector("#warming").innerText === ""`)
	b.Fill("#lookup [name=headers]", "\nAccept-Language en")
	b.Press("#lookup button")
	b.Await("#lookup output", "Line 2 of the request headers")

	g.get("/a/kept")
	b.Eval(`window.confirm = () => false; 0`)
	b.Press("#invalidate [value=all]")
	b.Eval(`window.confirm = () => true; 0`)
	b.Press("#switch [value=close]")
	b.Await("#findings", "the emergency switch is on")
	b.Press("#switch [value=ramp]")
	b.Await("#ramp", "Ramping")
	b.Expect(`document.activeElement.innerText`, "Stop the ramp")
	b.Fill("#switch [name=share]", "100")
	b.Press("#switch [value=set]")
	b.Await("#share", "open to all")
	if status := g.get("/a/kept"); status != Hit {
		t.Errorf("after an invalidation that was not confirmed: %s", status)
	}

	if n := b.Eval(`document.querySelectorAll("img, script").length`); n != 1.0 {
		t.Errorf("there are %v images and scripts; want the page's one script", n)
	}
	b.Do("Emulation.setDeviceMetricsOverride", chromium.Object{"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false})
	if b.Eval(`document.documentElement.scrollWidth > innerWidth`) == true {
		t.Error("the page is wider than a phone")
	}
	away.Store(true)
	b.Await("#offline", "such as a proxy, answered in its place with status 502. The figures below are old")
	server.Close()
	b.Press("#switch [value=close]")
	b.Await("#switch output", "The instance can't be reached")
	b.Await("#offline", "The instance can't be reached")
}
