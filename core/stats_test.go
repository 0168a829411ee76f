package core_test

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// joinOps starts an instance whose route /p/{id} has special answers for some ids.
func joinOps(t *testing.T, o core.Options, p core.Policy) *instance {
	t.Helper()
	s := newShop(t)
	s.Options, s.pattern, s.policy, s.padding = o, "/p/{id}", p, "page"
	s.afterRead = func(w http.ResponseWriter, r *http.Request) {
		switch r.PathValue("id") {
		case "slow":
			time.Sleep(2 * time.Second)
		case "gone":
			w.WriteHeader(http.StatusNotFound)
		case "broken":
			w.WriteHeader(http.StatusInternalServerError)
		case "private":
			w.Header().Set("Cache-Control", "private")
		case "varies":
			w.Header().Set("Vary", "Accept-Language")
		}
	}
	return s.joinThrough(o.Redis)
}

func TestStatsCountEachRequestOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a := joinOps(t, core.Options{Origin: core.Origin{
			MaxConcurrent: 1, MaxWait: time.Second, ClientBudget: 1, Client: func(r *http.Request) string { return r.Header.Get("User-Agent") },
		}}, core.Policy{
			TTL: time.Minute, Jitter: -1, Refresh: core.Logical,
			Exists: func(r *http.Request) bool { return r.PathValue("id") != "never" },
		})
		for _, id := range []string{"1", "1", "1", "gone", "gone", "broken", "never", "private"} {
			a.get("/p/" + id)
		}
		a.get("/p/1", "Cookie: a=b")
		a.get("/p/2", "User-Agent: greedy")
		a.get("/p/3", "User-Agent: greedy")

		var clients sync.WaitGroup
		for _, id := range []string{"slow", "slow", "slow", "4"} {
			clients.Go(func() { a.get("/p/" + id) })
			synctest.Wait()
		}
		if s := a.Stats(); s.Gate.InFlight != 1 || s.Gate.Queued != 1 || s.Routes[0].Origin.InFlight != 1 {
			t.Errorf("during a slow call: %+v, and %d in flight", s.Gate, s.Routes[0].Origin.InFlight)
		}
		clients.Wait()
		time.Sleep(time.Minute)
		a.get("/p/1")
		synctest.Wait()

		s := a.Stats()
		r, o := s.Routes[0], s.Routes[0].Origin
		for name, c := range map[string]struct{ got, want uint64 }{
			"Memory": {r.Memory, 2}, "Redis": {r.Redis, 0}, "Joined": {r.Joined, 2}, "Stale": {r.Stale, 1}, "NotFound": {r.NotFound, 1},
			"Miss": {r.Miss, 5}, "Filtered": {r.Filtered, 1}, "Limited": {r.Limited, 1}, "Shed": {r.Shed, 1},
			"Origin.Calls": {o.Calls, uint64(a.shop.Calls.Load())}, "Origin.Errors": {o.Errors, 1}, "Origin.NotFound": {o.NotFound, 1},
			"Origin.Background": {o.Background, 1}, "Origin.InFlight": {uint64(o.InFlight), 0},
			"Fleet.Hits": {s.Fleet.Hits, 6}, "Fleet.Lookups": {s.Fleet.Lookups, 12},
			"calls of 1 to 2.5 s": {o.Latency.Counts[slices.Index(o.Latency.Bounds, 2500*time.Millisecond)], 1},
			"reads of 1 to 2.5 s": {r.Latency.Counts[slices.Index(r.Latency.Bounds, 2500*time.Millisecond)], 3},
		} {
			if c.got != c.want {
				t.Errorf("%s = %d; want %d", name, c.got, c.want)
			}
		}
		if len(s.Routes) != 1 || r.Name != "/p/{id}" || !maps.Equal(r.Bypassed, map[string]uint64{"credentials": 1, "private": 1}) {
			t.Errorf("%d routes; %q bypassed %v", len(s.Routes), r.Name, r.Bypassed)
		}
	})
}

func TestStatsSampleTheLatencyOfHits(t *testing.T) {
	a := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour})
	const requests = 12_800 // for 200 samples, give or take 14
	for range requests {
		a.get("/p/1")
	}
	var timed uint64
	for _, n := range a.Stats().Routes[0].Latency.Counts {
		timed += n
	}
	if timed < requests/2 || timed > requests*3/2 {
		t.Errorf("the histogram stands for %d of %d requests", timed, requests)
	}
}

func TestStatsFollowRedisAndTheFleet(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server, p := redistest.Start(t), core.Policy{TTL: time.Hour, Public: true}
		proxy := server.Proxy()
		a, b := joinOps(t, core.Options{Redis: server.Client(), MaxRedis: -1}, p), joinOps(t, core.Options{Redis: proxy.Client()}, p)
		if budget := a.Stats().Fleet.RedisLimit; budget != 0 {
			t.Errorf("with no limit, the budget is %d", budget)
		}
		a.warm(shopPages(2), core.WarmOptions{})
		b.expect("/p/1", RedisHit)
		b.shop.Equal("hits in Redis", b.Stats().Routes[0].Redis, 1)
		a.invalidate(fleetByURL, "/p/1")
		b.shop.soon("the figures show the fleet and the invalidation's lag", func() bool {
			s := b.Stats()
			return s.Redis.Healthy && s.Fleet.Instances == 2 && s.Fleet.Hits > 0 && s.Fleet.RedisBytes > 0 && slices.Max(s.Redis.InvalidationLag.Counts) > 0
		})

		proxy.Cut()
		_ = b.Invalidate(t.Context(), "/p/1") // it is meant to fail
		b.shop.within(redisCost, "the figures show the outage", func() bool {
			r := b.Stats().Redis
			return r.Configured && !r.Healthy && r.Errors > 0 && r.Undelivered > 0
		})
	})
}

func TestHotRanksURLsAcrossInvalidations(t *testing.T) {
	a := joinOps(t, core.Options{}, core.Policy{TTL: time.Hour})
	for id, n := range map[string]int{"1": 3, "2": 20, "3?q=a": 10, "gone": 50} {
		for range n {
			a.get("/p/" + id)
		}
	}
	if err := a.Invalidate(t.Context(), "/p/2"); err != nil {
		t.Fatal(err)
	}
	a.get("/p/2")
	if hot := a.Hot(2); len(hot) != 2 || hot[0].URL != shopSite.Base+"/p/2" || hot[1] != (core.HotURL{URL: shopSite.Base + "/p/3?q=a", Requests: 10}) {
		t.Errorf("Hot(2) = %v", hot)
	}
	if hot := append(a.Hot(0), a.Hot(-1)...); len(hot) != 0 {
		t.Errorf("Hot of none = %v", hot)
	}
}
