package admin_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// A drill is a rig with traffic, under a fake clock.
type drill struct {
	*rig
	clients sync.WaitGroup
}

func runDrill(t *testing.T, o core.Options, p core.Policy, play func(*drill)) {
	t.Helper()
	t.Parallel()
	Bubble(t, func(t *testing.T) {
		d := &drill{rig: newRig(t, o, p)}
		t.Cleanup(d.clients.Wait)
		d.latency.Store(int64(20 * time.Millisecond))
		play(d)
	})
}

// send asks for rate URLs a second, until stop or the end of the test.
func (d *drill) send(rate int, url func() string, headers ...string) (stop func()) {
	ctx, stop := context.WithCancel(d.Context())
	d.clients.Go(func() {
		for ctx.Err() == nil {
			time.Sleep(time.Second / time.Duration(rate))
			u := url()
			d.clients.Go(func() { d.get(u, headers...) })
		}
	})
	return stop
}

// warm fills n pages at once, and returns traffic for them.
func (d *drill) warm(prefix string, n int) func() string {
	var urls []string
	for i := range n {
		urls = append(urls, fmt.Sprint(prefix, i))
	}
	o := core.WarmOptions{Site: core.Site{Base: "http://shop.example"}, Concurrency: 100}
	if _, err := d.cache.Warm(d.Context(), slices.Values(urls), o); err != nil {
		d.Fatal(err)
	}
	return uniform(prefix, n)
}

func uniform(prefix string, n int) func() string {
	random := rand.New(rand.NewPCG(1, 2))
	return func() string { return fmt.Sprint(prefix, random.IntN(n)) }
}

func zipf(prefix string, n uint64) func() string {
	z := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.2, 2, n)
	return func() string { return fmt.Sprint(prefix, z.Uint64()) }
}

func fresh(prefix string) func() string { return uniform(prefix, 1<<30) }

func only(url string) func() string { return func() string { return url } }

func label(f finding) string {
	return strings.TrimSpace(f.Kind+" "+f.Route) + map[bool]string{true: "!"}[f.Urgent]
}

// expect watches for some seconds. Each of want, such as "avalanche a", must be
// found in that time and no other failure ever. An urgent one ends in "!".
func (d *drill) expect(seconds int, want ...string) map[string]finding {
	d.Helper()
	found := map[string]finding{}
	for second := 1; second <= seconds; second++ {
		time.Sleep(time.Second)
		synctest.Wait()
		for _, f := range d.state().Findings {
			name := label(f)
			if _, known := found[name]; !known {
				d.Logf("after %d s: %s %q", second, name, f.Evidence)
			}
			found[name] = f
			if len(f.Evidence) == 0 || f.Advice == "" || f.Title == "" {
				d.Errorf("incomplete finding: %+v", f)
			}
		}
	}
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(found)), func(name string) bool {
		_, worsened := found[name+"!"]
		return worsened
	})
	if !slices.Equal(got, want) {
		d.Errorf("diagnosed %q; want %q", got, want)
	}
	return found
}

func (d *drill) wantText(got, want string) {
	d.Helper()
	if !strings.Contains(got, want) {
		d.Errorf("got %q; want %q in it", got, want)
	}
}

var hourly = core.Policy{TTL: time.Hour, Public: true}

func TestSteadyTrafficRaisesNoAlarm(t *testing.T) {
	runDrill(t, core.Options{}, core.Policy{TTL: 2 * time.Minute, Public: true}, func(d *drill) {
		d.mount("price", core.Policy{TTL: 10 * time.Second, Public: true})
		d.send(60, zipf("/a/", 300))
		d.send(20, uniform("/price/", 5))
		d.send(10, only("/b/x-dead-link"))
		d.send(2, fresh("/a/x"))
		d.expect(6 * 60)
		d.wantText(d.state().Status, "healthy")
	})
}

