package core_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// A shopCall is one call of the origin.
type shopCall struct {
	at         time.Time
	path       string
	background bool
}

// record notes the origin's calls from now on. Each takes the given time.
func (s *shop) record(takes time.Duration) (calls func() []shopCall) {
	var mu sync.Mutex
	var all []shopCall
	s.hook(func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		all = append(all, shopCall{time.Now(), r.URL.Path, core.IsBackground(r)})
		mu.Unlock()
		time.Sleep(takes)
		return false
	})
	return func() []shopCall {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}

// overload has each instance's clients ask for cold pages for d. It returns the
// fewest and the most origin calls in any second, wherever that starts.
func (s *shop) overload(d time.Duration, instances ...*instance) (fewest, most int) {
	calls, start := s.record(0), time.Now()
	n := 16 * len(instances)
	Spread(n, n, func(i int) {
		for time.Since(start) < d {
			instances[i%len(instances)].get(shopCold())
		}
	})
	all := calls()
	before := func(t time.Time) int {
		i, _ := slices.BinarySearchFunc(all, t, func(c shopCall, t time.Time) int { return c.at.Compare(t) })
		return i
	}
	fewest = len(all)
	for from := time.Duration(0); from+time.Second <= d; from += 5 * time.Millisecond {
		count := before(start.Add(from+time.Second)) - before(start.Add(from))
		fewest, most = min(fewest, count), max(most, count)
	}
	return fewest, most
}

func TestRateHoldsInEverySecond(t *testing.T) {
	for _, rate := range []int{20, 130, 500} {
		Bubble(t, func(t *testing.T) {
			s := newShop(t)
			s.Options.Origin.Rate = rate
			if fewest, most := s.overload(3*time.Second, s.join()); fewest < rate*9/10 || most > rate*11/10 {
				t.Errorf("at a rate of %d, a second saw from %d to %d calls", rate, fewest, most)
			}
		})
	}
}

func TestRateShedsWhatCannotGetInSoon(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.Options.Origin = core.Origin{Rate: 20, MaxWait: time.Second}
		in, start := s.join(), time.Now()
		Spread(200, 200, func(i int) { in.get(shopPage(i)) })
		if shed, took := in.Stats().Routes[0].Shed, time.Since(start); shed < 178 || shed > 182 || took > time.Second {
			t.Errorf("%d of 200 were shed, the last after %v", shed, took)
		}
	})
}

func TestRateIsOneForTheFleet(t *testing.T) {
	for name, away := range map[string]bool{"with Redis": false, "with Redis away": true} {
		subtest(t, name, func(t *testing.T) {
			s := newShop(t).withRedis()
			s.Options.Origin.Rate = 500
			instances := s.joinMany(4)
			if away {
				s.Redis.Kill()
				for _, in := range instances {
					s.soon("Redis is missed", func() bool { return !in.Stats().Redis.Healthy })
				}
			}
			fewest, most := s.overload(time.Duration(size(1500, 20_000))*time.Millisecond, instances...)
			t.Logf("a second saw from %d to %d calls", fewest, most)
			if fewest < 450 || most > 550 {
				t.Fatalf("a second saw from %d to %d calls, at a rate of 500", fewest, most)
			}
		})
	}
}

func TestRateGoesWhereTheLoadIs(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		s.Options.Origin.Rate = 100
		if _, most := s.overload(time.Second, s.joinMany(4)[0]); most < 60 || most > 110 {
			t.Fatalf("the one busy instance of 4 made %d calls, at a rate of 100", most)
		}
	})
}

