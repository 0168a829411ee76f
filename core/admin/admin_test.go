package admin_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

var writes = map[string]string{
	"POST /lookup.json":     `{"url": "/a/1"}`,
	"POST /invalidate.json": `{"all": true}`,
	"POST /share.json":      `{"share": 0}`,
	"POST /warm.json":       `{"urls": ["/a/2"]}`,
	"POST /ramp.json":       `{}`,
	"DELETE /warm.json":     ``,
	"DELETE /ramp.json":     ``,
}

func (g *rig) handler(o admin.Options) http.Handler {
	g.Helper()
	h, err := admin.New(g.cache, o)
	if err != nil {
		g.Fatal(err)
	}
	return h
}

// untouched checks that none of writes has had its effect, after a read of /a/1.
func (g *rig) untouched() {
	g.Helper()
	if status, share := g.get("/a/1"), g.cache.Stats().Fleet.Share; status != Hit || share != 1 || g.Calls.Load() != 1 {
		g.Errorf("a refused write took effect: %q, a share of %v, %d origin calls", status, share, g.Calls.Load())
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	for want, o := range map[string]admin.Options{
		"Options.Authorize":      {},
		"Options.TrustedOrigins": {Authorize: allow, TrustedOrigins: []string{"ops.example"}},
		"Options.Site.Base":      {Authorize: allow, Site: core.Site{Base: "/shop"}},
		"Options.Site.Header":    {Authorize: allow, Site: core.Site{Header: http.Header{"cookie": {"a=b"}}}},
	} {
		if h, err := admin.New(g.cache, o); h != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error that names %s", err, want)
		}
	}
	g.cache.Close()
	for _, cache := range []*core.Cache{nil, g.cache} {
		if _, err := admin.New(cache, admin.Options{Authorize: allow}); err == nil {
			t.Error("no error for a nil or closed cache")
		}
	}
}

func TestEveryRequestNeedsAuthorisation(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	g.get("/a/1")
	lines := []string{"GET /", "GET /state.json", "GET /hot.json", "GET /forecast.json", "GET /none.json"}
	for line := range writes {
		lines = append(lines, line)
	}
	for challenge, want := range map[string]int{"": 403, `Basic realm="cache"`: 401} {
		h := g.handler(admin.Options{Authorize: func(*http.Request) bool { return false }, Challenge: challenge})
		for _, line := range lines {
			if w := serve(h, request(line, writes[line])); w.Code != want || w.Header().Get("WWW-Authenticate") != challenge {
				t.Errorf("%s = %d %v; want %d", line, w.Code, w.Header(), want)
			}
		}
	}
	g.untouched()
}

func TestCrossSiteWritesAreRefused(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	g.get("/a/1")
	h := g.handler(admin.Options{Authorize: allow, TrustedOrigins: []string{"https://ops.example"}})
	for line, body := range writes {
		for _, from := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: https://other.example", "Origin: null"} {
			if w := serve(h, request(line, body, from)); w.Code != 403 {
				t.Errorf("%s with %s = %d", line, from, w.Code)
			}
		}
		if body != "" {
			if w := serve(h, request(line, body, "Content-Type: text/plain")); w.Code != 415 {
				t.Errorf("%s from a form = %d", line, w.Code)
			}
		}
		if w := serve(h, request("GET "+strings.Fields(line)[1], body)); w.Code != 405 || !strings.Contains(w.Header().Get("Allow"), "POST") {
			t.Errorf("%s as GET = %d %v", line, w.Code, w.Header())
		}
	}
	g.untouched()
	for _, from := range []string{"Sec-Fetch-Site: same-origin", "Origin: http://shop.example", "Origin: https://ops.example"} {
		if w := serve(h, request("POST /share.json", `{"share": 1}`, from)); w.Code != 200 {
			t.Errorf("a write with %s = %d", from, w.Code)
		}
	}
}

