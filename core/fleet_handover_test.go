package core_test

import (
	"sync"
	"testing"
	"time"

	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestFleetRequestSitsThroughTwoFillsAtMostOfAKeyThatIsNeverStill(t *testing.T) {
	const fill = 200 * time.Millisecond
	for name, public := range map[string]bool{"default": false, "public": true} {
		subtest(t, name, func(t *testing.T) {
			s := newShop(t).withRedis()
			s.policy.Public = public
			s.slow(fill)
			fleet := s.joinMany(8)

			var requests sync.WaitGroup
			version := 0
			for i := range 300 {
				in := fleet[i%len(fleet)]
				if i%10 == 0 {
					version = s.write("/p/hot")
					s.Check(in.Invalidate(t.Context(), "/p/hot"))
				}
				time.Sleep(7 * time.Millisecond)
				oldest := version
				requests.Go(func() {
					if got := in.get("/p/hot"); got.version < oldest || got.Took > 2*fill {
						t.Errorf("request %d: got %v, want version %d or later within two fills", i, got, oldest)
					}
				})
				time.Sleep(3 * time.Millisecond)
			}
			requests.Wait()
			s.Equal("fills at once", s.peak.Load(), 1)
		})
	}
}

func TestFleetHandsOverNoFillFromBeforeAnInvalidationThatItsWaiterCameAfter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newShop(t).withRedis()
		filler, waiter := s.join(), s.join()
		url, _, finish := s.startLockedFill(filler)
		version := s.write(url)
		s.Check(waiter.Invalidate(t.Context(), url))
		late := waiter.start(url)
		time.Sleep(Work)
		finish()
		s.Equal("the later request's version", fleetAwait(t, "it is answered", late).version, version)
	})
}