func TestColdStartRaisesNoAlarm(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.expect(20)
		d.wantText(d.state().Status, "idle")
		d.latency.Store(int64(200 * time.Millisecond))
		d.send(100, uniform("/a/", 5000))
		stop := d.send(1000, only("/b/home")) // 200 of them wait for the first call
		d.expect(2)
		stop()
		d.expect(10)
		d.wantText(d.state().Status, "warming")
		d.expect(110)
		d.wantText(d.state().Status, "healthy")
	})
}

func TestWarmUpAndCrawlerAreNoAvalanche(t *testing.T) {
	runDrill(t, core.Options{}, core.Policy{TTL: time.Hour, Public: true, Refresh: core.Logical}, func(d *drill) {
		d.send(100, d.warm("/a/", 100))
		d.expect(20)
		d.warm("/a/new", 2000)
		d.expect(15)
		d.send(100, fresh("/a/"))
		d.expect(15)
	})
}

func TestPenetrationIsDiagnosed(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.send(100, d.warm("/a/", 100))
		d.send(50, d.warm("/b/", 100))
		d.expect(20)
		stop := d.send(200, fresh("/a/x"))
		d.wantText(d.expect(10, "penetration a!")["penetration a!"].Advice, "Policy.Exists")
		stop()

		time.Sleep(time.Minute)
		s := d.state()
		if s.Status != "healthy" || len(s.Episodes) != 1 || label(s.Episodes[0]) != "penetration a!" {
			t.Errorf("a minute later: %s, with the episodes %+v", s.Status, s.Episodes)
		} else if share := s.Episodes[0].Evidence[0]; !regexp.MustCompile(`^6\d% of reads`).MatchString(share) {
			t.Errorf("%q; want two thirds, and not the first second's figure", share)
		}
		if began, ended := d.Logs.Count("diagnosis: Penetration"), d.Logs.Count("diagnosis: over"); began != 1 || ended != 1 {
			t.Errorf("logged its start %d times and its end %d times; want once each", began, ended)
		}
	})
}

func TestFilteredScanIsNotUrgent(t *testing.T) {
	p := hourly
	p.Exists = func(r *http.Request) bool { return !strings.HasPrefix(r.PathValue("id"), "x") }
	runDrill(t, core.Options{}, p, func(d *drill) {
		d.send(100, d.warm("/a/", 100))
		d.expect(15)
		d.send(200, fresh("/a/x"))
		d.expect(10, "penetration a")
		d.wantText(d.state().Status, "holding")
	})
}

func TestScanThatFillsTheGateGetsTheBlame(t *testing.T) {
	runDrill(t, core.Options{Origin: core.Origin{MaxConcurrent: 2}}, hourly, func(d *drill) {
		d.send(200, d.warm("/b/", 100))
		d.send(20, fresh("/b/"))
		d.expect(15)
		d.send(400, fresh("/a/x"))
		d.expect(15, "penetration a!")
	})
}

// flashSale has clients ask for a slow page that a write invalidates every 5 s.
func (d *drill) flashSale(url string) {
	d.slowHot.Store(true)
	d.send(300, only(url))
	d.clients.Go(func() {
		for ctx := d.Context(); ctx.Err() == nil; time.Sleep(5 * time.Second) {
			_ = d.cache.Invalidate(ctx, url) // can't fail without Redis
		}
	})
}

func TestBreakdownIsDiagnosed(t *testing.T) {
	runDrill(t, core.Options{}, core.Policy{TTL: 20 * time.Second, Jitter: -1, Public: true}, func(d *drill) {
		d.slowHot.Store(true)
		d.send(300, only("/a/hot"))
		d.send(10, fresh("/a/"))
		d.expect(20)
		d.wantText(d.expect(10, "breakdown a")["breakdown a"].Advice, "Policy.EarlyRefresh")
	})
}

// midnight has 1,000 pages expire 20 s after it was called.
func midnight(d *drill) {
	d.send(200, d.warm("/a/", 1000))
	d.expect(19)
}

var oneTTL = core.Policy{TTL: 20 * time.Second, Jitter: -1, Public: true}

