package core_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/seawall/seawall/core/internal/redistest"
)

// fleetOutages are the ways in which Redis goes away and returns with its data.
var fleetOutages = map[string]func(*redistest.Server, *redistest.Proxy) (begin, end func()){
	"killed":      func(s *redistest.Server, _ *redistest.Proxy) (_, _ func()) { return s.Kill, s.Restart },
	"frozen":      func(s *redistest.Server, _ *redistest.Proxy) (_, _ func()) { return s.Freeze, s.Thaw },
	"cut off":     func(_ *redistest.Server, p *redistest.Proxy) (_, _ func()) { return p.Cut, p.Heal },
	"unreachable": func(_ *redistest.Server, p *redistest.Proxy) (_, _ func()) { return p.Blackhole, p.Heal },
}

// fleetEachOutage runs test with each outage, and a default client that suffers it.
func fleetEachOutage(t *testing.T, test func(t *testing.T, f *fleet, client *redis.Client, begin, end func())) {
	t.Parallel()
	for name, outage := range fleetOutages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			network := server.Proxy()
			begin, end := outage(server, network)
			test(t, newFleet(t, server.Client()), network.Client(), begin, end)
		})
	}
}

// fleetUnstalled fails if call sits out the client's own timeout.
// BenchmarkFleetStall measures how long it does take.
func fleetUnstalled(t *testing.T, client *redis.Client, what string, call func()) {
	t.Helper()
	start := time.Now()
	call()
	if took := time.Since(start); took >= client.Options().ReadTimeout*3/4 {
		t.Errorf("%s took %v", what, took)
	}
}

func TestFleetStartsWithoutRedisAndUsesItLater(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *fleet, client *redis.Client, begin, end func()) {
		begin()
		var in *fleetInstance
		fleetUnstalled(t, client, "New", func() { in = f.join(client) })
		fleetUnstalled(t, client, "a miss", func() { in.expect("/p", 0) })
		in.expectInMemory("/p")
		end()
		f.awaitRedisUse(in)
	})
}

func TestFleetAnswersThroughARedisOutage(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *fleet, client *redis.Client, begin, end func()) {
		in := f.join(client)
		f.warm("/warm", in)
		finish := f.startFill(in, "/in-flight")

		begin()
		fleetUnstalled(t, client, "a fill under way", func() {
			if got := finish(); !got.is(0) {
				t.Errorf("the fill under way got %v", got)
			}
		})
		for range 20 {
			url := fleetNewURL()
			fleetUnstalled(t, client, "a miss", func() { in.expect(url, 0) })
			in.expectInMemory(url)
		}
		in.expectInMemory("/warm")

		end()
		f.awaitRedisUse(in)
		in.expectInMemory("/warm")
	})
}

func TestFleetStopsAskingASlowRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	in := f.join(network.Client())
	f.awaitRedisUse(in)

	network.Delay(75 * time.Millisecond) // each way
	redistest.Eventually(t, "misses send nothing to Redis", func() bool {
		trips := network.Record(func() {
			for range 10 {
				in.expect(fleetNewURL(), 0)
			}
		})
		return !slices.ContainsFunc(slices.Concat(trips...), func(cmd redistest.Command) bool { return cmd[0] == "MGET" })
	})
}

func TestFleetDeliversAnInvalidationWhenRedisReturns(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *fleet, client *redis.Client, begin, end func()) {
		const tagged, unasked = "/tagged?tag=sale", "/unasked"
		writer, other := f.join(client), f.join(f.redis)
		for _, url := range []string{"/p", tagged, unasked} {
			f.warm(url, writer, other)
			f.write(url)
		}

		begin()
		fleetUnstalled(t, client, "invalidating", func() {
			if writer.Invalidate(t.Context(), "/p", unasked) == nil {
				t.Error("Invalidate returned nil")
			}
			if writer.InvalidateTags(t.Context(), "sale") == nil {
				t.Error("InvalidateTags returned nil")
			}
		})
		writer.expect("/p", 1)
		writer.expect(tagged, 1)

		end()
		writer.expect(unasked, 1) // though Redis may still hold the old entry
		for _, url := range []string{"/p", tagged, unasked} {
			other.await(url, 1)
			f.join(f.redis).expect(url, 1)
		}
	})
}

