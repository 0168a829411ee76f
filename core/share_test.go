package core_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func (in *instance) setShare(share float64) {
	in.shop.Helper()
	in.shop.Check(in.SetShare(in.shop.Context(), share))
}

func (in *instance) share() float64 { return in.Stats().Fleet.Share }

func (in *instance) awaitShare(share float64) {
	in.shop.Helper()
	in.shop.soon(fmt.Sprint("the share is ", share), func() bool { return in.share() == share })
}

// admitted returns which of 200 clients can fetch a cold page.
func (in *instance) admitted() (clients []int) {
	for i := range 200 {
		if in.spend(strconv.Itoa(i), 1) == 1 {
			clients = append(clients, i)
		}
	}
	return clients
}

func TestShareZeroAnswersFromTheCacheAlone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t)
		s.policy = core.Policy{TTL: time.Minute, Public: true, Refresh: core.Logical, StaleIfError: time.Hour}
		s.policy.Fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "99") })
		in := s.join()
		in.get("/p/1")
		in.pin("/p/pinned", time.Second)
		in.setShare(0)

		in.expect("/p/1", Hit)
		if got := in.expect("/p/2", Shed); got.version != 99 {
			t.Errorf("got %v, want the fallback", got)
		}
		in.expect("/p/2", Shed, "Range: bytes=0-1")
		time.Sleep(70 * time.Second)
		in.expect("/p/1", "hit; detail=stale")
		time.Sleep(70 * time.Second)
		in.expect("/p/1", "hit; detail=backup")
		in.expect("/p/pinned", Hit)
		s.WantCalls(2)

		in.warm(shopPages(1), core.WarmOptions{})
		in.expect("/p/0", Hit)
		if in.do(s.Request(http.MethodPost, "/p/9")).version != 0 {
			t.Error("a write was refused")
		}
		in.setShare(1)
		in.expect("/p/2", Stored)
	})
}

func TestShareAdmitsTheSameClientsEverywhereAndMoreAsItRises(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		s.Options.Origin.Client = shopByHeader
		a, b := s.join(), s.join()
		a.setShare(0.1)
		if s.Redis == nil {
			b.setShare(0.1)
		}
		b.awaitShare(0.1)
		few := a.admitted()
		if len(few) < 10 || len(few) > 30 || !slices.Equal(few, b.admitted()) {
			t.Errorf("a share of 0.1 admits %v on one instance, and %v on another", few, b.admitted())
		}
		a.setShare(0.5)
		half := a.admitted()
		if len(half) < 80 || len(half) > 120 || slices.ContainsFunc(few, func(i int) bool { return !slices.Contains(half, i) }) {
			t.Errorf("a share of 0.5 admits %v", half)
		}
	})
}

func TestShareMustBeFromZeroToOne(t *testing.T) {
	in := newShop(t).join()
	for _, share := range []float64{-0.1, 50, math.NaN()} {
		if err := in.SetShare(t.Context(), share); err == nil || in.share() != 1 {
			t.Errorf("SetShare(%v) = %v", share, err)
		}
	}
}

func TestShareReachesNewcomersAndSurvivesTheLossOfRedis(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		s.join().setShare(0)
		s.join().expect("/p/1", Shed)
		s.Redis.RestartEmpty()
		s.join().awaitShare(0)
	})
}

func TestShareWorksWhileRedisIsAway(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		a, b := s.join(), s.join()
		s.Redis.Kill()
		if a.SetShare(t.Context(), 0) == nil {
			t.Error("SetShare succeeded without Redis")
		}
		if got := a.expect("/p/1", Shed); got.Status != http.StatusServiceUnavailable || got.Header.Get("Retry-After") == "" {
			t.Errorf("got %v", got)
		}
		s.Redis.Restart()
		b.awaitShare(0)
	})
}

// traffic sends ten hits and ten misses at each interval, until stop. One miss is
// by a client whom a share of 1% admits, and the others by clients spread evenly
// over the rest. The origin fails whenever failing says so.
func (in *instance) traffic(every time.Duration, failing func() bool) (stop func()) {
	in.warm(shopPages(1), core.WarmOptions{})
	in.shop.hook(func(w http.ResponseWriter, _ *http.Request) bool {
		if failing() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return false
	})
	var clients [10]string
	for i := 0; slices.Contains(clients[:], ""); i++ {
		// This is how the switch places a client between 0 and 1.
		sum := sha256.Sum256([]byte(strconv.Itoa(i)))
		if place := 10 * float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32); place-math.Floor(place) < 0.1 {
			clients[int(place)] = strconv.Itoa(i)
		}
	}
	ctx, cancel := context.WithCancel(in.shop.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for time.Sleep(every / 2); ctx.Err() == nil; time.Sleep(every) {
			for _, client := range clients {
				in.spend(client, 1)
			}
			in.ask("/p/0", 10)
		}
	})
	return func() { cancel(); sending.Wait() }
}

