package core_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// These tests are of the one way to the origin, under default options.

// gauged returns h, and the most calls of it that have run at once.
func gauged(h Handler) (Handler, func() int64) {
	var mu sync.Mutex
	var running, peak int64
	add := func(n int64) int64 {
		mu.Lock()
		defer mu.Unlock()
		running += n
		peak = max(peak, running)
		return peak
	}
	return func(c Call) { add(1); defer add(-1); h(c) }, func() int64 { return add(0) }
}

func TestClaimedUpgradeIsAReadLikeAnyOther(t *testing.T) {
	for name, tt := range map[string]struct {
		origin core.Origin
		exists bool
		share  float64
		calls  int
	}{
		"exists": {share: 1},
		"switch": {exists: true},
		"budget": {origin: core.Origin{ClientBudget: 3, Client: peerOf}, exists: true, share: 1, calls: 3},
		"rate":   {origin: core.Origin{Rate: 20, MaxWait: -1}, exists: true, share: 1, calls: 1},
		"none":   {exists: true, share: 1, calls: 50},
	} {
		t.Run(name, func(t *testing.T) {
			Each(t, func(a *App) {
				a.Options.Origin = tt.origin
				a.Route("/p", core.Policy{TTL: time.Minute, Exists: func(*http.Request) bool { return tt.exists }}, Slow(Text("page")))
				a.Check(a.Cache().SetShare(a.Context(), tt.share))
				a.Together(50, "/p", "Upgrade: x")
				a.WantCalls(tt.calls)
				a.Equal("calls in Stats", a.Cache().Stats().Routes[0].Origin.Calls, tt.calls)
			})
		})
	}
}

func TestEveryReadThatReachesAHandlerIsCountedUnlessTheAppSkipsIt(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", checked, Text("page"))
		a.Route("/off", core.Policy{TTL: -1, Name: "off"}, Text("page"))
		for _, line := range []string{"Cookie: sid=1", "Range: bytes=0-1", "If-Match: *", "Upgrade: x"} {
			a.Get("/p?"+line[:2], line)
		}
		a.Do("HEAD", "/p")
		a.Do("OPTIONS", "/p")
		a.Get("/off")
		routes := a.Cache().Stats().Routes
		a.Equal("calls", []uint64{routes[0].Origin.Calls, routes[1].Origin.Calls}, []int{6, 0})
	})
}

func TestOneOddResponseDoesNotTurnOffCollapsing(t *testing.T) {
	Table(t, map[string]Handler{
		"403":      Status(403),
		"406":      Status(406),
		"a cookie": Text("odd", "Set-Cookie: odd=1"),
	}, func(a *App, odd Handler) {
		a.Direct = true
		a.Route("/p/{id}", everyones, Slow(func(c Call) {
			if c.R.Header.Get("Accept") == "odd" {
				odd(c)
			} else {
				c.Say("page")
			}
		}))
		a.Get("/p/before", "Accept: odd")
		a.Equal("answers after it", Tally(a.Together(200, "/p/before")), Counts{"200 page": 200})
		a.WantCalls(2)

		leader := a.Start(a.Request("GET", "/p/leading", "Accept: odd"))
		synctest.Wait()
		a.Equal("answers of its waiters", Tally(a.Together(200, "/p/leading")), Counts{"200 page": 200})
		a.Await(leader)
		a.WantCalls(4)
	})
}

func TestRefusalsNeverTurnOffCollapsing(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", everyones, Slow(Sequence(Status(403), Status(403), Status(403), Text("page"))))
		for range 3 {
			a.Get("/p")
		}
		a.Together(50, "/p")
		a.WantCalls(4)
	})
}

func TestOriginThatAnswersOddlyInTroubleKeepsItsLimit(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]Handler{"400": Status(400), "302": Status(302), "no-store": Text("sorry", "Cache-Control: no-store")} {
		subtest(t, name, func(t *testing.T) {
			a, pool := New(t), make(chan struct{}, 20)
			a.Direct = true
			handler, peak := gauged(func(c Call) {
				pool <- struct{}{}
				time.Sleep(10 * time.Millisecond)
				<-pool
				if c.R.PathValue("id") == "hot" {
					trouble(c)
				} else {
					c.Say("page")
				}
			})
			a.Route("/p/{id}", everyones, handler)
			for i := range 50 {
				a.Get(fmt.Sprint("/p/", i))
			}
			for range 2 { // the second time, the key is known not to be shared
				a.Together(1000, "/p/hot")
			}
			if peak() > 200 {
				t.Errorf("%d calls at once", peak())
			}
		})
	}
}

