package core_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func shadowOf(a *App) core.ShadowStats {
	synctest.Wait()
	return *a.Cache().Stats().Routes[0].Shadow
}

func TestShadowGivesEveryRequestWhatItWouldGetWithoutTheCache(t *testing.T) {
	echoes := func(c Call) {
		body, _ := io.ReadAll(c.R.Body)
		c.Say(c.R.RequestURI, c.R.Header["Cookie"], c.R.Header["If-None-Match"], c.R.Header["Referer"], string(body))
	}
	Table(t, map[string]Handler{
		"the request": echoes,
		"a file":      File("0123456789", `Etag: "1"`),
		"large":       Text(strings.Repeat("x", 3<<10)),
		"an error":    func(c Call) { c.Set("Retry-After: 1"); c.W.WriteHeader(503) },
		"nothing":     func(c Call) { c.W.Header()["x-seen"] = []string{"yes"} },
		"trailers":    func(c Call) { c.Set("Trailer: X-Sum"); c.Say("body"); c.Set("X-Sum: 4") },
		"pieces":      func(c Call) { c.Say("one"); c.Flush(); c.Say(strings.Repeat("x", 3<<10)); c.Say("three") },
		"a panic":     func(c Call) { c.Set("X-Seen: yes"); panic("oops") },
	}, func(a *App, handler Handler) {
		a.Options.MaxBody = 1 << 10
		bare := a.Sibling()
		a.Route("/p", Recovery(a), core.Policy{
			TTL: time.Hour, Public: true, Shadow: true, IgnoreQuery: []string{"gclid"}, Exists: func(*http.Request) bool { return false },
			IsRead: func(*http.Request, []byte) bool { return true },
		}, handler)
		bare.Route("/p", Recovery(bare), handler)
		for _, headers := range [][]string{nil, nil, {"Cookie: s=1", "Referer: /x"}, {`If-None-Match: "1"`}, {"Range: bytes=1-2"}} {
			for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut} {
				send := func(to *App) string {
					r := to.Request(method, "/p?gclid=1", headers...)
					if method[0] == 'P' {
						r = WithBody(r, "text")
					}
					got := to.Await(to.Start(r))[0]
					return fmt.Sprint(got.Status, got.Header, got.Body, got.Trailer, got.Err)
				}
				a.Equal(fmt.Sprint(method, headers), send(a), send(bare))
			}
		}
	})
}

func TestShadowHoldsNoStreamBack(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Shadow: true}, func(c Call) {
			c.Say("first\n")
			c.Flush()
			<-c.R.Context().Done()
		})
		line, err := bufio.NewReader(a.Open("/p")).ReadString('\n')
		a.Check(err)
		a.Equal("the first line", line, "first\n")
	})
}

func TestShadowLetsAConnectionBeUpgraded(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Shadow: true}, func(c Call) {
			if conn, err := websocket.Accept(c.W, c.R, nil); err == nil {
				_ = conn.Write(c.R.Context(), websocket.MessageText, []byte("hello"))
				_ = conn.CloseNow()
			}
		})
		ctx, cancel := context.WithTimeout(a.Context(), time.Minute)
		defer cancel()
		conn, _, err := websocket.Dial(ctx, "http://"+Host+"/p", &websocket.DialOptions{HTTPClient: a.Client()})
		a.Check(err)
		defer func() { _ = conn.CloseNow() }()
		_, message, _ := conn.Read(ctx)
		a.Equal("the message", string(message), "hello")
	})
}

func TestShadowLeavesARouteToItsOwnLiveMount(t *testing.T) {
	Each(t, func(a *App) {
		a.Use(core.Policy{Name: "all", TTL: time.Hour, Shadow: true})
		a.Route("/live", core.Policy{Name: "live", TTL: time.Hour, Public: true, Audit: 1}, Text("page"))
		a.Route("/other", Text("page"))
		report, _ := a.Attach().Warm(a.Context(), slices.Values([]string{"/live", "/other"}), core.WarmOptions{Site: shopSite})
		a.Equal("warmed and uncacheable", fmt.Sprint(report.Warmed, report.Uncacheable), "1 1")
		a.Get("/live").Via(Hit)
		a.Get("/other")
		a.Equal("reads in shadow", shadowOf(a).Reads, 1)
		a.Equal("checks of the live route", a.Cache().Stats().Routes[1].Audit.Same, 1)
	})
}

func TestShadowAppliesNoLimit(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin = core.Origin{MaxConcurrent: 1, MaxBypass: 1, Rate: 1, MaxWait: -1}
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Shadow: true}, Slow(Text("page")))
		a.Check(a.Cache().SetShare(a.Context(), 0))
		for _, r := range a.Together(200, "/p") {
			r.Is(200, "page").After(Work)
		}
		a.WantCalls(200)
		s := shadowOf(a)
		a.Equal("reads, hits, time and time saved", fmt.Sprint(s.Reads, s.Hits, s.OriginTime, s.Saved), "200 199 20s 19.9s")
	})
}

