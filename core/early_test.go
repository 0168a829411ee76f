package core_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// keepHot asks each instance for one page a hundred times a lifetime. After the
// first fill it counts the answers that were not a fresh copy at hand.
func (s *shop) keepHot(lifetimes int, instances ...*instance) (waited, stale int) {
	for _, in := range instances {
		in.get("/p/1")
	}
	for start := time.Now(); time.Since(start) < time.Duration(lifetimes)*s.policy.TTL; time.Sleep(s.policy.TTL / 100) {
		for _, in := range instances {
			switch got := in.get("/p/1"); {
			case !got.hit():
				waited++
			case !got.Came(Hit) && !got.Came(RedisHit):
				stale++
			}
		}
	}
	return waited, stale
}

func TestEarlyRefreshKeepsAHotKeyFreshWithNobodyWaiting(t *testing.T) {
	for _, takes := range []time.Duration{time.Millisecond, 300 * time.Millisecond, 3 * time.Second} {
		Bubble(t, func(t *testing.T) {
			s := newShop(t)
			s.policy = core.Policy{TTL: 10 * time.Second, EarlyRefresh: true}
			calls := s.record(takes)
			in := s.join()
			waited, stale := s.keepHot(10, in)
			all := calls()
			t.Logf("a handler of %v: %d origin calls in 10 lifetimes", takes, len(all))
			if waited > 0 || stale > 0 || len(all) < 10 || len(all) > 20 {
				t.Errorf("a handler of %v: %d waited, %d stale, %d origin calls", takes, waited, stale, len(all))
			}
			for i, c := range all[1:] {
				if gap := c.at.Sub(all[i].at); !c.background || gap > s.policy.TTL {
					t.Errorf("call %d came after %v; in the background: %t", i+1, gap, c.background)
				}
			}
			time.Sleep(takes)
		})
	}
}

func TestEarlyRefreshIsOffByDefault(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.policy.TTL = 10 * time.Second
		if waited, stale := s.keepHot(10, s.join()); waited < 9 || stale > 0 {
			t.Errorf("%d waited, %d stale", waited, stale)
		}
	})
}

func TestEarlyRefreshLeavesAColdKeyToExpire(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.policy = core.Policy{TTL: 10 * time.Second, EarlyRefresh: true}
		in := s.join()
		in.get("/p/1")
		time.Sleep(5 * time.Second)
		in.expect("/p/1", Hit)
		time.Sleep(time.Minute)
		s.WantCalls(1)
	})
}

func TestEarlyRefreshThatFailsLengthensNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.policy = core.Policy{TTL: time.Minute, Jitter: -1, EarlyRefresh: true}
		in := s.join()
		in.get("/p/1")
		s.answer(http.StatusInternalServerError)
		for range 599 {
			time.Sleep(100 * time.Millisecond)
			in.expect("/p/1", Hit)
		}
		if n := s.Calls.Load(); n < 2 || n > 8 {
			t.Errorf("%d origin calls, want about one a second near the end", n)
		}
		time.Sleep(100 * time.Millisecond)
		if in.get("/p/1").Status != http.StatusInternalServerError {
			t.Error("the copy outlived its TTL")
		}
	})
}

func TestEarlyRefreshIsDoneByOneInstance(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		s.policy = core.Policy{TTL: time.Duration(size(1, 3)) * time.Second, EarlyRefresh: true}
		s.slow(100 * time.Millisecond) // so a refresh starts 300 ms early
		lifetimes := size(2, 10)
		waited, stale := s.keepHot(lifetimes, s.joinMany(4)...)
		t.Logf("%d lifetimes: %d waited, %d stale, %d origin calls", lifetimes, waited, stale, s.Calls.Load())
		if stale > 0 {
			t.Errorf("%d stale answers", stale)
		}
		if calls := s.Calls.Load(); waited > 0 || calls > int64(2*lifetimes+1) {
			t.Fatalf("%d waited; %d origin calls", waited, calls)
		}
	})
}
