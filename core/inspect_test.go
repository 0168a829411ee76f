package core_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/ask"
	"github.com/seawall/seawall/core/internal/redistest"
)

func opsInspect(t *testing.T, a *instance, path string, header http.Header) core.Inspection {
	t.Helper()
	calls := a.shop.Calls.Load()
	in, err := a.Inspect(t.Context(), shopSite.Base+path, header)
	if err != nil || a.shop.Calls.Load() != calls {
		t.Fatalf("Inspect(%s): %v, after %d calls of the handler", path, err, a.shop.Calls.Load()-calls)
	}
	return in
}

func TestInspectSaysUntilWhen(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a := joinOps(t, core.Options{}, core.Policy{TTL: time.Minute, Jitter: -1, Refresh: core.Logical, StaleIfError: time.Hour, Public: true})
		start := time.Now()
		a.get("/p/1")
		for range 2 { // fresh, then stale, which must not cause a refresh
			in := opsInspect(t, a, "/p/1", nil)
			if in.Route != "/p/{id}" || in.Layer != "memory" || in.Status != 200 || in.Size != len("0 page") || in.Pinned ||
				!in.Stored.Equal(start) || in.FreshUntil.Sub(start) != time.Minute || in.StaleUntil.Sub(start) != 61*time.Minute {
				t.Errorf("%+v", in)
			}
			time.Sleep(90 * time.Second)
		}
		if r := a.Stats().Routes[0]; r.Memory+r.Stale != 0 || r.Origin.Calls != 1 {
			t.Errorf("inspections were counted, or refreshed the entry: %+v", r)
		}

		if err := a.Pin(t.Context(), "/p/2", core.PinOptions{Site: core.Site{Base: shopSite.Base}}); err != nil {
			t.Fatal(err)
		}
		if in := opsInspect(t, a, "/p/2", nil); !in.Pinned {
			t.Errorf("a pinned URL: %+v", in)
		}
	})
}

func TestInspectSaysWhyNot(t *testing.T) {
	a := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour, Public: true})
	a.get("/p/private")
	keyed := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour})
	keyed.get("/p/1", "X-Tenant: a")
	scoped := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour, Scope: func(r *http.Request) string { return r.Header.Get("Cookie") }})
	for _, c := range []struct {
		app        *instance
		path, want string
	}{
		{a, "/p/1", "not asked for yet"},
		{a, "/p/private", "Cache-Control: private"},
		{a, "/elsewhere", "status 404 before it reached a cached route"},
		{keyed, "/p/1", "X-Tenant"},
		{scoped, "/p/1", "Policy.Scope"},
	} {
		if in := opsInspect(t, c.app, c.path, nil); in.Layer != "" || !strings.Contains(in.Reason, c.want) {
			t.Errorf("%s: %+v; want a reason with %q", c.path, in, c.want)
		}
	}
	if in := opsInspect(t, keyed, "/p/1", http.Header{"X-Tenant": {"a"}}); in.Layer != "memory" || !slices.Contains(in.Headers, "X-Tenant") {
		t.Errorf("with the header: %+v", in)
	}
}

func TestInspectFollowsVary(t *testing.T) {
	a := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour, Public: true})
	a.get("/p/varies", "Accept-Language: de")
	for language, layer := range map[string]string{"de": "memory", "fr": ""} {
		in := opsInspect(t, a, "/p/varies", http.Header{"Accept-Language": {language}})
		if in.Layer != layer || !slices.Contains(in.Headers, "Accept-Language") {
			t.Errorf("%s: %+v", language, in)
		}
	}
}

func TestInspectLooksInRedis(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server, p := redistest.Start(t), core.Policy{TTL: time.Hour, Public: true}
		a, b := joinOps(t, core.Options{Redis: server.Client()}, p), joinOps(t, core.Options{Redis: server.Client()}, p)
		a.warm(shopPages(1), core.WarmOptions{})
		b.shop.Equal("the layer", opsInspect(t, b, "/p/0", nil).Layer, "redis")
	})
}

func TestInspectRefusesWhatItCannotSend(t *testing.T) {
	a := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour})
	if _, err := a.Inspect(t.Context(), "p/1", nil); err == nil {
		t.Error("no error for a URL that is no path")
	}
	if _, err := a.Inspect(t.Context(), "/p/1", http.Header{"Cookie": {"a=b"}}); err == nil {
		t.Error("no error for a credential")
	}
}

func TestInspectGivesTheRealReason(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		s.policy = core.Policy{TTL: time.Hour, Public: true, Exists: func(r *http.Request) bool { return r.URL.Path != "/p/none" }}
		a := s.join()
		expect := func(path, want, not string) {
			t.Helper()
			if in := opsInspect(t, a, path, nil); in.Layer != "" || !strings.Contains(in.Reason, want) || strings.Contains(in.Reason, not) {
				t.Errorf("%s: %+v; want a reason with %q and without %q", path, in, want, not)
			}
		}
		expect("/p/none", "Policy.Exists", "not asked for")
		expect("/p/1", "not asked for yet", " ago")

		a.get("/p/1")
		s.Check(a.Invalidate(t.Context(), "/p/1"))
		time.Sleep(3 * time.Second)
		expect("/p/1", "its URL was invalidated 3s ago", "not asked for")
		expect("/p/2", "not asked for yet", " ago")

		a.get("/p/2?tag=sale")
		s.Equal("the tags", opsInspect(t, a, "/p/2?tag=sale", nil).Tags, "[sale]")
		s.Check(a.InvalidateTags(t.Context(), "sale"))
		expect("/p/2?tag=sale", `its tag "sale" was invalidated`, "not asked for")

		time.Sleep(time.Second)
		s.Check(a.InvalidateAll(t.Context()))
		expect("/p/1", "everything was invalidated", "its URL")
		time.Sleep(10 * time.Minute)
		expect("/p/1", "not asked for yet", " ago")

		if s.Redis == nil {
			for i := range 70_000 { // more than are remembered one by one
				s.Check(a.InvalidateTags(t.Context(), shopPage(i)))
			}
			expect("/p/1", "not asked for yet", "everything")
		}

		a.setShare(0)
		expect("/p/1", "the emergency switch is on", "%")
		a.setShare(0.25)
		expect("/p/1", "only 25% of clients", "emergency")
		if s.Redis != nil {
			s.Redis.Kill()
			time.Sleep(3 * time.Second)
			expect("/p/1", "Redis is away", " ago")
		}
	})
}

func TestInspectIsNoSpotCheckOfAFilter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.policy.Exists = func(r *http.Request) bool { return ask.Watch(r.Context(), func(int) {}) } // as core/bloom does, now and then
		if in := opsInspect(t, s.join(), "/p/1", nil); !strings.Contains(in.Reason, "Policy.Exists") {
			t.Errorf("%+v", in)
		}
	})
}
