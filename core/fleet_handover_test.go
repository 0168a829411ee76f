package core_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestFleetRequestSitsThroughTwoFillsAtMostOfAKeyThatIsNeverStill(t *testing.T) {
	const fill = 200 * time.Millisecond
	for name, c := range map[string]struct {
		public bool
		vary   string
	}{"default": {}, "public": {public: true}, "varying": {public: true, vary: "X-Plan"}} {
		subtest(t, name, func(t *testing.T) {
			s := newShop(t).withRedis()
			s.policy.Public = c.public
			s.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", c.vary) }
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

func TestFleetHandsOverNoFillFromBeforeAnInvalidationThatWasSlowToLeave(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		s, network := newShop(t).on(server), server.Proxy()
		filler, waiter := s.join(), s.joinThrough(network.Client())
		url, _, finish := s.startLockedFill(filler)
		version := s.write(url)
		_, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd.Mentions(fleetLog) })
		if waiter.Invalidate(t.Context(), url) == nil {
			t.Fatal("the invalidation was not late")
		}
		late := waiter.start(url)
		time.Sleep(10 * time.Millisecond)
		release()
		time.Sleep(Work)
		finish()
		s.Equal("the later request's version", fleetAwait(t, "it is answered", late).version, version)
	})
}

func TestFleetHasOneFillAtATimeOfAKeyThatIsNeverStillWhenRedisIsFar(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := farFleet(t, newShop(t), 28*time.Millisecond)
		s.slow(300 * time.Millisecond)
		fleet := s.joinMany(4)
		var requests sync.WaitGroup
		for i := range 150 {
			time.Sleep(20 * time.Millisecond)
			if i%10 == 0 {
				requests.Go(func() { _ = fleet[0].InvalidateTags(t.Context(), "sale") }) // a late one arrives all the same
			}
			requests.Go(func() { fleet[i%len(fleet)].get("/p/hot?tag=sale") })
		}
		requests.Wait()
		s.Equal("fills at once", s.peak.Load(), 1)
	})
}