func TestRamp(t *testing.T) {
	type state struct {
		share   float64
		elapsed time.Duration
	}
	always, never := func(state) bool { return true }, func(state) bool { return false }
	for name, test := range map[string]struct {
		from    float64
		hitRate float64
		failing func(state) bool // whether the origin answers 500; nil: no traffic
		meddle  func(*instance, context.CancelFunc)
		share   float64
		steps   int
		seconds int
		reason  string
	}{
		"opens fully, whatever the hit rate": {failing: never, share: 1, steps: 5, seconds: 50},
		"waits at its first step":            {failing: func(s state) bool { return s.elapsed < 30*time.Second }, share: 1, steps: 5, seconds: 80},
		"goes back to the last step that held": {failing: func(s state) bool { return s.share > 0.25 },
			share: 0.25, steps: 4, seconds: 40, reason: "origin calls failed, queued or found no room at a share of 50%"},
		"holds a hit rate that it is given": {failing: never, hitRate: 0.7,
			share: 0.25, steps: 4, seconds: 40, reason: "the hit rate was 6"},
		"closes again at the deadline": {failing: always, share: 0, steps: 1, seconds: 120, reason: "deadline passed while"},
		"never opens by failing":       {from: 1, failing: always, share: 0.01, steps: 1, seconds: 120, reason: "deadline"},
		"takes silence for no proof":   {share: 0, steps: 1, seconds: 120, reason: "too few requests"},
		"yields to the switch": {failing: never, meddle: func(in *instance, _ context.CancelFunc) { in.setShare(0) },
			share: 0, steps: 3, seconds: 25, reason: "someone else"},
		"goes back when cancelled": {failing: never, meddle: func(_ *instance, cancel context.CancelFunc) { cancel() },
			share: 0.05, steps: 3, seconds: 25, reason: "canceled"},
		"ends with the cache": {failing: never, meddle: func(in *instance, _ context.CancelFunc) { _ = in.Close() },
			share: 0.05, steps: 3, seconds: 25, reason: "closed"},
	} {
		subtest(t, name, func(t *testing.T) {
			s := newShop(t)
			s.Options.Origin.Client = shopByHeader
			in, start := s.join(), time.Now()
			if test.failing != nil {
				defer in.traffic(time.Second, func() bool { return test.failing(state{in.share(), time.Since(start)}) })()
			}
			in.setShare(test.from)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if test.meddle != nil {
				time.AfterFunc(25*time.Second, func() { test.meddle(in, cancel) })
			}
			got, err := in.Ramp(ctx, core.RampOptions{HitRate: test.hitRate, Deadline: 2 * time.Minute})
			if took := time.Since(start); got.Share != test.share || in.share() != test.share || len(got.Steps) != test.steps ||
				got.Steps[0].Share != 0.01 || int(took.Seconds()) != test.seconds ||
				!strings.Contains(got.Reason, test.reason) || (err == nil) != (test.reason == "") {
				t.Errorf("after %v: %v\n%+v", took, err, got)
			}
		})
	}
}

func TestRampDoesNotGoBackToAStepThatLetNobodyIn(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin.Client = func(*http.Request) string { return "the only one" }
		a.Route("/p", everyones, Status(500))
		a.Check(a.Cache().SetShare(a.Context(), 0))
		a.Router()
		go func() {
			for ; a.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
				a.Fetch("/p")
			}
		}()
		if report, err := a.Cache().Ramp(a.Context(), core.RampOptions{Steps: []float64{0.0001, 0.0002, 1}}); err == nil || report.Share != 0 {
			a.Errorf("%+v, %v", report, err)
		}
		a.Cleanup(func() { time.Sleep(time.Second) })
	})
}

func TestRampNamesABadOption(t *testing.T) {
	in := newShop(t).join()
	for field, all := range map[string][]core.RampOptions{
		"Steps":   {{Steps: []float64{0.5, 0.1}}, {Steps: []float64{0, 1}}, {Steps: []float64{1, 50}}, {Steps: []float64{math.NaN()}}},
		"HitRate": {{HitRate: 90}},
		"Hold":    {{Hold: -1}},
	} {
		for _, o := range all {
			o.Deadline = time.Millisecond
			if _, err := in.Ramp(t.Context(), o); err == nil || !strings.Contains(err.Error(), "RampOptions."+field) || in.share() != 1 {
				t.Errorf("Ramp(%+v) = %v", o, err)
			}
		}
	}
}

func TestRampJudgesAndMovesTheWholeFleet(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		s.Options.Origin.Client = shopByHeader
		idle, busy := s.join(), s.join()
		idle.setShare(0)
		busy.awaitShare(0)
		defer busy.traffic(20*time.Millisecond, func() bool { return busy.share() == 1 })()

		got, err := idle.Ramp(t.Context(), core.RampOptions{Steps: []float64{0.01, 0.5, 1}, Hold: time.Second, Deadline: time.Minute})
		if err == nil || got.Share != 0.5 || !strings.Contains(got.Reason, "at a share of 100%") {
			t.Fatalf("%v\n%+v", err, got)
		}
		busy.awaitShare(0.5)
	})
}

