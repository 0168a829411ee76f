package core_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
)

func TestFleetStoresNoFillThatAnInvalidationOvertook(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		f := newFleet(t, server.Client())
		filler, other := f.join(server.Client()), f.join(server.Client())

		for _, writer := range []*fleetInstance{filler, other} {
			url, _, finish := f.startLockedFill(filler)
			version := f.write(url)
			writer.invalidate(form, url)
			finish()
			f.awaitStores()

			f.join(f.redis).expect(url, version)
			writer.expect(url, version)
			filler.await(url, version)
		}
	}, fleetHardForms, fleetSoftForms)
}

// The filler hears nothing, so only a check in Redis can stop its store.
func TestFleetStoresNoOvertakenFillFromAnInstanceThatMissedTheNews(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		network := server.Proxy()
		network.CutSubscriptions()
		f := newFleet(t, server.Client())
		filler, writer := f.join(network.Client()), f.join(server.Client())

		for range 2 { // a heartbeat may bring the news in time
			url, _, finish := f.startLockedFill(filler)
			version := f.write(url)
			writer.invalidate(form, url)
			finish()
			f.awaitStores()

			f.join(f.redis).expect(url, version)
			filler.await(url, version)
		}
	}, fleetHardForms, fleetSoftForms)
}

func TestFleetHandsAnOvertakenFillToNoLaterRequest(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		f := newFleet(t, server.Client())
		a, b, alone := f.join(server.Client()), f.join(server.Client()), f.join(nil)

		for name, tt := range map[string]struct{ filler, writer *fleetInstance }{
			"on the same instance": {a, a},
			"on another instance":  {a, b},
			"without Redis":        {alone, alone},
		} {
			url := fleetNewURL() + "?tag=sale"
			finish := f.startFill(tt.filler, url)
			version := f.write(url)
			tt.writer.invalidate(form, url)
			late := tt.writer.start(url)
			// Nothing outside shows that a request has joined a flight. One
			// that comes too late for it must get the same answer.
			time.Sleep(20 * time.Millisecond)
			finish()
			if got := fleetAwait(t, "the later request is answered", late); !got.is(version) {
				t.Errorf("%s: got %v, want version %d", name, got, version)
			}
		}
	}, fleetHardForms, fleetSoftForms)
}

// fleetLastKeyRead returns the key whose value settles that url is a hit in Redis.
func fleetLastKeyRead(f *fleet, network *redistest.Proxy, url string) (key string) {
	redistest.Eventually(f.t, "a hit is recorded", func() (hit bool) {
		in := f.join(network.Client())
		defer in.Close()
		for _, trip := range network.Record(func() { hit = in.get(url).status == fleetRedisHit }) {
			for _, cmd := range trip {
				if cmd[0] == "MGET" {
					key = cmd[1]
				}
			}
		}
		return hit
	})
	return key
}

func TestFleetKeepsNoCopyFromRedisThatAnInvalidationOvertook(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t, server.Client())
		reader, other := f.join(network.Client()), f.join(server.Client())

		for _, writer := range []*fleetInstance{reader, other} {
			fleetTry(t, func() error {
				url := fleetNewURL() + "?tag=sale"
				f.warm(url)
				last := fleetLastKeyRead(f, network, url)
				f.awaitRedisUse(reader)
				caught, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd[0] == "MGET" && cmd[1] == last })
				defer release()
				reply := reader.start(url)
				select {
				case <-caught:
				case got := <-reply:
					return fmt.Errorf("the read ended early: %v", got)
				}
				version := f.write(url)
				writer.invalidate(form, url)
				release()
				fleetAwait(t, "the read ends", reply)

				writer.expect(url, version)
				reader.await(url, version)
				return nil
			})
		}
	}, fleetHardForms, fleetSoftForms)
}

// With the log's reply held back too, only the instance's memory knows of the invalidation.
func TestFleetKeepsNoCopyFromRedisThatAnUnconfirmedInvalidationOvertook(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	in := f.join(network.Client())
	gone, cancel := context.WithCancel(t.Context())
	cancel()

	fleetTry(t, func() error {
		url := fleetNewURL()
		f.warm(url)
		f.awaitRedisUse(in)
		caught, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd[0] == "MGET" })
		defer release()
		reply := in.start(url)
		select {
		case <-caught:
		case got := <-reply:
			return fmt.Errorf("the read ended early: %v", got)
		}
		_, releaseLog := network.HoldReply(func(cmd redistest.Command) bool { return cmd.Mentions(fleetLog) })
		defer releaseLog()
		version := f.write(url)
		_ = in.Invalidate(gone, url)
		release()
		fleetAwait(t, "the read ends", reply)
		in.expect(url, version)
		return nil
	})
}

func TestFleetCopyFromRedisEndsWithTheOriginal(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := newFleet(t, server.Client())
	f.policy.TTL, f.policy.Jitter = time.Second, -1
	a, b := f.join(server.Client()), f.join(server.Client())

	fleetTry(t, func() error {
		url := fleetNewURL()
		a.get(url)
		end := time.Now().Add(f.policy.TTL) // or sooner
		version := f.write(url)

		time.Sleep(f.policy.TTL / 2)
		if got := b.get(url); got.status != fleetRedisHit {
			return fmt.Errorf("halfway through its life: %v", got)
		}
		time.Sleep(time.Until(end) + 20*time.Millisecond) // Redis's clock is coarser than ours
		b.expect(url, version)
		return nil
	})
}