func TestStuckRouteDoesNotHoldUpTheOthers(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/stuck/{id}", everyones, func(Call) { <-a.Context().Done() })
		a.Route("/p/{id}", everyones, Slow(Text("page")))
		clients, hangUp := context.WithCancel(a.Context())
		for i := range 100 {
			a.Start(a.Request("GET", fmt.Sprint("/stuck/", i)).WithContext(clients))
		}
		time.Sleep(time.Second)
		hangUp()
		for _, r := range a.Together(32, "/p/#") { // as many as a new route takes at once
			r.Is(200, "page").After(Work)
		}
	})
}

func TestBurstOnANewRouteIsNotShedForAShortMaxWait(t *testing.T) {
	for _, wait := range []time.Duration{-1, Work / 2} {
		t.Run(wait.String(), func(t *testing.T) {
			Each(t, func(a *App) {
				a.Options.Origin.MaxWait = wait
				a.Route("/p/{id}", everyones, Slow(Text("page")))
				a.Equal("answers", Tally(a.Together(100, "/p/#")), Counts{"200 page": 100})
			})
		})
	}
}

func TestPageThatFetchesFromItsOwnServerIsAnswered(t *testing.T) {
	Each(t, func(a *App) {
		a.Direct = true
		a.Use(everyones)
		a.Route("/api/{id}", Slow(Text("data")))
		a.Route("/page/{id}", func(c Call) { c.Say(a.Fetch("/api/" + c.R.PathValue("id")).Body) })
		a.Equal("answers", Tally(a.Together(400, "/page/#")), Counts{"200 data": 400})
	})
}

func TestBurstOfMissesOnAHealthySlowRouteIsAnswered(t *testing.T) {
	Each(t, func(a *App) {
		a.Direct = true
		a.Route("/p/{id}", everyones, func(c Call) { time.Sleep(1500 * time.Millisecond); c.Say("page") })
		for _, r := range a.Together(500, "/p/#") {
			r.Is(200, "page").Within(2500 * time.Millisecond)
		}
	})
}

func TestLimitsThatAreSwitchedOffHoldNothingBack(t *testing.T) {
	Run(t, func(a *App) {
		a.Direct, a.Options.Origin.MaxConcurrent = true, -1
		a.Route("/p/{id}", everyones, func(c Call) { time.Sleep(time.Second); c.Say("page") })
		for _, r := range a.Together(500, "/p/#") {
			r.After(time.Second)
		}
	})
}

func TestRouteThatIsNotOverloadedTakesWhatTheUserAllows(t *testing.T) {
	Run(t, func(a *App) {
		a.Direct, a.Options.Origin = true, core.Origin{MaxConcurrent: 300, MaxWait: -1}
		a.Route("/p/{id}", everyones, func(c Call) { time.Sleep(time.Second); c.Say("page") })
		a.Equal("answers", Tally(a.Together(301, "/p/#"))["200 page"], 300)
	})
}

func TestPreflightIsAlwaysAnsweredAndOtherReadsAreFiltered(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin = core.Origin{ClientBudget: 1, Client: peerOf}
		a.Route("/p", core.Policy{TTL: time.Minute, Exists: func(*http.Request) bool { return false }}, Text("page"))
		for range 3 {
			a.Do("OPTIONS", "/p").Is(200, "page")
		}
		a.Do("QUERY", "/p").Via("detail=filtered")
	})
}

func TestJunkVariantsMakeRoomForTheRealOne(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		policy core.Policy
		header string
	}{"origin": {everyones, "Origin: "}, "unknown header": {checked, "X-Junk: "}} {
		subtest(t, name, func(t *testing.T) {
			a := New(t)
			a.Route("/p", tt.policy, Text("page"))
			for i := range 2 * 1100 {
				a.Fetch("/p", fmt.Sprint(tt.header, i/2))
			}
			for range 2 {
				a.Fetch("/p", tt.header+"real").Via(Stored)
				a.Fetch("/p", tt.header+"real").Via(Hit)
				a.Check(a.Cache().Invalidate(a.Context(), "/p"))
			}
			for i := range 4 { // and it stays while the junk goes on
				if r := a.Fetch("/p", tt.header+"real"); i > 1 {
					r.Via(Hit)
				}
				for j := range 20 {
					a.Fetch("/p", fmt.Sprint(tt.header, "more-", i, "-", j/2))
				}
			}
			if n := a.Cache().Stats().Memory.Entries; n > 1024 {
				t.Errorf("%d variants", n)
			}
		})
	}
}

