package core_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// fleetOutages are the ways in which Redis goes away and returns with its data.
var fleetOutages = map[string]func(*redistest.Server, *redistest.Proxy) (begin, end func()){
	"killed":      func(s *redistest.Server, _ *redistest.Proxy) (_, _ func()) { return s.Kill, s.Restart },
	"frozen":      func(s *redistest.Server, _ *redistest.Proxy) (_, _ func()) { return s.Freeze, s.Thaw },
	"cut off":     func(_ *redistest.Server, p *redistest.Proxy) (_, _ func()) { return p.Cut, p.Heal },
	"unreachable": func(_ *redistest.Server, p *redistest.Proxy) (_, _ func()) { return p.Blackhole, p.Heal },
}

// fleetEachOutage runs test with each outage, and a default client that suffers it.
func fleetEachOutage(t *testing.T, test func(t *testing.T, f *shop, client *redis.Client, begin, end func())) {
	t.Parallel()
	for name, outage := range fleetOutages {
		subtest(t, name, func(t *testing.T) {
			server := redistest.Start(t)
			network := server.Proxy()
			begin, end := outage(server, network)
			test(t, newFleet(t).on(server), network.Client(), begin, end)
		})
	}
}

// redisCost is the most that the README lets Redis cost a request.
const redisCost = 100 * time.Millisecond

// takesAtMost checks how long call takes.
func takesAtMost(t *testing.T, limit time.Duration, what string, call func()) {
	t.Helper()
	start := time.Now()
	call()
	if took := time.Since(start); took > limit {
		t.Errorf("%s took %v, want at most %v", what, took, limit)
	}
}

func TestFleetStartsWithoutRedisAndUsesItLater(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *shop, client *redis.Client, begin, end func()) {
		begin()
		var in *instance
		takesAtMost(t, 250*time.Millisecond, "New", func() { in = f.joinThrough(client) })
		takesAtMost(t, redisCost, "a miss", func() { in.expectVersion("/p", 0) })
		in.expect("/p", Hit)
		end()
		f.awaitRedisUse(in)
	})
}

func TestFleetAnswersThroughARedisOutage(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *shop, client *redis.Client, begin, end func()) {
		in := f.joinThrough(client)
		f.warm("/warm", in)
		finish := f.startFill(in, "/in-flight")

		begin()
		takesAtMost(t, redisCost, "a fill under way", func() {
			if got := finish(); !got.is(0) {
				t.Errorf("the fill under way got %v", got)
			}
		})
		for range 20 {
			url := shopCold()
			takesAtMost(t, redisCost, "a miss", func() { in.expectVersion(url, 0) })
			in.expect(url, Hit)
		}
		in.expect("/warm", Hit)

		end()
		f.awaitRedisUse(in)
		in.expect("/warm", Hit)
	})
}

func TestFleetStopsAskingASlowRedis(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		in := f.joinThrough(network.Client())
		f.awaitRedisUse(in)

		network.Delay(75 * time.Millisecond) // each way
		in.get(shopCold()).Within(redisCost) // This one casts doubt, and a probe settles it.
		time.Sleep(redisCost)
		for range 20 {
			trips := network.Record(func() { in.expectVersion(shopCold(), 0); time.Sleep(100 * time.Millisecond) })
			if slices.ContainsFunc(slices.Concat(trips...), func(cmd Command) bool { return cmd.Mentions(fleetPrefix+"l:") || cmd[0] == "GETRANGE" && cmd[3] != "0" }) {
				t.Fatal("a miss asked Redis")
			}
		}
	})
}

func TestFleetDeliversAnInvalidationWhenRedisReturns(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *shop, client *redis.Client, begin, end func()) {
		const tagged, unasked = "/tagged?tag=sale", "/unasked"
		writer, other := f.joinThrough(client), f.join()
		for _, url := range []string{"/p", tagged, unasked} {
			f.warm(url, writer, other)
			f.write(url)
		}

		begin()
		takesAtMost(t, redisCost, "Invalidate", func() {
			if writer.Invalidate(t.Context(), "/p", unasked) == nil {
				t.Error("Invalidate returned nil")
			}
		})
		takesAtMost(t, redisCost, "InvalidateTags", func() {
			if writer.InvalidateTags(t.Context(), "sale") == nil {
				t.Error("InvalidateTags returned nil")
			}
		})
		writer.expectVersion("/p", 1)
		writer.expectVersion(tagged, 1)

		end()
		writer.expectVersion(unasked, 1) // though Redis may still hold the old entry
		for _, url := range []string{"/p", tagged, unasked} {
			other.await(url, 1)
			f.join().expectVersion(url, 1)
		}
	})
}

