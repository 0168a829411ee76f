package core_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/seawall/seawall/core/internal/redistest"
)

func TestFleetRoundTrips(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	in := f.join(network.Client())

	// A step prepares, and returns the action to count. That reports false if
	// a missed deadline sent it another way.
	type step func(url string) func() bool
	hit := func(query, status string, holders ...*fleetInstance) step {
		return func(url string) func() bool {
			f.warm(url+query, holders...)
			return func() bool { return in.get(url+query).status == status }
		}
	}
	invalidation := func(form fleetForm, entries int) step {
		return func(url string) func() bool {
			for i := range entries {
				in.get(fmt.Sprint(url, "?tag=sale&page=", i))
			}
			f.awaitStores()
			return func() bool { return form(t.Context(), in.Cache, url) == nil }
		}
	}
	var finish func() fleetReply

	for _, tt := range []struct {
		name string
		step step
		want int
	}{
		{"a memory hit", hit("", fleetMemoryHit, in), 0},
		{"a Redis hit", hit("", fleetRedisHit), 1},
		{"a Redis hit with a query", hit("?a=1", fleetRedisHit), 1},
		{"a Redis hit with tags", hit("?tag=a&tag=b&tag=c", fleetRedisHit), 2},
		{"a miss, before the handler", func(url string) func() bool {
			return func() bool {
				finish = f.startFill(in, url)
				return len(f.keys(fleetLocks)) == 1
			}
		}, 2},
		{"a miss, after the reply", func(url string) func() bool {
			finish := f.startFill(in, url)
			before := len(f.keys(fleetEntries))
			return func() bool {
				finish()
				f.awaitStores()
				return len(f.keys(fleetEntries)) > before
			}
		}, 3},
		{"Invalidate", invalidation(fleetByURL, 1), 2},
		{"Invalidate, of 50 entries", invalidation(fleetByURL, 50), 2},
		{"InvalidateTags, of 50 entries", invalidation(fleetByTag, 50), 2},
		{"InvalidateAll", invalidation(fleetHardForms["InvalidateAll"], 50), 2},
	} {
		// A heartbeat or a new connection can only add trips.
		fewest, samples := math.MaxInt, 0
		redistest.Eventually(t, tt.name+" is measured", func() bool {
			action := tt.step(fleetNewURL())
			var ok bool
			trips := network.Record(func() { ok = action() })
			if finish != nil {
				finish()
				finish = nil
			}
			f.awaitStores()
			if ok {
				fewest, samples = min(fewest, len(trips)), samples+1
			}
			return samples >= 5 && fewest <= tt.want || samples == 30
		})
		if fewest != tt.want {
			t.Errorf("%s: %d round trips, want %d", tt.name, fewest, tt.want)
		}
	}
}