func TestShadowStoresNothingThatALiveInstanceServes(t *testing.T) {
	Run(t, func(a *App) {
		p := core.Policy{TTL: time.Hour, Public: true}
		live := a.WithRedis().Instance()
		live.Route("/p", p, Text("live"))
		p.Shadow = true
		a.Route("/p", p, Text("the shadow's secret"))
		a.Get("/p")
		a.Get("/p")
		a.Equal("hits", shadowOf(a).Hits, 1)
		keys := a.Redis.Do("KEYS", "*:e:*").([]any)
		if len(keys) != 1 || strings.Contains(fmt.Sprint(a.Redis.Do("GET", keys[0])), "secret") {
			t.Errorf("Redis has the entries %v, or a response's text", keys)
		}
		live.Get("/p").Is(200, "live").Via(Stored)

		t.Log("a write that a shadow passes on still ends the live copy")
		a.Do(http.MethodPut, "/p")
		time.Sleep(promise)
		live.Get("/p").Via(Stored)
	})
}

func TestShadowStaysWithinMaxMemory(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.MaxMemory = 1 << 20
		a.Route("/p/{id}", core.Policy{TTL: time.Minute, Shadow: true}, Text(strings.Repeat("x", 4<<10)))
		for i := range 2000 {
			a.Fetch(fmt.Sprint("/p/", i, "?page=", i))
			synctest.Wait()
			if i == 100 && a.Cache().Stats().Memory.Bytes < 100*4<<10 {
				t.Error("its entries count for less than their responses would")
			}
		}
		if m := a.Cache().Stats().Memory; m.Bytes > m.Limit || m.Evictions < 1500 {
			t.Errorf("memory: %+v", m)
		}
	})
}

func TestShadowAddsNothingToTheForecast(t *testing.T) {
	for _, source := range []string{"memory", "redis"} {
		subtest(t, source, func(t *testing.T) {
			a := New(t)
			if source == "redis" {
				a.WithRedis()
			}
			a.Route("/live", core.Policy{TTL: time.Minute, Public: true}, Text("page"))
			a.Route("/p", core.Policy{TTL: time.Minute, Shadow: true}, Text("page"))
			a.Get("/live")
			a.Get("/p")
			f, err := a.Cache().Forecast(a.Context())
			a.Check(err)
			a.Equal("of Redis, and entries", fmt.Sprint(f.Fleet, f.Entries), fmt.Sprint(source == "redis", 1))
		})
	}
}

func TestShadowNamesNoKeyThatOnlyOneAnswerHas(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Shadow: true}, Sequence(Text(`{"by":{"ann":1}}`), Text(`{"by":{"bo":1}}`)))
		a.Get("/p")
		a.Get("/p")
		a.Equal("what differs", shadowOf(a).Differs, "[$.by.*]")
	})
}

// A shadowScene is some traffic. Unless it says otherwise, its pages are the same for everyone.
type shadowScene struct {
	policy    core.Policy
	instances int
	memory    int64
	writes    int // of a thousand requests
	signedIn  int // likewise
	page      func(c Call, version int64)
	url       func(n uint64, r *rand.Rand) string
}

// play sends 4,000 requests in 80 s, from 400 visitors, for 300 pages of Zipf popularity.
func (s shadowScene) play(t *testing.T, inShadow bool) (fleet []*App) {
	a := New(t)
	a.Options.MaxMemory, s.policy.Shadow = s.memory, inShadow
	if s.instances > 1 {
		a.WithRedis()
	}
	var versions sync.Map
	version := func(r *http.Request) *atomic.Int64 {
		v, _ := versions.LoadOrStore(r.URL.Path, new(atomic.Int64))
		return v.(*atomic.Int64)
	}
	a.Route("/p/{id}", s.policy, func(c Call) {
		v := version(c.R).Load()
		time.Sleep(50 * time.Millisecond)
		switch {
		case c.R.Method == http.MethodPut:
			version(c.R).Add(1)
		case s.page != nil:
			s.page(c, v)
		default:
			c.Say(`{"version":`, v, `,"text":"`, strings.Repeat("x", 2<<10), `"}`)
		}
	})
	fleet = a.Fleet(max(s.instances, 1))
	for _, in := range fleet {
		in.Attach()
	}

	random := rand.New(rand.NewPCG(3, 3))
	pages := rand.NewZipf(random, 1.1, 1, 299)
	var requests sync.WaitGroup
	for i := range 4000 {
		in, visitor, n := fleet[i%len(fleet)], random.IntN(400), pages.Uint64()
		method, url, headers := http.MethodGet, fmt.Sprint("/p/", n), []string{From(fmt.Sprintf("203.0.%d.%d", visitor/200, visitor%200))}
		if s.url != nil {
			url = s.url(n, random)
		}
		if visitor*1000/400 < s.signedIn {
			headers = append(headers, fmt.Sprint("Cookie: session=", visitor))
		}
		if random.IntN(1000) < s.writes {
			method = http.MethodPut
		}
		requests.Go(func() { in.Serve(in.Request(method, url, headers...)) })
		time.Sleep(20 * time.Millisecond)
	}
	requests.Wait()
	time.Sleep(time.Second)
	return fleet
}

