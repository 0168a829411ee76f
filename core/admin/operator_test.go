package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// box returns the JSON for the text of a box, as the page sends it.
func box(name, text string) string {
	body, _ := json.Marshal(map[string][]string{name: strings.Split(text, "\n")})
	return string(body)
}

func TestWarmReportsBadLinesByNumberAndWarmsTheRest(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		call[any](d.rig, "POST", "warm.json", box("urls", "/a/1\n\nproducts?reset_token=hush\n /a/2 \r\n/a/3 /a/4\n\n/a/x\n/a/*\n/a/5,/a/6"))
		time.Sleep(time.Second)
		r := d.state().Warm.Report
		var lines []int
		for _, p := range r.Problems {
			lines = append(lines, p.Line)
		}
		d.Equal("URLs, warmed, not found and malformed", []int{r.URLs, r.Warmed, r.NotFound, r.Malformed}, "[7 2 1 4]")
		d.Equal("the lines with problems", lines, "[3 5 7 8 9]")
		d.Equal("a secret is shown", strings.Contains(fmt.Sprint(r), "hush"), false)
		d.WantCalls(3)

		call[any](d.rig, "POST", "warm.json", box("urls", strings.Repeat("bad\n", 1000)+"/a/1"))
		if r := d.state().Warm.Report; r.Malformed != 1000 || len(r.Problems) != 100 {
			t.Errorf("%d are malformed, and %d are listed", r.Malformed, len(r.Problems))
		}
	})
}

func TestWarmSaysWhatWasEvicted(t *testing.T) {
	runDrill(t, core.Options{MaxMemory: 200 << 10}, hourly, func(d *drill) {
		call[any](d.rig, "POST", "warm.json", "{"+manyURLs(1500)+"}")
		time.Sleep(time.Minute)
		r, kept := d.state().Warm.Report, d.cache.Stats().Memory.Entries
		if off := r.Warmed - r.Evicted - kept; r.Warmed != 1500 || kept > 1000 || max(off, -off) > 10 {
			t.Errorf("%d are kept, and the report is %+v", kept, r)
		}
	})
}

func TestInvalidateSaysWhatItTookOrRefuses(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	g.get("/a/1")
	for text, want := range map[string]string{
		"/a/*": "no wildcards", "/a/{id}": "no wildcards", "/a/2 /a/3": "one URL", "/a/2\t/a/3": "one URL",
		"/a/2,/a/3": "one URL", "/a/2?q=1;https://shop.example/a/3": "one URL", "tag-1": "want a path",
	} {
		w := serve(g.admin, request("POST /invalidate.json", box("urls", "/a/1\n\n"+text)))
		if got := w.Body.String(); w.Code != 400 || !strings.Contains(got, "line 3") || !strings.Contains(got, want) || strings.Contains(got, "InvalidateTags") {
			t.Errorf("%s = %d %s; want a refusal with %q", text, w.Code, got, want)
		}
	}
	g.untouched()

	for body, want := range map[string]string{
		box("urls", "\n/a/2"):                   "{2 path /a/2 }",
		box("urls", "https://shop.example/a/2"): "{1 path /a/2 }",
		box("urls", "/a/2?to=/b,/c&key=hush"):   "{1 query /a/2?to=/b,/c&key=REDACTED }",
		box("tags", "product:7"):                "{1 tag product:7 }",
		box("tags", "/a/1"):                     "{1 tag /a/1 it looks like a URL",
		box("tags", "product:*"):                "{1 tag product:* a tag has no wildcards",
		box("tags", "product:7, product:8\n"):   "{1 tag product:7, product:8 the whole line is one tag",
	} {
		took := call[struct {
			Took []struct {
				Line            int
				As, Text, Doubt string
			}
		}](g, "POST", "invalidate.json", body).Took
		if got := fmt.Sprint(took); len(took) != 1 || !strings.Contains(got, want) {
			t.Errorf("%s took %s; want %s", body, got, want)
		}
	}
}

func TestMessagesNameWhatTheOperatorHas(t *testing.T) {
	runDrill(t, core.Options{}, core.Policy{TTL: time.Hour}, func(d *drill) {
		d.get("/a/1", "X-Tenant: t")
		call[any](d.rig, "POST", "warm.json", box("urls", "/a/2"))
		call[any](d.rig, "POST", "share.json", `{"share": 0}`)
		time.Sleep(2 * time.Second)
		shown := serve(d.admin, request("GET /state.json", "")).Body.String() +
			serve(d.admin, request("POST /lookup.json", `{"url": "/a/1", "headers": {"cookie": "a=b"}}`)).Body.String()
		d.wantText(shown, "X-Tenant")
		d.wantText(shown, "request headers")
		for _, name := range []string{"Site.", "SetShare", "with Ramp", "seawall:"} {
			if strings.Contains(shown, name) {
				t.Errorf("%s is in %s", name, shown)
			}
		}
	})
}

func TestTheOperatorsProxyStandsForTheClients(t *testing.T) {
	g := newRig(t, core.Options{}, hourly)
	proxied := []string{"X-Forwarded-Proto: https", "X-Forwarded-Host: www.example", "X-Forwarded-For: 198.51.100.7"}
	g.get("/a/1", append(proxied, From("10.0.0.1"))...)
	own := g.handler(admin.Options{Authorize: allow, Site: core.Site{Base: "http://shop.example"}})
	for _, c := range []struct {
		page   http.Handler
		url    string
		cached bool
	}{
		{g.admin, "/a/1", true}, {g.admin, "https://www.example/a/1", true}, {g.admin, "http://shop.example/a/1", true},
		{g.admin, "https://www.example.org/a/1", false}, {own, "/a/1", false},
	} {
		w := serve(c.page, request("POST /lookup.json", fmt.Sprintf(`{"url": %q}`, c.url), proxied...))
		if !strings.Contains(w.Body.String(), fmt.Sprint(`"cached":`, c.cached)) {
			t.Errorf("%s: %s", c.url, w.Body)
		}
	}
}

func TestAnotherInstancesRampIsShownAndCanBeStopped(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		a, b := newRig(t, core.Options{Redis: server.Client()}, hourly), newRig(t, core.Options{Redis: server.Client()}, hourly)
		call[any](a, "POST", "ramp.json", `{}`)
		time.Sleep(time.Second)
		if r := b.state().Fleet.Ramp; r == nil || r.Step != 1 || r.Self {
			t.Errorf("the other instance shows %+v", r)
		}
		b.Equal("a second ramp", serve(b.admin, request("POST /ramp.json", `{}`)).Code, http.StatusConflict)
		call[any](b, "DELETE", "ramp.json", "")
		time.Sleep(time.Second)
		if s := b.state(); a.state().Ramp.Running || s.Fleet.Ramp != nil || s.Fleet.Share != 0.01 {
			t.Errorf("after it was stopped: %+v", s.Fleet)
		}
	})
}

func TestReopeningIsNoLackOfCapacity(t *testing.T) {
	for name, closed := range map[string]time.Duration{"between two samples": 700 * time.Millisecond, "for a while": 5700 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			runDrill(t, core.Options{}, core.Policy{TTL: time.Hour, Public: true}, func(d *drill) {
				d.send(200, fresh("/a/"))
				time.Sleep(2100 * time.Millisecond)
				d.Check(d.cache.SetShare(t.Context(), 0))
				time.Sleep(closed)
				d.Check(d.cache.SetShare(t.Context(), 1))
				time.Sleep(time.Second)
				d.expect(12)
			})
		})
	}
}