func TestAnyPrefixWorksAndNothingIsStorable(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	for _, prefix := range []string{"", "/admin", "/api/v1/warm"} {
		for _, h := range []http.Handler{g.admin, http.StripPrefix(prefix, g.admin)} {
			for path, want := range map[string]string{"?": "<!doctype html>", "/": "<!doctype html>", "/state.json": `{"time"`, "/none.json": `{"error"`} {
				w := serve(h, request("GET "+prefix+path, ""))
				csp := w.Header().Get("Content-Security-Policy")
				if !strings.HasPrefix(w.Body.String(), want) || w.Header().Get("Cache-Control") != "no-store" ||
					!strings.HasPrefix(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") {
					t.Errorf("GET %s%s = %v %.40s", prefix, path, w.Header(), w.Body)
				}
			}
		}
	}
}

func TestBadInputChangesNothing(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	g.get("/a/1")
	for _, c := range []struct{ line, body, want string }{
		{"POST /share.json", `{}`, "share"},
		{"POST /share.json", `{"share": 50}`, "share"},
		{"POST /share.json", `{"share": 0} {}`, "one JSON object"},
		{"POST /invalidate.json", `{}`, "urls or tags"},
		{"POST /invalidate.json", `{"url": "/a/1"}`, "unknown field"},
		{"POST /invalidate.json", `{"all": true, "tags": ["t"]}`, "or else all"},
		{"POST /invalidate.json", `{"urls": ["/a/1", "a/2"]}`, "want a path"},
		{"POST /invalidate.json", `{"urls": [` + strings.Repeat(`"/a/1",`, 10_000) + `"/a/1"]}`, "at most 10000"},
		{"POST /lookup.json", `{"url": ""}`, "want a path"},
		{"POST /lookup.json", `{"url": "/a/1", "headers": {"cookie": "a=b"}}`, "Cookie"},
		{"POST /warm.json", `{"urls": []}`, "urls is empty"},
		{"POST /warm.json", `{"urls": ["/a/2"], "concurrency": 9999}`, "concurrency"},
		{"POST /warm.json", `{"urls": ["` + strings.Repeat("/", 8<<20) + `"]}`, "over 8 MiB"},
		{"POST /ramp.json", `{"steps": [0.5, 0.1]}`, "steps"},
		{"POST /ramp.json", `{"holdSeconds": -1}`, "holdSeconds"},
		{"GET /hot.json?n=0", ``, "n is"},
		{"GET /state.json?history=-1", ``, "history is"},
	} {
		if w := serve(g.admin, request(c.line, c.body)); w.Code/100 != 4 || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s %.60s = %d %s; want a refusal with %q", c.line, c.body, w.Code, w.Body, c.want)
		}
	}
	g.untouched()
}

type lookup struct {
	Route, Layer, Reason string
	Cached               bool
	Stored, FreshUntil   time.Time
}

func TestLookUpAndInvalidate(t *testing.T) {
	g := newRig(t, core.Options{Settle: -1}, core.Policy{TTL: time.Hour, Jitter: -1, Public: true, StaleIfError: time.Hour})
	look := func(url string) lookup {
		return call[lookup](g, "POST", "lookup.json", fmt.Sprintf(`{"url": %q}`, url))
	}
	if l := look("/a/1"); l.Cached || l.Route != "a" || l.Reason == "" || g.Calls.Load() != 0 {
		t.Errorf("before any request: %+v, after %d origin calls", l, g.Calls.Load())
	}
	if l := look("/admin/state.json"); !strings.Contains(l.Reason, "status 403") {
		t.Errorf("a look-up reached the admin handler: %+v", l)
	}
	for _, what := range []string{`"urls": ["/a/1"]`, `"tags": ["tag-1"]`, `"all": true`} {
		for _, soft := range []bool{false, true} {
			g.get("/a/1")
			g.get("/a/2")
			if l := look("/a/1"); l.Layer != "memory" || l.FreshUntil.Sub(l.Stored) != time.Hour {
				t.Errorf("after a request: %+v", l)
			}
			call[any](g, "POST", "invalidate.json", fmt.Sprintf(`{%s, "soft": %v}`, what, soft))
			if l := look("/a/1"); l.Cached != soft || l.FreshUntil.After(time.Now()) {
				t.Errorf("after %s, soft %v: %+v", what, soft, l)
			}
			if kept := g.get("/a/2") == Hit; kept == strings.Contains(what, "all") {
				t.Errorf("after %s, another page was kept: %v", what, kept)
			}
		}
	}
}

