package core_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// farFleet returns a shop whose Redis is a round trip away.
func farFleet(t *testing.T, s *shop, roundTrip time.Duration) *shop {
	s.Redis = redistest.Start(t)
	network := s.Redis.Proxy()
	network.Delay(roundTrip / 2)
	return s.through(func() redis.UniversalClient { return network.Client() })
}

// expectRedisWell checks that the instance uses Redis, and has never said otherwise.
func (in *instance) expectRedisWell() {
	in.shop.Helper()
	if r := in.Stats().Redis; !r.Healthy || len(r.Refusals) > 0 || in.app.Logs.Count("level=WARN") > 0 {
		in.shop.Errorf("healthy: %t; refusals: %v; the log:\n%s", r.Healthy, r.Refusals, in.app.Logs)
	}
}

func TestFleetDoesNotBlameRedisForACallersContext(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		f := farFleet(t, newFleet(t), 2*time.Millisecond)
		writer, other := f.join(), f.join()
		other.get(fleetSale)
		version := f.write(fleetSale)

		gone, cancel := context.WithCancel(t.Context())
		cancel()
		f.Check(form(gone, writer.Cache, fleetSale))
		writer.expectRedisWell()
		f.Equal("errors", writer.Stats().Redis.Errors, 0)
		other.await(fleetSale, version)
	}, fleetHardForms)
}

func TestScanStopsAtTheFilterWhenRedisIsFar(t *testing.T) {
	t.Parallel()
	for _, roundTrip := range []time.Duration{30 * time.Millisecond, 60 * time.Millisecond} {
		subtest(t, roundTrip.String(), func(t *testing.T) {
			n, clients := size(3000, 1_000_000), size(100, 1000)
			s := farFleet(t, newShop(t), roundTrip)
			in := s.filtered(n)
			time.Sleep(promise)
			s.soon("the filter is loaded", func() bool { return in.get(shopCold()).Came("detail=filtered") })

			before := s.Calls.Load()
			Spread(n, clients, func(i int) {
				time.Sleep(time.Duration(i%7) * time.Millisecond) // so that they don't come in step
				in.get(fmt.Sprint("/p/missing-", i)).Within(redisCost)
			})
			calls := s.Calls.Load() - before
			t.Logf("%d missing ids: %d origin calls, %d Redis errors", n, calls, in.Stats().Redis.Errors)
			if limit := int64(size(5, 200)); calls > limit {
				t.Errorf("%d origin calls, want at most %d", calls, limit)
			}
			in.expectRedisWell()
		})
	}
}

func TestFleetSharesThroughARedisThatIsFar(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const pages = 200
		f := farFleet(t, newFleet(t), 30*time.Millisecond)
		a, b := f.join(), f.join()
		time.Sleep(promise)
		each := func(in *instance, how string) {
			Spread(pages, 50, func(i int) {
				time.Sleep(time.Duration(i%29) * time.Millisecond)
				in.get(shopPage(i) + "?tag=sale").Via(how).Within(redisCost)
			})
			time.Sleep(promise)
		}
		each(a, Stored)
		each(b, RedisHit)

		Spread(20, 4, func(i int) {
			time.Sleep(time.Duration(1+i*7%30) * time.Millisecond)
			if err := a.Invalidate(t.Context(), shopPage(i)); err != nil {
				t.Error(err)
			}
		})
		a.expectRedisWell()
		b.expectRedisWell()
	})
}

func TestFleetReadsSmallPagesWhileLargeOnesAreOnTheirWay(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const large, small = 12, 20
		f := newFleet(t).withRedis()
		network := f.Redis.Proxy()
		in := f.joinThrough(network.Client())
		for i := range small {
			f.warm(shopPage(i))
		}
		f.padding = strings.Repeat("x", size(2<<20, 4<<20)-100)
		filler := f.join()
		for i := range large + 1 {
			filler.get(fmt.Sprint("/large/", i))
			f.awaitStores()
		}
		if got := in.expect(fmt.Sprint("/large/", large), RedisHit); len(got.Body) < len(f.padding) {
			t.Errorf("a large page came back with %d bytes", len(got.Body))
		}

		network.Throttle(len(f.padding) * 10) // Each takes 100 ms.
		var replies []<-chan page
		for i := range large {
			replies = append(replies, in.start(fmt.Sprint("/large/", i)))
			time.Sleep(time.Millisecond)
		}
		for i := range small {
			in.expect(shopPage(i), RedisHit)
			time.Sleep(20 * time.Millisecond)
		}
		for _, reply := range replies {
			fleetAwait(t, "a large page is answered", reply).Within(redisCost)
		}
		in.expectRedisWell()
	})
}

func TestFleetSoonSpendsNothingOnARedisThatHasStopped(t *testing.T) {
	fleetEachOutage(t, func(_ *testing.T, f *shop, client *redis.Client, begin, _ func()) {
		in := f.joinThrough(client)
		begin()
		in.get(shopCold()).Within(redisCost)
		time.Sleep(redisCost)
		for range 20 {
			in.get(shopCold()).After(0)
			time.Sleep(redisCost)
		}
	})
}

func TestFleetReadsOtherEntriesWhileAnInvalidationIsLate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).withRedis()
		network := f.Redis.Proxy()
		in := f.joinThrough(network.Client())
		f.warm("/changed")
		f.warm("/other")

		// The follower is held up, so the invalidation doesn't even leave.
		caught, release := network.HoldReply(func(cmd Command) bool { return cmd.Mentions(fleetLog) })
		defer release()
		<-caught
		version := f.write("/changed")
		if in.Invalidate(t.Context(), "/changed") == nil {
			t.Error("Invalidate returned nil")
		}
		in.expectVersion("/changed", version)
		in.expect("/other", RedisHit)
	})
}