func TestAvalancheIsDiagnosed(t *testing.T) {
	runDrill(t, core.Options{}, oneTTL, func(d *drill) {
		midnight(d)
		d.wantText(d.expect(10, "avalanche a!")["avalanche a!"].Advice, "Policy.Jitter")
	})
}

func TestAvalancheBehindStaleCopiesIsNotUrgent(t *testing.T) {
	p := oneTTL
	p.Refresh = core.Logical
	runDrill(t, core.Options{}, p, func(d *drill) {
		midnight(d)
		d.expect(10, "avalanche a")
	})
}

func TestMixesAreDiagnosed(t *testing.T) {
	for name, c := range map[string]struct {
		add  func(*drill)
		want []string
	}{
		"avalanche and scan on one route": {func(d *drill) { d.send(300, fresh("/a/x")) }, []string{"avalanche a!", "penetration a!"}},
		"avalanche and flash sale":        {func(d *drill) { d.flashSale("/b/hot") }, []string{"avalanche a!", "breakdown b"}},
		"all three": {
			func(d *drill) { d.flashSale("/b/hot"); d.send(300, fresh("/b/x")) },
			[]string{"avalanche a!", "breakdown b", "penetration b!"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			runDrill(t, core.Options{}, oneTTL, func(d *drill) {
				midnight(d)
				c.add(d)
				d.expect(10, c.want...)
			})
		})
	}
}

func TestTooLittleCapacityIsDiagnosed(t *testing.T) {
	for _, c := range []struct {
		advice        string
		options       core.Options
		rate          int
		quiet, within int
	}{
		{"Options.MaxMemory", core.Options{MaxMemory: 100 << 10}, 100, 0, 25},
		{"Origin.MaxConcurrent", core.Options{Origin: core.Origin{MaxConcurrent: 1}}, 200, 0, 10},
		{"Policy.TTL", core.Options{}, 10, 290, 15}, // until then it may be a cold start
	} {
		t.Run(c.advice, func(t *testing.T) {
			runDrill(t, c.options, hourly, func(d *drill) {
				d.send(c.rate, uniform("/a/", 50_000))
				d.expect(c.quiet)
				d.wantText(d.expect(c.within, "capacity a!")["capacity a!"].Advice, c.advice)
			})
		})
	}
}

func TestFailingOriginIsDiagnosed(t *testing.T) {
	for title, fail := range map[string]func(*drill){
		"returns errors": func(d *drill) { d.down.Store(true) },
		"is slow":        func(d *drill) { d.latency.Store(int64(2 * time.Second)) },
		"doesn't answer": func(d *drill) { d.latency.Store(int64(time.Hour)) },
	} {
		t.Run(title, func(t *testing.T) {
			runDrill(t, core.Options{}, hourly, func(d *drill) {
				d.send(100, d.warm("/a/", 100))
				d.send(10, fresh("/a/"))
				d.expect(20)
				fail(d)
				d.wantText(d.expect(10, "origin-failing a!")["origin-failing a!"].Title, title)
			})
		})
	}
}

// The limit holds calls back for a while, to find out that load is not the cause.
func TestOriginThatIsOnlySlowIsNotBlamedOnTheRoute(t *testing.T) {
	for rate, latency := range map[int]time.Duration{5: 3 * time.Second, 8: 2 * time.Second, 12: 1500 * time.Millisecond} {
		t.Run(latency.String(), func(t *testing.T) {
			runDrill(t, core.Options{}, hourly, func(d *drill) {
				d.send(100, d.warm("/a/", 20))
				d.send(rate, fresh("/a/"))
				d.expect(20)
				d.latency.Store(int64(latency))
				d.expect(10, "origin-failing a!")
			})
		})
	}
}

// Requests that can't wait for the end of a trial are shed, though the user has set no limit.
func TestSheddingIsNotBlamedOnLimitsThatAreNotSet(t *testing.T) {
	runDrill(t, core.Options{Origin: core.Origin{MaxWait: time.Second}}, hourly, func(d *drill) {
		d.send(200, fresh("/a/"))
		d.expect(20)
		d.latency.Store(int64(500 * time.Millisecond))
		d.wantText(d.expect(15, "capacity a!")["capacity a!"].Advice, "Origin.MaxWait")
	})
}