func TestWaiterThatLeavesIsNotShed(t *testing.T) {
	Each(t, func(a *App) {
		p := everyones
		p.Fallback = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { a.Error("the fallback ran") })
		a.Route("/p", p, Slow(Text("page")))
		leader := a.Start(a.Request("GET", "/p"))
		synctest.Wait()
		ctx, cancel := context.WithTimeout(a.Context(), Work/2)
		defer cancel()
		a.Await(leader, a.Start(a.Request("GET", "/p").WithContext(ctx)))
		route := a.Cache().Stats().Routes[0]
		a.Equal("shed and abandoned", []uint64{route.Shed, route.Abandoned}, []int{0, 1})
	})
}

func TestLargestMaxConcurrentWorksWithARate(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin = core.Origin{MaxConcurrent: math.MaxInt, Rate: 100}
		a.Route("/p", everyones, Text("page"))
		a.Get("/p").Is(200, "page")
	})
}

func TestRequestWhoseTurnCannotComeInTimeIsRefusedAtOnce(t *testing.T) {
	Run(t, func(a *App) {
		a.Direct, a.Options.Origin.Rate = true, 20
		a.Route("/p/{id}", everyones, Text("page"))
		refused := 0
		for _, r := range a.Together(300, "/p/#") {
			if r.Came(Shed) && r.Took == 0 {
				refused++
			}
		}
		if calls := a.Calls.Load(); calls < 95 || refused < 195 {
			a.Errorf("at 20 a second, %d of 300 got their turn, and %d were refused at once", calls, refused)
		}
	})
}

// overloaded returns an app whose route /p/{id} is being scanned, and has found its limit.
func overloaded(t *testing.T, p core.Policy) (a *App, scanner string) {
	a, pool := New(t), make(chan struct{}, 2)
	a.Route("/p/{id}", p, func(c Call) {
		pool <- struct{}{}
		time.Sleep(40 * time.Millisecond)
		<-pool
		if strings.HasPrefix(c.R.PathValue("id"), "missing") {
			c.W.WriteHeader(http.StatusNotFound)
		}
		c.Say("page")
	})
	a.Attach()
	for i := range 40 {
		a.Fetch(fmt.Sprint("/p/", i))
	}
	go func() {
		for i := 0; a.Context().Err() == nil; i++ {
			go a.Fetch(fmt.Sprint("/p/missing-", i), ann)
			time.Sleep(5 * time.Millisecond)
		}
	}()
	time.Sleep(8 * time.Second)
	return a, ann
}

func TestInAnOverloadedRouteKnownPagesAndOtherClientsGoFirst(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, scanner := overloaded(t, core.Policy{TTL: time.Second, Public: true})
		a.Fetch("/p/1", scanner).Is(200, "page").Within(500 * time.Millisecond)
		a.Fetch("/p/2", scanner, "Range: bytes=0-1").Is(200, "page").Within(500 * time.Millisecond)
		a.Fetch("/p/never-seen", bo).Is(200, "page").Within(500 * time.Millisecond)
		a.Serve(a.Request("PUT", "/p/3", scanner)).Is(200, "page").Within(200 * time.Millisecond)
		a.Serve(a.Request("OPTIONS", "/p/preflighted", bo)).Is(200, "page")
		for target, host := range map[string]string{"/p/nor-this": "", "/p/preflighted": "", "/p/4": "Host: junk.example"} {
			if r := a.Fetch(target, scanner, host); r.Status == http.StatusOK && r.Took < time.Second {
				t.Errorf("the scanner's own request for a new URL didn't wait: %v", r)
			}
		}
	})
}

func TestBackgroundWorkGetsThroughAnOverloadedRoute(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, _ := overloaded(t, core.Policy{TTL: time.Second, Public: true, Refresh: core.Logical, MaxStale: time.Hour})
		a.Fetch("/p/1").Via(Stale).After(0)
		began := time.Now()
		report, err := a.Cache().Warm(a.Context(), slices.Values([]string{"/p/a", "/p/b"}), core.WarmOptions{Site: shopSite})
		if err != nil || report.Warmed != 2 || time.Since(began) > 5*time.Second {
			t.Errorf("after %v: %+v, %v", time.Since(began), report, err)
		}
		time.Sleep(time.Until(began.Add(5 * time.Second)))
		a.Equal("background calls", a.Cache().Stats().Routes[0].Origin.Background, 3)
	})
}

func TestStatsShowARoutesLimitQueueAndWait(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, _ := overloaded(t, everyones)
		stats := a.Cache().Stats()
		limit := stats.Routes[0].Limit
		if !limit.HeldBack || limit.Calls < 1 || limit.Calls > 6 || limit.Queued < 50 || limit.Wait < time.Second || stats.Gate.Queued != limit.Queued {
			t.Errorf("%+v, with %d queued in all", limit, stats.Gate.Queued)
		}
	})
}