func TestSiteSaysHowClientsAsk(t *testing.T) {
	g := newRig(t, core.Options{}, core.Policy{TTL: time.Hour})
	g.get("http://www.example/a/1", "X-Tenant: t", "Accept-Language: de")
	h := g.handler(admin.Options{Authorize: allow, Site: core.Site{Base: "http://www.example/", Header: http.Header{"X-Tenant": {"t"}}}})
	for language, want := range map[string]string{"de": `"cached":true`, "fr": `"cached":false`} {
		w := serve(h, request("POST /lookup.json", fmt.Sprintf(`{"url": "/a/1", "headers": {"accept-language": %q}}`, language)))
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: %s; want %s", language, w.Body, want)
		}
	}
}

func TestNoBodyCredentialOrScopeIsShown(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.mount("mine", core.Policy{TTL: time.Hour, Scope: func(r *http.Request) string { return r.Header.Get("Cookie") }})
		d.get("/mine/1", "Cookie: hush-scope")
		d.get("/a/1", "Authorization: Bearer hush-header")
		d.get("/a/2?author=ann&reset_token=hush-query&key=hush;hush&X-Amz-Signature=hush&sig=hush")
		d.get("/a/3?access_token=hush-query")
		time.Sleep(2 * time.Second)
		var shown string
		for _, r := range []*http.Request{
			request("GET /state.json", ""), request("GET /hot.json", ""),
			request("POST /lookup.json", `{"url": "/a/1"}`), request("POST /lookup.json", `{"url": "/mine/1"}`),
		} {
			shown += serve(d.admin, r).Body.String()
		}
		if strings.Contains(shown, "hush") || strings.Contains(shown, body) || !strings.Contains(shown, "author=ann") {
			t.Error(shown)
		}
	})
}

func TestFiguresArePerSecondAndHistoryIsBounded(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.get("/a/1")
		time.Sleep(10 * time.Minute)
		d.send(40, only("/a/1"))
		d.send(10, fresh("/b/"))
		time.Sleep(20 * time.Second)
		s := call[state](d.rig, "GET", "state.json", "")
		if n := s.Now; n.Reads < 49 || n.Reads > 51 || n.Origin < 9 || n.Origin > 11 || n.HitRate < .79 || n.HitRate > .81 || len(s.History) != 300 {
			t.Errorf("%+v with %d points; want 50 reads, 10 calls, a hit rate of 0.8 and 300", n, len(s.History))
		}
	})
}

func TestForecastShowsAWaveAndCostlyFiguresAreKept(t *testing.T) {
	runDrill(t, core.Options{}, core.Policy{TTL: 10*time.Minute + 30*time.Second, Jitter: -1, Public: true}, func(d *drill) {
		type wave struct{ Minute, Entries int }
		figures := func() (*wave, int) {
			return call[struct{ Wave *wave }](d.rig, "GET", "forecast.json", "").Wave, len(call[struct{ URLs []any }](d.rig, "GET", "hot.json", "").URLs)
		}
		figures()
		d.get(d.warm("/a/", 7000)())
		if w, hot := figures(); w != nil || hot != 0 {
			t.Errorf("a poll made the figures anew: %v, %d", w, hot)
		}
		time.Sleep(5 * time.Minute)
		if w, hot := figures(); w == nil || *w != (wave{5, 7000}) || hot != 1 {
			t.Errorf("the wave is %+v and %d URLs are hot; want 7000 in minute 5, and 1", w, hot)
		}
	})
}

