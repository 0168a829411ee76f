package core_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestFleetStoresNoFillThatAnInvalidationOvertook(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		filler, other := f.join(), f.join()

		for _, writer := range []*instance{filler, other} {
			url, _, finish := f.startLockedFill(filler)
			version := f.write(url)
			writer.invalidate(form, url)
			finish()
			f.awaitStores()

			f.join().expectVersion(url, version)
			writer.expectVersion(url, version)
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
		f := newFleet(t).on(server)
		filler, writer := f.joinThrough(network.Client()), f.join()

		for range 2 {
			url, _, finish := f.startLockedFill(filler)
			version := f.write(url)
			writer.invalidate(form, url)
			finish()
			f.awaitStores()

			f.join().expectVersion(url, version)
			filler.await(url, version)
		}
	}, fleetHardForms, fleetSoftForms)
}

func TestFleetHandsAnOvertakenFillToNoLaterRequest(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		a, b, alone := f.join(), f.join(), f.joinThrough(nil)

		for name, tt := range map[string]struct{ filler, writer *instance }{
			"on the same instance": {a, a},
			"on another instance":  {a, b},
			"without Redis":        {alone, alone},
		} {
			url := shopCold() + "?tag=sale"
			finish := f.startFill(tt.filler, url)
			version := f.write(url)
			tt.writer.invalidate(form, url)
			late := tt.writer.start(url)
			synctest.Wait() // It has joined the flight, if it is going to.
			finish()
			if got := fleetAwait(t, "the later request is answered", late); !got.is(version) {
				t.Errorf("%s: got %v, want version %d", name, got, version)
			}
		}
	}, fleetHardForms, fleetSoftForms)
}

// fleetLastKeyRead returns the key whose value settles that url is a hit in Redis.
func fleetLastKeyRead(f *shop, network *redistest.Proxy, url string) (key string) {
	in := f.joinThrough(network.Client())
	defer in.Close()
	for _, cmd := range slices.Concat(network.Record(func() { in.get(url).Via(RedisHit) })...) {
		if cmd[0] == "GETRANGE" {
			key = cmd[1]
		}
	}
	return key
}

func TestFleetKeepsNoCopyFromRedisThatAnInvalidationOvertook(t *testing.T) {
	fleetEach(t, func(t *testing.T, form fleetForm) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		reader, other := f.joinThrough(network.Client()), f.join()

		for _, writer := range []*instance{reader, other} {
			url := shopCold() + "?tag=sale"
			f.warm(url)
			last := fleetLastKeyRead(f, network, url)
			f.awaitRedisUse(reader)
			caught, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd[0] == "GETRANGE" && cmd[1] == last })
			defer release()
			reply := reader.start(url)
			select {
			case <-caught:
			case got := <-reply:
				t.Fatalf("the read ended early: %v", got)
			}
			version := f.write(url)
			writer.invalidate(form, url)
			release()
			fleetAwait(t, "the read ends", reply)

			writer.expectVersion(url, version)
			reader.await(url, version)
		}
	}, fleetHardForms, fleetSoftForms)
}

// With the log's reply held back too, only the instance's memory knows of the invalidation.
func TestFleetKeepsNoCopyFromRedisThatAnUnconfirmedInvalidationOvertook(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		in := f.joinThrough(network.Client())
		gone, cancel := context.WithCancel(t.Context())
		cancel()

		url := shopCold()
		f.warm(url)
		f.awaitRedisUse(in)
		caught, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd[0] == "GETRANGE" })
		defer release()
		reply := in.start(url)
		select {
		case <-caught:
		case got := <-reply:
			t.Fatalf("the read ended early: %v", got)
		}
		_, releaseLog := network.HoldReply(func(cmd redistest.Command) bool { return cmd.Mentions(fleetLog) })
		defer releaseLog()
		version := f.write(url)
		_ = in.Invalidate(gone, url)
		release()
		fleetAwait(t, "the read ends", reply)
		in.expectVersion(url, version)
	})
}

func TestFleetCopyFromRedisEndsWithTheOriginal(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		f.policy.TTL, f.policy.Jitter = time.Second, -1
		a, b := f.join(), f.join()

		url := shopCold()
		a.get(url)
		end := time.Now().Add(f.policy.TTL)
		version := f.write(url)

		time.Sleep(f.policy.TTL / 2)
		if got := b.get(url); !got.Came(RedisHit) {
			t.Fatalf("halfway through its life: %v", got)
		}
		time.Sleep(time.Until(end) - time.Millisecond)
		b.expectVersion(url, 0)
		time.Sleep(time.Millisecond)
		b.expectVersion(url, version)
	})
}
