package core_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestFleetInstanceThatWasPausedCatchesUpFirst(t *testing.T) {
	t.Parallel()
	// How long the cache's own goroutines take to run again: less than a request's time with Redis, and more.
	for _, delay := range []time.Duration{5 * time.Millisecond, 2 * redisCost} {
		subtest(t, delay.String(), func(t *testing.T) {
			f := newFleet(t).withRedis()
			writer, paused := f.join(), f.join()
			f.warm("/p", paused)
			f.warm("/untouched", paused)

			resume := paused.Suspend()
			version := f.write("/p")
			writer.invalidate(fleetByURL, "/p")
			time.Sleep(2 * time.Second)
			time.AfterFunc(delay, resume)
			Spread(50, 50, func(int) {
				if got := paused.get("/p"); !got.is(version) {
					t.Errorf("got %v, want version %d", got.Within(redisCost), version)
				}
			})
			time.Sleep(delay)
			paused.expect("/untouched", Hit).After(0)
			paused.expectRedisWell()
		})
	}
}

func TestFleetInstanceThatWasPausedJoinsNoFillFromBeforeThat(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).withRedis()
		writer, paused := f.join(), f.join()
		finish := f.startFill(paused, "/p")
		resume := paused.Suspend()
		version := f.write("/p")
		writer.invalidate(fleetByURL, "/p")
		time.Sleep(2 * time.Second)
		late := paused.start("/p")
		time.Sleep(2 * redisCost)
		resume()
		finish()
		f.Equal("the later request's version", fleetAwait(t, "it is answered", late).version, version)
	})
}

func TestFleetTakesNoOutageForAPause(t *testing.T) {
	fleetEachOutage(t, func(t *testing.T, f *shop, client *redis.Client, begin, _ func()) {
		in := f.joinThrough(client)
		f.warm("/p", in)
		begin()
		for range 60 {
			in.expect("/p", Hit).After(0)
			time.Sleep(50 * time.Millisecond)
		}

		t.Log("after a pause, it tries Redis once and then goes on from memory")
		resume := in.Suspend()
		time.Sleep(2 * time.Second)
		resume()
		in.expect("/p", Hit).Within(redisCost)
		time.Sleep(redisCost)
		in.expect("/p", Hit).After(0)
	})
}