func TestRampDoesNotOpenWhileRedisIsAway(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		in := s.join()
		in.setShare(0)
		defer in.traffic(10*time.Millisecond, func() bool { return false })()
		s.Redis.Kill()
		got, err := in.Ramp(t.Context(), core.RampOptions{Hold: 50 * time.Millisecond, Deadline: 300 * time.Millisecond})
		if err == nil || got.Share != 0 || !strings.Contains(got.Reason, "Redis") {
			t.Errorf("%v\n%+v", err, got)
		}
	})
}

func TestRampDoesNotUndoASwitchThatItHasNotHeardOf(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		proxy := s.Redis.Proxy()
		ramping, other := s.joinThrough(proxy.Client()), s.join()
		proxy.Cut()
		other.setShare(0)
		_, _ = ramping.Ramp(t.Context(), core.RampOptions{Deadline: time.Millisecond})
		proxy.Heal()
		ramping.awaitShare(0)
	})
}

func TestRampShowsOnEveryInstance(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		s.Options.Origin.Client = shopByHeader
		a, b, start := s.join(), s.join(), time.Now()
		host, _ := os.Hostname()
		expect := func(at time.Duration, step int, share float64, waiting string) {
			t.Helper()
			time.Sleep(time.Until(start.Add(at)))
			for _, in := range []*instance{a, b} {
				r := in.Stats().Fleet.Ramp
				if r == nil || r.Host != host || r.Self != (in == a) || r.Step != step || r.Steps != 3 || r.Share != share || r.Target != 0.9 ||
					!r.Deadline.Equal(start.Add(10*time.Minute)) || !strings.Contains(r.Waiting, waiting) {
					t.Errorf("after %v: %+v; want step %d, waiting for %q", at, r, step, waiting)
				}
			}
		}
		go a.Ramp(t.Context(), core.RampOptions{Steps: []float64{0.01, 0.5, 0.9}}) //nolint:errcheck // The share tells.
		expect(time.Second, 1, 0.01, "10s")
		expect(11*time.Second, 1, 0.01, "more requests")
		defer b.traffic(time.Second, func() bool { return time.Since(start) < 29*time.Second })()
		expect(21*time.Second, 1, 0.01, "origin calls failed")
		expect(41*time.Second, 2, 0.5, "10s")
		time.Sleep(20 * time.Second)
		if a.Stats().Fleet.Ramp != nil || b.Stats().Fleet.Ramp != nil || b.share() != 0.9 {
			t.Errorf("at the end: %+v", b.Stats().Fleet)
		}
	})
}

func TestRampOfALostInstanceIsForgotten(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		proxy := s.Redis.Proxy()
		a, b := s.joinThrough(proxy.Client()), s.join()
		go a.Ramp(t.Context(), core.RampOptions{}) //nolint:errcheck // It ends with the test.
		s.soon("the ramp shows", func() bool { return b.Stats().Fleet.Ramp != nil })
		proxy.Cut()
		time.Sleep(4 * time.Second)
		if r := b.Stats().Fleet.Ramp; r != nil {
			t.Errorf("the other instance still shows %+v", r)
		}
		time.Sleep(7 * time.Second)
		if r := a.Stats().Fleet.Ramp; r == nil || !strings.Contains(r.Waiting, "Redis") {
			t.Errorf("its own instance shows %+v", r)
		}
	})
}

func TestRampShowsUnderTheLeastACLAndPastDamage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRestricted(t, "")
		a, b := r.join(), r.join()
		state := r.Redis.Do("KEYS", "*}state").([]any)[0]
		for _, text := range []string{"", "junk", `NOW other 2 {"step": 1}`, "NOW other 1 {", `9999999999999 other 1 {"step": 1}`} {
			text = strings.Replace(text, "NOW", fmt.Sprint(r.Redis.Do("EVAL", "return redis.call('TIME')[1]", 0), "000"), 1)
			r.Redis.Do("HSET", state, "ramp", text)
			time.Sleep(time.Second)
			r.Equal(text+" is ignored", b.Stats().Fleet.Ramp == nil, true)
		}
		ctx, cancel := context.WithCancel(t.Context())
		go a.Ramp(ctx, core.RampOptions{}) //nolint:errcheck // It is cancelled.
		r.soon("the ramp shows", func() bool { return b.Stats().Fleet.Ramp != nil })
		cancel()
		r.soon("the ramp is gone", func() bool { return b.Stats().Fleet.Ramp == nil })
		r.Equal("what the server has refused", r.Redis.Do("ACL", "LOG"), "[]")
	})
}

func TestRampStopsWhenSomeoneSetsTheShareThatItIsAt(t *testing.T) {
	shopBothWays(t, func(t *testing.T, s *shop) {
		a := s.join()
		other := a
		if s.Redis != nil {
			other = s.join()
		}
		time.AfterFunc(5*time.Second, func() { other.setShare(0.01) })
		if got, _ := a.Ramp(t.Context(), core.RampOptions{}); !strings.Contains(got.Reason, "someone else") || got.Share != 0.01 {
			t.Errorf("%+v", got)
		}
	})
}
