//go:build !race

// These tests send the whole cache floods of requests, in simulated time. The
// race detector makes them ten times as slow. Package limit has the controller's
// own simulations, over many more pools, noises and seeds.

package core_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/heap"
	"github.com/seawall/seawall/nethttpmw"
)

const queryTime = 40 * time.Millisecond

// A database is a pool of connections, with a queue in front.
type database struct {
	pool    chan struct{}
	queries atomic.Int64
}

func newDatabase(connections int) *database { return &database{pool: make(chan struct{}, connections)} }

func (db *database) query(c Call) {
	db.pool <- struct{}{}
	time.Sleep(queryTime)
	<-db.pool
	db.queries.Add(1)
	if strings.Contains(c.R.URL.Path, "missing") {
		c.W.WriteHeader(http.StatusNotFound)
	}
	c.Say("row")
}

// A flow is one kind of traffic, and what became of the requests that were sent while it was measured.
type flow struct {
	measuring atomic.Bool
	mu        sync.Mutex
	sent      int
	answered  []time.Duration
}

func (f *flow) share() float64 { return float64(len(f.answered)) / float64(f.sent) }

func (f *flow) p99() time.Duration {
	slices.Sort(f.answered)
	return f.answered[len(f.answered)*99/100]
}

func (f *flow) String() string {
	return fmt.Sprintf("%.1f%% of %d answered, P99 %v", 100*f.share(), f.sent, f.p99().Round(time.Millisecond))
}

// A simulation spreads traffic over some instances.
type simulation struct {
	instances []*App
	requests  sync.WaitGroup
	ended     atomic.Bool
}

// send starts requests at random times, at the given rate, until the simulation ends.
func (s *simulation) send(rate float64, request func(i int) *http.Request) *flow {
	f, rng := &flow{}, rand.New(rand.NewPCG(uint64(rate), 1))
	s.requests.Go(func() {
		for i := 0; !s.ended.Load(); i++ {
			instance, r, measured := s.instances[rng.IntN(len(s.instances))], request(i), f.measuring.Load()
			s.requests.Go(func() {
				reply := instance.Serve(r)
				f.mu.Lock()
				defer f.mu.Unlock()
				if measured {
					f.sent++
					if reply.Status < http.StatusInternalServerError {
						f.answered = append(f.answered, reply.Took)
					}
				}
			})
			time.Sleep(time.Duration(rng.ExpFloat64() / rate * float64(time.Second)))
		}
	})
	return f
}

// measure watches the flows for d, and then ends the simulation.
func (s *simulation) measure(d time.Duration, flows ...*flow) {
	for _, f := range flows {
		f.measuring.Store(true)
	}
	time.Sleep(d)
	s.ended.Store(true)
	s.requests.Wait()
}

// disguises are the ways in which a scan can make its requests uncacheable.
var disguises = map[string]func(*http.Request){
	"plain":    func(*http.Request) {},
	"cookie":   func(r *http.Request) { r.Header.Set("Cookie", "x=1") },
	"if-match": func(r *http.Request) { r.Header.Set("If-Match", "*") },
	"body":     func(r *http.Request) { r.ContentLength = 1 },
	"head":     func(r *http.Request) { r.Method = http.MethodHead },
	"range":    func(r *http.Request) { r.Header.Set("Range", "bytes=0-1") },
	"upgrade":  func(r *http.Request) { r.Header.Set("Upgrade", "x") },
	"made-up":  func(r *http.Request) { r.Method = "FETCH" },
	"options":  func(r *http.Request) { r.Method = http.MethodOptions },
}

type scanRun struct {
	disguise           string
	instances, pool    int
	ownPools, public   bool // each instance has a pool of that size; the routes are Public
	routesCannotBeSeen bool
	overload           float64
}