func TestFleetDeliversMoreInvalidationsThanItCanQueue(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	writer, other := f.join(network.Client()), f.join(server.Client())
	f.warm("/first", other)
	f.warm("/last", other)

	network.Cut()
	_ = writer.Invalidate(t.Context(), "/first")
	_ = writer.Invalidate(t.Context(), fleetNames("/other/", 0, fleetSize(120_000, 1_000_000))...)
	_ = writer.Invalidate(t.Context(), "/last")
	f.write("/first")
	f.write("/last")
	network.Heal()
	other.await("/first", 1)
	other.await("/last", 1)
}

func fleetNames(prefix string, from, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, from+i)
	}
	return names
}

func TestFleetDeliversAnInvalidationWhoseCallerHasGone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := newFleet(t, server.Client())
	writer, other := f.join(server.Client()), f.join(server.Client())
	f.warm("/p", writer, other)

	version := f.write("/p")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_ = writer.Invalidate(ctx, "/p")
	writer.expect("/p", version)
	other.await("/p", version)
}

func TestFleetInstanceThatWasCutOffCatchesUpAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*redistest.Proxy){
		"cut":       (*redistest.Proxy).Cut,
		"blackhole": (*redistest.Proxy).Blackhole,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			network := server.Proxy()
			f := newFleet(t, server.Client())
			writer, absent := f.join(server.Client()), f.join(network.Client())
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
			absent.expectInMemory("/untouched")
		})
	}
}

func TestFleetInstanceThatMissedMoreThanTheLogHoldsServesNothingOld(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	writer, absent := f.join(server.Client()), f.join(network.Client())
	f.warm("/p", absent)

	network.Cut()
	version := f.write("/p")
	writer.invalidate(fleetByURL, "/p")
	writer.overflowLog()
	network.Heal()
	absent.await("/p", version)
}

func TestFleetInvalidatesWithoutPubSub(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t, server.Client())
		writer, deaf := f.join(server.Client()), f.join(network.Client())
		f.warm(fleetSale, deaf)

		network.CutSubscriptions()
		version := f.write(fleetSale)
		writer.invalidate(form, fleetSale)
		deaf.await(fleetSale, version)
	}, fleetHardForms)
}

func TestFleetInstanceWithoutRedisIsBoundedByLocalTTL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	f.options.LocalTTL = 300 * time.Millisecond
	absent := f.join(network.Client())
	f.warm("/from-redis", absent)
	network.Cut()
	absent.remember("/from-handler")

	f.write("/from-redis")
	f.write("/from-handler")
	time.Sleep(f.options.LocalTTL)
	absent.expect("/from-redis", 1)
	absent.expect("/from-handler", 1)
}

func TestFleetKeepsItsMemoryWhenRedisRestarts(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*redistest.Server){
		"with its data": (*redistest.Server).Restart,
		"empty":         (*redistest.Server).RestartEmpty,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			f := newFleet(t, server.Client())
			a, b := f.join(server.Client()), f.join(server.Client())
			f.warm("/p", a, b)
			f.barrier(a, b)

			restart(server)
			f.awaitRedisUse(a)
			f.awaitRedisUse(b)
			f.barrier(a, b)
			a.expectInMemory("/p")
			b.expectInMemory("/p")

			version := f.write("/p")
			a.invalidate(fleetByURL, "/p")
			b.await("/p", version)
		})
	}
}

// Not parallel: it counts goroutines.
func TestFleetCloseStopsEveryGoroutineAndLeavesTheClientOpen(t *testing.T) {
	server := redistest.Real(t) // miniredis has goroutines of its own
	client := server.Client()
	f := newFleet(t, client)
	before := goleak.IgnoreCurrent()

	a, b := f.join(client), f.join(client)
	f.warm(fleetSale, a, b)
	f.barrier(a, b)
	a.get("/still-being-stored")
	for _, in := range []*fleetInstance{a, b} {
		if err := in.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	}

	goleak.VerifyNone(t, before)
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Errorf("the client after Close: %v", err)
	}
}

func TestFleetCloseDoesNotWaitForRedis(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *fleet, client *redis.Client, begin, _ func()) {
		in := f.join(client)
		f.awaitRedisUse(in)
		finish := f.startFill(in, "/p")
		begin()
		finish()
		_ = in.Invalidate(t.Context(), "/q")
		fleetUnstalled(t, client, "Close", func() { _ = in.Close() })
	})
}
