//go:build !race

// These tests are large, and the race detector makes them ten times as slow.

package core_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/heap"
)

// The clock stands still here, so whatever waits for a timer is still on the heap.
func TestMissesThatHaveEndedAreNotHeldInMemory(t *testing.T) {
	Run(t, func(a *App) {
		const misses = 5000
		a.Options.MaxMemory = -1
		a.Route("/p/{id}", everyones, Text("page"))
		a.Fetch("/p/first")
		before := heap.Live()
		for i := range misses {
			a.Fetch(fmt.Sprint("/p/", i)).Is(200, "page")
			synctest.Wait()
		}
		if each := (heap.Live() - before) / misses; each > 100 {
			t.Errorf("each miss leaves %d bytes", each)
		}
	})
}

func TestHeapStaysNearMaxMemory(t *testing.T) {
	scale := size(1, 4)
	limit := int64(scale) * 8 << 20
	for _, c := range []struct{ size, headers, requests int }{
		{100, 0, 25_000}, {100, 12, 12_500}, {1025, 0, 12_500}, {33 << 10, 0, 750}, {1 << 20, 0, 25},
	} {
		// It stays open to the end. A closed one is freed a little later, which would count for the next case.
		cache, page := quietCache(t, core.Options{MaxMemory: limit}), bare(c.size)
		t.Run(fmt.Sprintf("%d bytes, %d headers", c.size, c.headers), func(t *testing.T) {
			h := routerOf("nethttp", cache, publicHour, func(w http.ResponseWriter, r *http.Request) {
				for i := range c.headers {
					w.Header().Set("X-Field-"+strconv.Itoa(i), r.PathValue("id")+", and some more text")
				}
				page(w, r)
			})
			w, before := newDiscard(), heap.Live()
			for i := range scale * c.requests {
				w.get(h, httptest.NewRequest(http.MethodGet, "/products/"+strconv.Itoa(i), nil))
			}
			evictions, held := cache.Stats().Memory.Evictions, float64(heap.Live()-before)/float64(limit)
			t.Logf("the heap holds %.2f of MaxMemory", held)
			if evictions == 0 || held < 0.5 || held > 1.25 {
				t.Errorf("after %d evictions the heap holds %.2f of MaxMemory, want a full cache within 1.25", evictions, held)
			}
		})
	}
}

func TestMassStalenessRefreshesFromASmallPool(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		keys := size(20_000, 100_000)
		var inside atomic.Int64
		cache, page := quietCache(t, core.Options{Origin: core.Origin{MaxConcurrent: -1}}), bare(10) // only the pool limits
		h := routerOf("nethttp", cache, core.Policy{TTL: time.Minute, Public: true, Refresh: core.Logical, MaxStale: time.Hour},
			func(w http.ResponseWriter, r *http.Request) {
				if core.IsBackground(r) {
					if inside.Add(1) > 8 {
						t.Error("more than 8 refreshes at once")
					}
					time.Sleep(time.Second)
					inside.Add(-1)
				}
				page(w, r)
			})
		cache.Attach(h)
		w, request := newDiscard(), productRequests(keys)
		for i := range keys {
			w.get(h, request(i))
		}
		time.Sleep(time.Minute)

		before := runtime.NumGoroutine()
		for i := range keys {
			w.get(h, request(i))
			w.want(t, "seawall; hit; detail=stale")
		}
		synctest.Wait()
		if grown := runtime.NumGoroutine() - before; grown > 16 {
			t.Errorf("%d more goroutines for %d stale keys", grown, keys)
		}
		time.Sleep(10*time.Second + time.Millisecond)
		if done := cache.Stats().Routes[0].Origin.Background; done != 80 {
			t.Errorf("%d refreshes of a second each in ten seconds, want 80", done)
		}
	})
}