func (run scanRun) play(a *App) {
	a.Options.Logger = slog.New(slog.DiscardHandler)
	policy := core.Policy{TTL: 500 * time.Millisecond, Public: run.public}
	s, databases := &simulation{}, []*database{newDatabase(run.pool)}
	for i := range run.instances {
		if run.ownPools && i > 0 {
			databases = append(databases, newDatabase(run.pool))
		}
		instance, db := a.Instance(), databases[len(databases)-1]
		if run.routesCannotBeSeen {
			instance.Framework = "chi"
		}
		instance.Use(policy)
		for _, pattern := range []string{"/products/{id}", "/reviews/{id}", "/orders", "/healthz"} {
			instance.Route(pattern, db.query)
		}
		instance.Attach()
		s.instances = append(s.instances, instance)
	}
	capacity := float64(len(databases)*run.pool) / queryTime.Seconds()
	queries := func() (n float64) {
		for _, db := range databases {
			n += float64(db.queries.Load())
		}
		return n
	}

	const realPages = 20
	for _, instance := range s.instances {
		for i := range realPages {
			instance.Fetch(fmt.Sprint("/products/", i))
		}
	}
	pages := s.send(capacity/16, func(i int) *http.Request { return a.Request("GET", fmt.Sprint("/products/", i%realPages)) })
	others := s.send(capacity/10, func(i int) *http.Request { return a.Request("GET", fmt.Sprint("/reviews/", i)) })
	writes := s.send(capacity/20, func(int) *http.Request { return a.Request("POST", "/orders") })
	health := s.send(2, func(int) *http.Request { return a.Request("GET", "/healthz", "Cookie: probe=1") })
	time.Sleep(5 * time.Second)

	s.send(run.overload*capacity, func(i int) *http.Request {
		r := a.Request("GET", fmt.Sprint("/products/missing-", i), From(fmt.Sprintf("198.51.%d.%d", i/250%250, i%250)))
		disguises[run.disguise](r)
		return r
	})
	time.Sleep(2 * time.Second)
	// The span is a whole number of the limit's probes, which come every other second.
	span, before, work := time.Duration(size(6, 10))*time.Second, queries(), 0.0
	time.AfterFunc(span, func() { work = (queries() - before) / span.Seconds() / capacity })
	s.measure(span, pages, others, writes, health)

	a.Logf("other route: %v; writes: %v; real pages: %v; work: %.1f%%", others, writes, pages, 100*work)
	for name, f := range map[string]*flow{"another route": others, "writes": writes, "the health check": health} {
		if f.share() < 0.99 || f.p99() > 4*queryTime {
			a.Errorf("%s: %v", name, f)
		}
	}
	if pages.share() < 0.99 || pages.p99() > time.Second || work < 0.85 {
		a.Errorf("real pages on the scanned route: %v; the origin does %.0f%% of the work that it can", pages, 100*work)
	}
}

func TestScanLeavesTheOriginToEveryoneElse(t *testing.T) {
	t.Parallel()
	runs := []scanRun{
		{disguise: "plain", instances: 4, pool: 5, ownPools: true, public: true, overload: 5},
		{disguise: "cookie", instances: 4, pool: 5, ownPools: true, overload: 5},
		{disguise: "cookie", instances: 1, pool: 10, routesCannotBeSeen: true, overload: 6},
	}
	for disguise := range disguises {
		runs = append(runs, scanRun{disguise: disguise, instances: 1, pool: 5, overload: 6})
		if *long {
			for _, other := range [][2]int{{8, 5}, {1, 50}, {8, 50}, {8, 500}} {
				runs = append(runs, scanRun{disguise: disguise, instances: other[0], pool: other[1], overload: 6})
			}
		}
	}
	for _, run := range runs {
		name := fmt.Sprintf("%s, %d instances, pool of %d", run.disguise, run.instances, run.pool)
		subtest(t, name, func(t *testing.T) { run.play(New(t)) })
	}
}

func TestScanFindsNoWayRoundTheLimit(t *testing.T) {
	t.Parallel()
	for name, mount := range map[string]func(*App, *database){
		"paths of many shapes": func(a *App, db *database) { a.Route("/products/", checked, db.query) },
		"a long start to the page": func(a *App, db *database) {
			a.Route("/products/", checked, func(c Call) { c.Say(strings.Repeat("x", 33<<10)); db.query(c) })
		},
		"another mount on one path": func(a *App, db *database) {
			top := a.Endpoint(checked, Text("top"))
			a.Route("/products/", checked, func(c Call) {
				if c.R.URL.Path == "/products/top" {
					top.ServeHTTP(c.W, c.R)
				} else {
					db.query(c)
				}
			})
			a.Fetch("/products/top")
		},
		"another cache in front": func(a *App, db *database) {
			front := a.Instance()
			front.Options.Origin = core.Origin{MaxConcurrent: -1, MaxBypass: -1}
			a.Route("/products/", nethttpmw.New(front.Cache(), checked), checked, db.query)
		},
	} {
		subtest(t, name, func(t *testing.T) {
			a, db := New(t), newDatabase(5)
			a.Route("/reviews/{id}", checked, db.query)
			mount(a, db)
			s := &simulation{instances: []*App{a}}
			others := s.send(12, func(i int) *http.Request { return a.Request("GET", fmt.Sprint("/reviews/", i)) })
			time.Sleep(4 * time.Second)
			s.send(750, func(i int) *http.Request {
				section := "a"
				if name == "paths of many shapes" {
					section = fmt.Sprintf("%c%c", 'a'+i%10, 'a'+i/10%10)
				}
				return a.Request("GET", fmt.Sprint("/products/", section, "/missing-", i), "Cookie: x=1")
			})
			time.Sleep(2 * time.Second)
			s.measure(3*time.Second, others)
			if others.share() < 0.99 || others.p99() > 4*queryTime {
				t.Error(others)
			}
		})
	}
}

