//go:build unix

package admin_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
)

// listen serves h on loopback until the test ends, and returns its URL.
func listen(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// visit sends the example shop's ordinary traffic, spread over some instances, until the test ends:
// 300 reads a second of products, and 100 of a few prices that soon expire.
func visit(t *testing.T, instances ...string) {
	const batches = 50
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 50}}
	var visitors errgroup.Group
	visitors.SetLimit(100)
	ask := func(prefix string, ids int) {
		visitors.TryGo(func() error {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprint(instances[rand.N(len(instances))], prefix, rand.N(ids)), nil)
			r.Header.Set("X-Visitor", fmt.Sprint(rand.N(1000)))
			if response, err := client.Do(r); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
			return nil
		})
	}
	visitors.Go(func() error {
		for tick := time.Tick(time.Second / batches); t.Context().Err() == nil; <-tick {
			for range 100 / batches {
				ask("/a/", 1000)
				ask("/a/", 1000)
				ask("/a/", 1000)
				ask("/price/", 20)
			}
		}
		return nil
	})
	t.Cleanup(func() { _ = visitors.Wait(); client.CloseIdleConnections() })
}

func TestSwitchAndRampOnTwoInstancesInChromium(t *testing.T) {
	t.Parallel()
	a, server := openTab(t), redistest.Real(t)
	b := a.newTab()
	var rigs []*rig
	var urls []string
	for range 2 {
		// The routes' own limits are off: they would take a busy machine for a struggling origin, and rightly stop the ramp.
		origin := core.Origin{MaxConcurrent: -1, Client: func(r *http.Request) string { return r.Header.Get("X-Visitor") }}
		g := newRig(t, core.Options{Redis: server.Client(), Origin: origin}, core.Policy{TTL: time.Hour, Public: true, IgnoreHost: true})
		g.mount("price", core.Policy{TTL: time.Second, Public: true, IgnoreHost: true})
		g.latency.Store(int64(5 * time.Millisecond))
		rigs, urls = append(rigs, g), append(urls, listen(t, g.mux))
	}
	visit(t, urls...)
	a.open(urls[0] + "/admin/")
	b.open(urls[1] + "/admin/")
	both := func(status, box string) {
		t.Helper()
		for _, page := range []*tab{a, b} {
			page.await("#share", status)
			page.until(fmt.Sprintf(`document.querySelector("[name=share]").value === %q`, box))
		}
	}

	a.press("#switch [value=close]")
	both("closed", "0")
	b.await("#findings", "the emergency switch is on")
	b.open(urls[1] + "/admin/?again")
	both("closed", "0")
	b.fill("#switch [name=share]", "100")
	b.press("#switch [value=set]")
	both("open to all", "100")

	a.fill("#switch [name=hold]", "100")
	a.press("#switch [value=ramp]")
	for page, who := range map[*tab]string{a: "This instance", b: "Another instance"} {
		for _, text := range []string{"step 1 of 5, at 1% on the way to 100%", "waiting for the origin to stay well for 1m40s", who, "gives up at"} {
			page.await("#ramp", text)
		}
	}
	both("open to 1% of clients", "1")
	b.screenshot("ramping")
	b.press("#switch [value=stop]")
	a.await("#ramp", "someone else set the share")

	b.fill("#switch [name=hold]", "1")
	b.press("#switch [value=ramp]")
	b.await("#ramp", "the ramp reached its last step")
	b.await("#ramp", "At 100%: 0 of")
	both("open to all", "100")
	a.until(`document.querySelector("#ramp").innerText === ""`)
	b.screenshot("ramped")
	for _, g := range rigs {
		for _, episode := range g.state().Episodes {
			if episode.Kind == "capacity" {
				t.Errorf("opening the origin was diagnosed as %+v", episode)
			}
		}
	}
}
