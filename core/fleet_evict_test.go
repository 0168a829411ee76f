package core_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// tightPages is about how many pages fit the budget of newTightFleet.
const tightPages = 40

func newTightFleet(t *testing.T) *shop {
	f := newFleet(t).on(redistest.Start(t))
	f.Options.LocalTTL, f.Options.MaxRedis, f.padding = time.Second, tightPages*3<<10, strings.Repeat("x", 2<<10)
	return f
}

// askTwice requests each of n pages on one instance and then on the other.
func (s *shop) askTwice(prefix string, n int, a, b *instance) {
	for _, url := range fleetNames(prefix, 0, n) {
		for _, in := range []*instance{a, b} {
			time.Sleep(10 * time.Millisecond)
			in.get(url + "?tag=sale")
		}
	}
	time.Sleep(3 * time.Second) // What was stored only for waiters is gone.
}

// inRedis returns how many of askTwice's pages are in Redis. It doesn't fill the others.
func (s *shop) inRedis(prefix string, n int) (found int) {
	in := s.join()
	defer in.Close()
	s.answer(http.StatusInternalServerError)
	defer s.answer(0)
	for _, url := range fleetNames(prefix, 0, n) {
		if in.get(url + "?tag=sale").Came(RedisHit) {
			found++
		}
	}
	return found
}

func TestFleetEvictsJunkAndNotThePagesThatAreAskedForAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const pages = tightPages / 2
		f := newTightFleet(t)
		f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "X-Plan") }
		a, b := f.join(), f.join()
		fleetFlood("/p/0", size(2*tightPages, 1200), a, b)
		f.askTwice("/p/", pages, a, b)
		f.Equal("pages in Redis after junk", f.inRedis("/p/", pages), pages)

		fleetFlood("/p/0", size(5*tightPages, 12_000), a, b)
		f.Equal("pages in Redis after more junk", f.inRedis("/p/", pages), pages)

		time.Sleep(2 * time.Second)
		if bytes := fleetLastingBytes(f); bytes > f.Options.MaxRedis {
			t.Errorf("Redis keeps %d bytes, with a budget of %d", bytes, f.Options.MaxRedis)
		}
		// Each entry has a variant index, and tokens for its path and its query.
		if keys := len(f.keys("*")); keys > 4*tightPages+25 {
			t.Errorf("the junk has left %d keys", keys)
		}
	})
}

func TestFleetKeepsTheWayToHotVariantsWhenItEvictsAnOddOne(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newTightFleet(t)
		f.policy.Public, f.policy.Jitter = true, -1
		f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "X-Plan") }
		a, b := f.join(), f.join()
		f.askTwice("/p/", 1, a, b)
		a.get("/p/0?tag=sale", "X-Plan: odd")
		fleetFlood("/junk", 5*tightPages, a, b)
		f.Equal("hot pages in Redis", f.inRedis("/p/", 1), 1)
	})
}

func TestFleetGetsInvalidatedSpaceBack(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		const pages = tightPages * 3 / 4
		f := newTightFleet(t)
		a, b := f.join(), f.join()
		f.askTwice("/old/", tightPages, a, b)
		for _, url := range fleetNames("/old/", 0, tightPages) {
			a.invalidate(form, url)
		}
		time.Sleep(settle)
		f.askTwice("/new/", pages, a, a) // To Redis, that is once.
		f.Equal("pages in Redis", f.inRedis("/new/", pages), pages)
	}, fleetHardForms)
}

func TestFleetGetsBackTheSpaceOfAVersionOnceItIsGone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const pages = tightPages * 3 / 4
		f := newTightFleet(t)
		f.Options.Version = "old"
		a, b := f.join(), f.join()
		f.askTwice("/p/", pages, a, b)
		f.Options.Version = "new"
		next := f.join()
		fleetFlood("/junk", tightPages, next)
		f.Options.Version = "old"
		f.Equal("pages of a version that still runs", f.inRedis("/p/", pages), pages)

		f.Check(a.Close())
		f.Check(b.Close())
		time.Sleep(4 * time.Second)
		f.Options.Version = "new"
		f.askTwice("/p/", pages, next, f.join())
		f.Equal("pages of the new version", f.inRedis("/p/", pages), pages)
	})
}

func TestFleetEvictsIdlePagesOnlyForThoseThatAreAskedForAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const pages = 10
		f := newTightFleet(t)
		a, b := f.join(), f.join()
		f.askTwice("/old/", tightPages+5, a, b)
		f.Check(a.Close())
		f.Check(b.Close())
		time.Sleep(3 * time.Minute)

		in := f.join()
		for _, want := range []int{0, pages} {
			f.askTwice("/new/", pages, in, in) // To Redis, that is once.
			if got := f.inRedis("/new/", pages); got < want || got > want+2 {
				t.Errorf("%d new pages are in Redis, want %d", got, want)
			}
		}
	})
}

func TestFleetSweepsItsCatalogWhileNothingIsWritten(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).withRedis()
		f.afterRead = func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/brief" {
				w.Header().Set("Cache-Control", "max-age=5")
			}
		}
		in := f.join()
		fleetFlood("/lasting", 20, in)
		fleetFlood("/brief", 40, in)
		time.Sleep(time.Minute + time.Second)
		var listed int64
		for shard := range 16 {
			listed += f.Redis.Do("ZCARD", fmt.Sprint(fleetPrefix, "x1:", shard)).(int64)
		}
		f.Equal("listings", listed, 20)
	})
}