// backgroundShare overloads one instance while another, or the same, warms up.
// It returns the share of the origin's calls that the warm-up got meanwhile.
func (s *shop) backgroundShare(warming, serving *instance) float64 {
	ctx, cancel := context.WithCancel(s.Context())
	var warm sync.WaitGroup
	warm.Go(func() { _, _ = warming.Warm(ctx, shopPages(1e6), core.WarmOptions{Site: shopSite}) })
	defer warm.Wait()
	defer cancel()
	s.soon("the warm-up runs", func() bool { return s.Calls.Load() > 0 })

	calls, start := s.record(10*time.Millisecond), time.Now()
	Spread(32, 32, func(int) {
		for time.Since(start) < time.Second {
			serving.get(shopCold())
		}
	})
	all := slices.DeleteFunc(calls(), func(c shopCall) bool {
		return c.at.Sub(start) < 400*time.Millisecond || c.at.Sub(start) > time.Second // the fleet hears of a queue after 300 ms
	})
	n := len(all)
	return float64(len(slices.DeleteFunc(all, func(c shopCall) bool { return !c.background }))) / float64(n)
}

func TestWaitingClientsGoBeforeBackgroundWork(t *testing.T) {
	for name, limits := range map[string]core.Origin{"for the rate": {Rate: 100}, "for a slot": {MaxConcurrent: 2}} {
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T) {
				s := newShop(t)
				s.Options.Origin = limits
				s.slow(10 * time.Millisecond)
				in := s.join()
				if share := s.backgroundShare(in, in); share != 0 {
					t.Errorf("background work got %.0f%% of the calls", 100*share)
				}
			})
		})
	}
	subtest(t, "on another instance", func(t *testing.T) {
		s := newShop(t).withRedis()
		s.Options.Origin.Rate = 100
		instances := s.joinMany(2)
		share := s.backgroundShare(instances[0], instances[1])
		t.Logf("background work got %.0f%% of the calls", 100*share)
		if !(share <= 0.1) {
			t.Fatalf("background work got %.0f%% of the calls", 100*share)
		}
	})
}

// Every instance queues the same refreshes, and now and then a miss has to wait for its window.
func TestRefreshesGetTheRateThatClientsLeave(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const pages, rate, misses, seconds = 100, 21, 10, 6
		s := newShop(t).withRedis()
		s.Options.Origin.Rate = rate
		s.policy = core.Policy{TTL: 20 * time.Second, Public: true, Refresh: core.Logical, MaxStale: time.Hour}
		instances := s.joinMany(4)
		for i := range pages {
			instances[0].get(shopPage(i))
		}
		time.Sleep(20 * time.Second)
		calls, start := s.record(0), time.Now()
		Spread(4*pages, 4, func(i int) { instances[i%4].get(shopPage(i / 4)) })
		random := rand.New(rand.NewPCG(1, 2))
		var clients sync.WaitGroup
		for i := 0; time.Since(start) < seconds*time.Second; i++ {
			clients.Go(func() { instances[i%4].get(shopCold()) })
			time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second/misses)))
		}
		if n := len(calls()); n < rate*seconds*85/100 || n > rate*seconds*11/10 {
			t.Errorf("%d calls in %d s with refreshes waiting, at a rate of %d", n, seconds, rate)
		}
		clients.Wait()
	})
}

func TestTheCopyNearestItsLimitIsRefreshedFirst(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.Options.Origin.RefreshWorkers = 1
		s.policy = core.Policy{TTL: 10 * time.Second, Jitter: -1, Refresh: core.Logical, MaxStale: time.Minute}
		in := s.join()
		for i := range 6 {
			in.get(shopPage(i))
			time.Sleep(time.Second)
		}
		time.Sleep(10 * time.Second)
		calls := s.record(time.Second)
		for _, i := range []int{5, 3, 0, 4, 1, 2} { // the first occupies the worker
			in.expect(shopPage(i), "hit; detail=stale")
			synctest.Wait()
		}
		time.Sleep(10 * time.Second)
		var order []string
		for _, c := range calls() {
			order = append(order, c.path)
		}
		if want := []string{"/p/5", "/p/0", "/p/1", "/p/2", "/p/3", "/p/4"}; !slices.Equal(order, want) {
			t.Errorf("refreshed %v, want %v", order, want)
		}
	})
}