func TestShadowPredictsTheHitRateOfALiveRun(t *testing.T) {
	t.Parallel()
	for name, scene := range map[string]shadowScene{
		"default":       {policy: core.Policy{TTL: 10 * time.Second}, signedIn: 300},
		"public":        {policy: core.Policy{TTL: 5 * time.Second, Public: true}, signedIn: 300},
		"logical":       {policy: core.Policy{TTL: 5 * time.Second, Refresh: core.Logical}},
		"writes":        {policy: core.Policy{TTL: time.Minute}, writes: 50},
		"little memory": {policy: core.Policy{TTL: time.Minute, Public: true}, memory: 200 << 10},
		"a fleet":       {policy: core.Policy{TTL: 20 * time.Second}, instances: 3, writes: 20},
		"per client":    {policy: core.Policy{TTL: time.Minute}, page: func(c Call, _ int64) { c.Say(c.R.RemoteAddr[:9]) }},
		"timestamps":    {policy: core.Policy{TTL: 10 * time.Second}, page: func(c Call, _ int64) { c.Say(time.Now().Format(time.DateTime)) }},
		"scope": {signedIn: 500, policy: core.Policy{TTL: time.Minute, Public: true, Scope: func(r *http.Request) string {
			return r.Header.Get("Cookie")
		}}},
	} {
		subtest(t, name, func(t *testing.T) {
			var hits, reads, wouldHit, wouldRead uint64
			for _, in := range scene.play(t, false) {
				r := in.Cache().Stats().Routes[0]
				hits += r.Memory + r.Redis + r.Joined + r.Stale
			}
			for _, in := range scene.play(t, true) {
				s := shadowOf(in)
				wouldHit, wouldRead, reads = wouldHit+s.Hits, wouldRead+s.Reads, reads+s.Reads+s.Dropped
			}
			live, predicted := 100*float64(hits)/float64(reads), 100*float64(wouldHit)/float64(wouldRead)
			t.Logf("live %.1f%%, predicted %.1f%%", live, predicted)
			if math.Abs(live-predicted) > 3 {
				t.Error("they are over 3 points apart")
			}
		})
	}
}

func TestShadowNamesTheChangeThatWouldHelpMost(t *testing.T) {
	t.Parallel()
	hour := core.Policy{TTL: time.Hour, Public: true}
	personal := func(c Call, _ int64) { c.Say(`{"user":"`, c.R.Header.Get("Cookie"), `"}`) }
	tracked := func(n uint64, r *rand.Rand) string { return fmt.Sprint("/p/", n, "?gclid=", r.Int()) }
	for want, scene := range map[string]shadowScene{
		"the same for 400 different clients: Policy.Public would take hits from 4": {policy: core.Policy{TTL: time.Hour}, signedIn: 450},

		"a Policy.Scope for each user would take": {
			policy: core.Policy{TTL: time.Hour}, signedIn: 1000, page: personal, url: func(uint64, *rand.Rand) string { return "/p/me" },
		},
		"a Policy.TTL of 1m0s would take":          {policy: core.Policy{TTL: time.Second, Public: true}},
		`"gclid" in Policy.IgnoreQuery would take`: {policy: hour, url: tracked},
		"wrong in $.user, which differs from one":  {policy: hour, signedIn: 300, page: personal},
		"out of date in $.period: invalidate":      {policy: hour, page: func(c Call, _ int64) { c.Say(`{"period":`, time.Now().Unix()/30, `}`) }},
		"100% of the reads would not have been cached: the response sets a cookie": {
			policy: hour, page: func(c Call, _ int64) { c.Set("Set-Cookie: a=1"); c.Say("page") },
		},
		"": {policy: hour, url: tracked, page: func(c Call, _ int64) { c.Say(c.R.URL.RawQuery) }},
	} {
		subtest(t, want, func(t *testing.T) {
			s := shadowOf(scene.play(t, true)[0])
			t.Log(s.Advice)
			if !strings.Contains(s.Advice, want) || want == "" && s.Advice != "" {
				t.Errorf("got %+v", s)
			}
			if wrong := strings.Contains(want, " in $"); wrong != (s.Wrong > 0) {
				t.Errorf("%d answers would have been wrong", s.Wrong)
			}
		})
	}
}
