package core_test

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/bloom"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestExistsIsAskedOnlyOnAMissAndItsRefusalIsNotStored(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		var asked atomic.Int64
		var open atomic.Bool
		s.policy.Exists = func(*http.Request) bool { asked.Add(1); return open.Load() }
		in := s.join()
		for _, header := range []string{"", "Cookie: sid=a", "Range: bytes=0-1", "If-Match: *"} {
			got := in.get("/p/1", header)
			if got.Status != http.StatusNotFound || !got.Came("detail=filtered") || got.Header.Get("Cache-Control") != "no-store" {
				t.Errorf("with %v: %v", header, got)
			}
		}
		if stats := in.Stats(); s.Calls.Load() != 0 || stats.Memory.Entries != 0 || stats.Routes[0].Filtered != 4 {
			t.Errorf("%d origin calls; %+v", s.Calls.Load(), stats)
		}
		if s.Redis != nil && s.Redis.Do("EVAL", "return #redis.call('KEYS', '*:[elt]:*')", 0) != int64(0) {
			t.Error("a refusal left a key in Redis")
		}

		open.Store(true)
		in.expect("/p/1", Stored)
		before := asked.Load()
		in.expect("/p/1", Hit)
		if asked.Load() != before {
			t.Error("Exists was asked on a hit")
		}
	})
}

// filtered returns an instance behind a filter that n products fill to its capacity.
func (s *shop) filtered(n int) *instance {
	var filter *bloom.Filter
	s.policy.Exists = func(r *http.Request) bool { return filter.Exists(r, r.PathValue("id")) }
	in := s.join()
	filter, err := bloom.New(in.Cache, bloom.Options{Capacity: n, ErrorRate: 0.0001, Load: func(context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for i := range n {
				if !yield(strconv.Itoa(i), nil) {
					return
				}
			}
		}
	}})
	if err != nil || filter.Wait(s.Context()) != nil {
		s.Fatal("the filter is not loaded: ", err)
	}
	return in
}

// scan asks for n missing ids, with a real page after every tenth. It returns
// how many of those pages were not hits.
func (in *instance) scan(n, clients int) (misses int64) {
	const pages = 200
	for i := range pages {
		in.get(shopPage(i))
	}
	var missed atomic.Int64
	Spread(n, clients, func(i int) {
		in.get(fmt.Sprint("/p/missing-", i))
		if i%10 == 0 && !in.get(shopPage(i/10%pages)).hit() {
			missed.Add(1)
		}
	})
	return missed.Load()
}

func TestScanStopsAtTheFilter(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		n := size(3000, 1_000_000)
		in := s.filtered(n)
		defer in.Close()
		misses := in.scan(n, 32)
		calls := in.Stats().Routes[0].Origin.NotFound
		t.Logf("%d missing ids: %d origin calls, %d misses of real pages, %d Redis errors", n, calls, misses, in.Stats().Redis.Errors)
		if misses > 0 {
			t.Errorf("%d real pages were not hits", misses)
		}
		if limit := uint64(size(5, 200)); calls > limit {
			t.Fatalf("%d origin calls, want at most %d", calls, limit)
		}
	})
}

func TestScanThatHangsUpIsStillRefused(t *testing.T) {
	bubble(t, func(t *testing.T) {
		in := newShop(t).withRedis().filtered(10)
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		for i := range 100 {
			in.do(in.app.Request(http.MethodGet, fmt.Sprint("/p/missing-", i)).WithContext(gone))
		}
		// The filter lets its first refusal through, to check itself.
		if refused := in.Stats().Routes[0].Filtered; refused < 98 {
			t.Errorf("%d of 100 were refused", refused)
		}
	})
}

func TestScanWithoutAFilterIsBounded(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		const memory, slots = 1 << 20, 4
		n := size(1500, 1_000_000)
		s.Options.MaxMemory, s.Options.MaxRedis = memory, 4*memory
		s.Options.Origin = core.Origin{MaxConcurrent: slots, MaxWait: time.Minute}
		s.padding = strings.Repeat("x", 1000)
		s.hook(func(http.ResponseWriter, *http.Request) bool { time.Sleep(time.Microsecond); return false })
		in := s.join()
		if misses := in.scan(n, 16); misses > 0 {
			t.Errorf("the scan pushed out real pages %d times", misses)
		}
		if peak := s.peak.Load(); peak > slots {
			t.Errorf("%d origin calls at once", peak)
		}
		s.soon(`"not found" is within its share of memory`, func() bool { return in.Stats().Memory.NotFoundBytes <= memory/10 })
		t.Logf("%d missing ids: %d origin calls at once, memory %+v", n, s.peak.Load(), in.Stats().Memory)
		if s.Redis == nil {
			return
		}
		const count = "local n = 0 for _, k in ipairs(redis.call('KEYS', '*:e:*')) do n = n + redis.call('STRLEN', k) end return n"
		s.within(2*time.Second, `"not found" is within its share of Redis`, func() bool {
			return s.Redis.Do("EVAL", count, 0).(int64) <= 4*memory/10+200*1500 // and the real pages
		})
		t.Logf("Redis: %d bytes of entries, %s at its peak", s.Redis.Do("EVAL", count, 0), s.Redis.Info("used_memory_peak_human"))
	})
}

func TestScanThatRepeatsItselfIsAnsweredFromTheCacheForAShortTime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		in := newShop(t).join()
		in.expect("/p/missing", Stored)
		time.Sleep(time.Minute)
		in.expect("/p/missing", Hit)
		time.Sleep(time.Minute)
		in.expect("/p/missing", Stored)
	})
}