func manyURLs(n int) string {
	var urls []string
	for i := range n {
		urls = append(urls, fmt.Sprintf(`"/a/%d"`, i))
	}
	return `"urls": [` + strings.Join(urls, ",") + `]`
}

func TestWarmOutlivesItsRequest(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		order := `{"rate": 10, ` + manyURLs(100) + `}`
		call[any](d.rig, "POST", "warm.json", order)
		time.Sleep(5 * time.Second)
		if w := d.state().Warm; !w.Running || w.Report.Warmed < 30 || w.Report.Warmed > 50 {
			t.Errorf("halfway: %+v", w)
		}
		if w := serve(d.admin, request("POST /warm.json", order)); w.Code != http.StatusConflict {
			t.Errorf("a second warm-up at once = %d", w.Code)
		}
		if w := call[jobStatus](d.rig, "DELETE", "warm.json", ""); w.Running || !strings.Contains(w.Error, "stopped") {
			t.Errorf("after stopping it: %+v", w)
		}
		call[any](d.rig, "POST", "warm.json", order)
		time.Sleep(time.Minute)
		if w := d.state().Warm; w.Running || w.Error != "" || d.get("/a/99") != Hit {
			t.Errorf("at the end: %+v", w)
		}
	})
}

func TestRampOpensTheOrigin(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.send(20, d.warm("/a/", 10))
		call[any](d.rig, "POST", "ramp.json", `{"steps": [0.1, 0.5, 1], "holdSeconds": 4}`)
		var shares []float64
		for range 20 {
			time.Sleep(time.Second)
			shares = append(shares, d.state().Fleet.Share)
		}
		if r := d.state().Ramp; r.Running || r.Error != "" || !slices.Equal(slices.Compact(shares), []float64{0.1, 0.5, 1}) {
			t.Errorf("%+v, through %v", r, shares)
		}
	})
}

func TestTheSwitchOverrulesARamp(t *testing.T) {
	for _, share := range []float64{0, 0.5, 1} { // the ramp itself is at 0.5
		t.Run(fmt.Sprint(share), func(t *testing.T) {
			runDrill(t, core.Options{}, hourly, func(d *drill) {
				d.send(20, d.warm("/a/", 10))
				call[any](d.rig, "POST", "ramp.json", `{"steps": [0.1, 0.5, 0.9]}`)
				time.Sleep(15 * time.Second)
				call[any](d.rig, "POST", "share.json", fmt.Sprintf(`{"share": %v}`, share))
				time.Sleep(time.Minute)
				if s := d.state(); s.Fleet.Share != share || s.Ramp.Running {
					t.Errorf("the share is %v, and the ramp %+v", s.Fleet.Share, s.Ramp)
				}
			})
		})
	}
}

func TestTheSwitchSaysWhenItIsOnlyLocal(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		proxy := redistest.Start(t).Proxy()
		g := newRig(t, core.Options{Redis: proxy.Client()}, hourly)
		proxy.Cut()
		w := serve(g.admin, request("POST /share.json", `{"share": 0}`))
		if w.Code != 503 || !strings.Contains(w.Body.String(), "this instance only") || g.state().Fleet.Share != 0 {
			t.Errorf("got %d %s, and a share of %v", w.Code, w.Body, g.state().Fleet.Share)
		}
	})
}

// The bubble would also fail the test if a goroutine were left.
func TestCloseEndsTheSamplerAndTheJobs(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		call[any](d.rig, "POST", "warm.json", `{"rate": 1, `+manyURLs(100)+`}`)
		call[any](d.rig, "POST", "ramp.json", `{}`)
		synctest.Wait()
		d.cache.Close()
		if s := d.state(); s.Status != "closed" || s.Warm.Running || s.Ramp.Running {
			t.Errorf("%s, with %+v and %+v", s.Status, s.Warm, s.Ramp)
		}
		if w := serve(d.admin, request("POST /ramp.json", `{}`)); w.Code != 503 {
			t.Errorf("a ramp after Close = %d", w.Code)
		}
	})
}