func TestFleetDeliversMoreInvalidationsThanItCanQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		writer, other := f.joinThrough(network.Client()), f.join()
		f.warm("/first", other)
		f.warm("/last", other)

		network.Cut()
		_ = writer.Invalidate(t.Context(), "/first")
		_ = writer.Invalidate(t.Context(), fleetNames("/other/", 0, size(66_000, 1_000_000))...)
		_ = writer.Invalidate(t.Context(), "/last")
		f.write("/first")
		f.write("/last")
		network.Heal()
		other.await("/first", 1)
		other.await("/last", 1)
	})
}

func fleetNames(prefix string, from, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, from+i)
	}
	return names
}

func TestFleetDeliversAnInvalidationWhoseCallerHasGone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		writer, other := f.join(), f.join()
		f.warm("/p", writer, other)

		version := f.write("/p")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_ = writer.Invalidate(ctx, "/p")
		writer.expectVersion("/p", version)
		other.await("/p", version)
	})
}

func TestFleetInstanceThatWasCutOffCatchesUpAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*redistest.Proxy){
		"cut":       (*redistest.Proxy).Cut,
		"blackhole": (*redistest.Proxy).Blackhole,
	} {
		subtest(t, name, func(t *testing.T) {
			server := redistest.Start(t)
			network := server.Proxy()
			f := newFleet(t).on(server)
			writer, absent := f.join(), f.joinThrough(network.Client())
			for _, url := range []string{"/p", fleetSale, "/untouched"} {
				f.warm(url, absent)
			}

			cut(network)
			f.write("/p")
			f.write(fleetSale)
			writer.invalidate(fleetByURL, "/p")
			for i := range 300 {
				writer.invalidate(fleetByURL, fmt.Sprint("/other/", i))
			}
			writer.invalidate(fleetByTag, fleetSale)
			network.Heal()

			absent.await("/p", 1)
			absent.await(fleetSale, 1)
			absent.expect("/untouched", Hit)
		})
	}
}

func TestFleetInstanceThatMissedMoreThanTheLogHoldsServesNothingOld(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Real(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		writer, absent := f.join(), f.joinThrough(network.Client())
		f.warm("/p", absent)

		network.Cut()
		version := f.write("/p")
		writer.invalidate(fleetByURL, "/p")
		writer.overflowLog()
		network.Heal()
		absent.await("/p", version)
	})
}

func TestFleetInvalidatesWithoutPubSub(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		writer, deaf := f.join(), f.joinThrough(network.Client())
		f.warm(fleetSale, deaf)

		network.CutSubscriptions()
		version := f.write(fleetSale)
		writer.invalidate(form, fleetSale)
		deaf.await(fleetSale, version)
	}, fleetHardForms)
}

func TestFleetInstanceWithoutRedisIsBoundedByLocalTTL(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		f.Options.LocalTTL = 300 * time.Millisecond
		absent := f.joinThrough(network.Client())
		f.warm("/from-redis", absent)
		network.Cut()
		absent.remember("/from-handler")

		f.write("/from-redis")
		f.write("/from-handler")
		time.Sleep(f.Options.LocalTTL)
		absent.expectVersion("/from-redis", 1)
		absent.expectVersion("/from-handler", 1)
	})
}

func TestFleetKeepsItsMemoryWhenRedisRestarts(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*redistest.Server){
		"with its data": (*redistest.Server).Restart,
		"empty":         (*redistest.Server).RestartEmpty,
	} {
		subtest(t, name, func(t *testing.T) {
			server := redistest.Start(t)
			f := newFleet(t).on(server)
			a, b := f.join(), f.join()
			f.warm("/p", a, b)
			f.barrier(a, b)

			restart(server)
			f.awaitRedisUse(a)
			f.awaitRedisUse(b)
			f.barrier(a, b)
			a.expect("/p", Hit)
			b.expect("/p", Hit)

			version := f.write("/p")
			a.invalidate(fleetByURL, "/p")
			b.await("/p", version)
		})
	}
}

// It counts goroutines, so it is not parallel.
func TestFleetCloseStopsEveryGoroutineAndLeavesTheClientOpen(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server := redistest.Real(t) // miniredis has goroutines of its own.
		client := server.Client()
		f := newFleet(t).on(server)
		before := goleak.IgnoreCurrent()

		a, b := f.joinThrough(client), f.joinThrough(client)
		f.warm(fleetSale, a, b)
		f.barrier(a, b)
		a.get("/still-being-stored")
		for _, in := range []*instance{a, b} {
			if err := in.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
		}

		synctest.Wait()
		goleak.VerifyNone(t, before, redistest.IgnoreLinks)
		if err := client.Ping(t.Context()).Err(); err != nil {
			t.Errorf("the client after Close: %v", err)
		}
	})
}

func TestFleetCloseDoesNotWaitForRedis(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *shop, client *redis.Client, begin, _ func()) {
		in := f.joinThrough(client)
		f.awaitRedisUse(in)
		finish := f.startFill(in, "/p")
		begin()
		finish()
		_ = in.Invalidate(t.Context(), "/q")
		takesAtMost(t, redisCost+500*time.Millisecond, "Close", func() { _ = in.Close() })
	})
}