func TestUncacheableRouteIsDiagnosed(t *testing.T) {
	runDrill(t, core.Options{}, core.Policy{TTL: time.Hour}, func(d *drill) {
		d.send(20, only("/a/1"))
		d.send(100, only("/a/1"), "Cookie: session=1")
		d.wantText(d.expect(10, "uncacheable a")["uncacheable a"].Advice, "Policy.Public")
	})
}

func TestTheSwitchIsNotTakenForAFailure(t *testing.T) {
	runDrill(t, core.Options{}, oneTTL, func(d *drill) {
		midnight(d)
		call[any](d.rig, "POST", "share.json", `{"share": 0}`)
		d.expect(10, "restricted")
	})
}

func TestRedisAwayIsDiagnosed(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		proxy := redistest.Start(t).Proxy()
		g := newRig(t, core.Options{Redis: proxy.Client()}, hourly)
		away := func() bool {
			return slices.ContainsFunc(g.state().Findings, func(f finding) bool { return label(f) == "redis-away!" })
		}
		proxy.Cut()
		time.Sleep(5 * time.Second)
		g.Equal("the outage is diagnosed", away(), true)
		proxy.Heal()
		time.Sleep(5 * time.Second)
		g.Equal("it is still urgent", away(), false)
	})
}

func TestManyFailingRoutesStayBounded(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.down.Store(true)
		for i := range 150 {
			name := fmt.Sprint("r", i)
			d.mount(name, hourly)
			d.send(2, only("/"+name+"/1"))
		}
		time.Sleep(10 * time.Second)
		s := d.state()
		if lines := d.Logs.Count("diagnosis:"); len(s.Findings) != 50 || len(s.Episodes) != 50 || len(s.Routes) != 100 || lines != 10 {
			t.Errorf("%d findings, %d episodes, %d routes and %d log lines; want 50, 50, 100 and 10", len(s.Findings), len(s.Episodes), len(s.Routes), lines)
		}
	})
}

func TestDiagnosisNamesTheRouteThatIsHeldBack(t *testing.T) {
	runDrill(t, core.Options{}, hourly, func(d *drill) {
		d.pool = make(chan struct{}, 2)
		d.send(5, fresh("/b/"))
		d.expect(10)
		d.send(300, fresh("/a/"))
		d.wantText(strings.Join(d.expect(10, "held-back a!")["held-back a!"].Evidence, " "), "requests wait")
		for _, r := range d.state().Routes {
			if held := r.Limit > 0 && r.Queued > 0 && r.WaitMs > 0; held != (r.Name == "a") {
				d.Errorf("%+v", r)
			}
		}
	})
}

func TestPagesThatCannotBeSharedAreDiagnosedWithTheirRemedy(t *testing.T) {
	for remedy, c := range map[string]struct {
		policy core.Policy
		header []string
	}{
		"Policy.Public if any one version will do": {core.Policy{TTL: time.Hour}, nil},
		"a constant Policy.Scope":                  {hourly, []string{"Authorization: member"}},
	} {
		t.Run(remedy, func(t *testing.T) {
			runDrill(t, core.Options{}, hourly, func(d *drill) {
				c.policy.Name = "c"
				page := d.Endpoint(c.policy, Numbered())
				d.mux.HandleFunc("/c/", func(w http.ResponseWriter, r *http.Request) {
					if c.header != nil && r.Header["Authorization"] == nil {
						w.WriteHeader(http.StatusUnauthorized)
						return
					}
					page.ServeHTTP(w, r)
				})
				for i := range 10 {
					d.send(10, only("/c/1"), append(c.header, From(fmt.Sprint("203.0.113.", i)))...)
				}
				d.wantText(d.expect(10, "uncacheable c")["uncacheable c"].Advice, remedy)
				d.wantText(d.Logs.String(), remedy)
			})
		})
	}
}
