package core_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/heap"
)

func (s *shop) withBudget(n int) *shop {
	s.Options.Origin = core.Origin{Client: shopByHeader, ClientBudget: n}
	return s
}

// spend has a client ask for n cold pages, and returns how many it got.
func (in *instance) spend(client string, n int) (got int) {
	for range n {
		if in.get(shopCold(), "X-Client: "+client).Status == http.StatusOK {
			got++
		}
	}
	return got
}

func TestBudgetRefusesAClientsMissesUntilRetryAfter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withBudget(5)
		in := s.join()
		in.expect("/p/1", Stored, "X-Client: ann")
		for range 100 {
			in.expect("/p/1", Hit, "X-Client: ann") // hits are free
		}
		time.Sleep(20 * time.Second)
		if n := in.spend("ann", 10); n != 4 {
			t.Errorf("ann got %d more, want 4", n)
		}
		got := in.expect("/p/2", "detail=budget", "X-Client: ann")
		wait, _ := strconv.Atoi(got.Header.Get("Retry-After"))
		if got.Status != http.StatusTooManyRequests || wait < 40 || wait > 41 {
			t.Errorf("got %v with Retry-After %d, want 429 and about 40", got, wait)
		}
		in.expect("/p/1", Hit, "X-Client: ann")
		in.expect("/p/2", Stored, "X-Client: bob")
		if n := in.Stats().Routes[0].Limited; n != 7 {
			t.Errorf("Limited = %d, want 7", n)
		}
		time.Sleep(time.Duration(wait) * time.Second)
		if n := in.spend("ann", 10); n != 5 {
			t.Errorf("after Retry-After ann got %d, want 5", n)
		}
	})
}

func TestBudgetCoversReadsThatAvoidTheCacheButNotWrites(t *testing.T) {
	s := newShop(t).withBudget(1)
	s.policy.Public = false
	in := s.join()
	in.spend("ann", 1)
	for _, header := range []string{"Cookie: sid=a", "Range: bytes=0-1", "If-Match: *"} {
		in.expect("/p/1", "detail=budget", header, "X-Client: ann")
	}
	if in.do(s.Request(http.MethodPost, "/p/1", "X-Client: ann")).Status != http.StatusOK {
		t.Error("a write was refused")
	}
}

func TestBudgetKnowsOnlyTheClientsThatTheAppNames(t *testing.T) {
	if _, err := core.New(core.Options{Origin: core.Origin{ClientBudget: 1}}); err == nil || !strings.Contains(err.Error(), "Origin.Client") {
		t.Errorf("a budget without Client: %v", err)
	}
	in := newShop(t).withBudget(1).join()
	in.spend("ann", 1)
	in.expect("/p/1", "detail=budget", "X-Client: ann", "X-Forwarded-For: 198.51.100.1", "X-Real-IP: 198.51.100.1")
	if n := in.spend("", 5); n != 5 {
		t.Errorf("a client with no name got %d of 5", n)
	}
}

func TestBudgetPrefersABackupTo429(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withBudget(1)
		s.policy.TTL, s.policy.StaleIfError = time.Second, time.Hour
		in := s.join()
		in.expect("/p/1", Stored, "X-Client: ann")
		time.Sleep(2 * time.Second)
		in.expect("/p/1", "hit; detail=backup", "X-Client: ann")
	})
}

func TestBudgetChargesNobodyForWaitingOrForBackgroundWork(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withBudget(1)
		s.Options.Origin.Client = func(*http.Request) string { return "everyone" }
		s.slow(time.Millisecond)
		in := s.join()
		in.warm(shopPages(5), core.WarmOptions{})
		Spread(20, 20, func(int) {
			if got := in.get("/p/cold"); got.Status != http.StatusOK {
				t.Errorf("got %v", got)
			}
		})
	})
}

func TestBudgetIsOneForTheFleet(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		got := 0
		for _, in := range s.withBudget(10).joinMany(4) {
			got += in.spend("ann", 4)
		}
		if keys := fmt.Sprint(s.Redis.Do("KEYS", "*")); strings.Contains(keys, ":ann") {
			t.Errorf("a client's name is in Redis: %s", keys)
		}
		if got != 10 {
			t.Fatalf("ann got %d pages from 4 instances, want 10", got)
		}
	})
}

func TestBudgetHoldsWhileRedisIsAway(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis().withBudget(5)
		in := s.join()
		s.Redis.Kill()
		if n := in.spend("ann", 20); n != 5 {
			t.Errorf("ann got %d, want 5", n)
		}
	})
}

// BenchmarkBudgetMemory shows that a million clients take no more memory than a few.
func BenchmarkBudgetMemory(b *testing.B) {
	for b.Loop() {
		s := newShop(b).withBudget(1)
		s.Options.MaxMemory = -1
		in, before := s.join(), heap.Live()
		for i := range 1_000_000 {
			in.spend(strconv.Itoa(i), 1)
		}
		grown := float64(heap.Live() - before)
		b.ReportMetric(grown/1e6, "MB")
		if grown > 16e6 {
			b.Errorf("the heap grew by %.0f bytes", grown)
		}
	}
}