func TestHealthyOriginIsNotHeldBack(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		rate    float64
		latency func(i int, elapsed time.Duration) time.Duration
	}{
		"a slow route from cold": {1000, func(int, time.Duration) time.Duration { return 1500 * time.Millisecond }},
		"a route that becomes slower": {300, func(_ int, elapsed time.Duration) time.Duration {
			return queryTime * (1 + 2*min(elapsed/(2*time.Second), 1))
		}},
		"long polls among fast reads": {300, func(i int, _ time.Duration) time.Duration {
			return map[bool]time.Duration{true: 25 * time.Second, false: queryTime}[i%10 == 0]
		}},
	} {
		subtest(t, name, func(t *testing.T) {
			a, began := New(t), time.Now()
			a.Route("/p/{id}", everyones, func(c Call) { time.Sleep(tt.latency(c.N, time.Since(began))); c.Say("page") })
			s := &simulation{instances: []*App{a}}
			reads := s.send(tt.rate, func(i int) *http.Request { return a.Request("GET", fmt.Sprint("/p/", i)) })
			s.measure(6*time.Second, reads)
			if reads.share() < 1 {
				t.Error(reads)
			}
		})
	}
}

func TestJunkHostsDoNotPushOutRealPages(t *testing.T) {
	t.Parallel()
	subtest(t, "plain", func(t *testing.T) { floodWithHosts(t, Text(strings.Repeat("x", 4000))) })
	subtest(t, "with Vary", func(t *testing.T) { floodWithHosts(t, Text(strings.Repeat("x", 3300), "Vary: Accept-Language")) })
}

func floodWithHosts(t *testing.T, page Handler) {
	scale := size(5, 1) // at full size, 50,000 hosts against 32 MiB
	a, pages := New(t), 5000/scale
	a.Options.MaxMemory = int64(32<<20) / int64(scale)
	a.Route("/p/{id}", core.Policy{TTL: time.Hour, Public: true}, page)
	for i := range pages {
		a.Fetch(fmt.Sprint("/p/", i))
	}
	rng, lost := rand.New(rand.NewPCG(1, 1)), 0
	for i := range 10 * pages {
		a.Fetch(fmt.Sprint("/p/", rng.IntN(pages)), fmt.Sprint("Host: junk-", i, ".example"))
		if i%5 == 0 && !a.Fetch(fmt.Sprint("/p/", rng.IntN(pages))).Came(Hit) {
			lost++
		}
		time.Sleep(time.Millisecond)
	}
	t.Logf("%d of %d real hits were lost", lost, 2*pages)
	if lost > 2*pages/100 {
		t.Fail()
	}
	a.Fetch("/p/new") // this copy competes with the junk, and may lose
	a.Fetch("/p/new")
	time.Sleep(time.Second)
	a.Fetch("/p/new").Via(Hit)
}

// stalled is a client that never reads.
type stalled struct {
	*httptest.ResponseRecorder
	gone <-chan struct{}
}

func (s stalled) Write(p []byte) (int, error) { <-s.gone; return len(p), nil }

func TestClientsThatNeverReadHoldBoundedMemory(t *testing.T) {
	Run(t, func(a *App) {
		const maxMemory = 64 << 20
		a.Options.MaxMemory = maxMemory
		piece, clients := make([]byte, 64<<10), size(100, 300)
		a.Route("/big/{id}", everyones, func(c Call) {
			for range (4 << 20) / len(piece) {
				_, _ = c.W.Write(piece)
			}
		})
		a.Route("/small", everyones, Text(strings.Repeat("x", 20<<10)))
		gone, before := make(chan struct{}), heap.Live()
		for i := range clients {
			go a.Router().ServeHTTP(stalled{httptest.NewRecorder(), gone}, a.Request("GET", fmt.Sprint("/big/", i)))
			time.Sleep(10 * time.Millisecond)
		}
		if held := heap.Live() - before; held > 2*maxMemory {
			a.Errorf("%d clients hold %d MiB", clients, held>>20)
		} else {
			a.Logf("%d clients hold %d MiB", clients, held>>20)
		}
		a.Fetch("/small").Via(Stored)
		close(gone)
		time.Sleep(time.Second)
		a.Fetch("/big/last").Via(Stored)
	})
}

func TestClientsThatNeverReadLeaveOtherRoutesTheirBuffers(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.MaxMemory = 32 << 20
		page, gone := Text(strings.Repeat("x", 250<<10)), make(chan struct{})
		defer close(gone)
		a.Route("/big/{id}", everyones, page)
		a.Route("/home", everyones, page)
		for i := range 60 {
			go a.Router().ServeHTTP(stalled{httptest.NewRecorder(), gone}, a.Request("GET", fmt.Sprint("/big/", i)))
			time.Sleep(10 * time.Millisecond)
		}
		a.Fetch("/big/last").Via("fwd=miss; detail=buffers")
		a.Fetch("/home").Via(Stored)
	})
}
