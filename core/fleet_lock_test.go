package core_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
)

const fleetLease = 2 * time.Second

func TestFleetRebuildsAColdKeyOnceThoughItOutlastsTheLease(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		f.afterRead = func(http.ResponseWriter, *http.Request) { time.Sleep(fleetLease + time.Second) }
		var instances []*instance
		for range 4 {
			instances = append(instances, f.join())
		}

		url := shopCold()
		var replies []<-chan page
		for i := range 1000 {
			replies = append(replies, instances[i%len(instances)].start(url))
		}
		for _, reply := range replies {
			if got := fleetAwait(t, "a waiter is answered", reply); !got.is(0) {
				t.Fatalf("a waiter got %v", got)
			}
		}
		if calls := f.Calls.Load(); calls != 1 {
			t.Fatalf("%d handler calls, want 1", calls)
		}
	})
}

func TestFleetTakesOverTheLockOfADeadInstance(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		f.Options.Origin.FillTimeout = time.Hour
		dying, survivor := f.joinThrough(network.Client()), f.join()

		url, lock, finish := f.startLockedFill(dying)
		defer finish()
		network.Cut()
		if left := f.client.PTTL(t.Context(), lock).Val(); left != fleetLease {
			t.Errorf("the lock lasts %v, want %v", left, fleetLease)
		}
		if got := fleetAwait(t, "the survivor takes over", survivor.start(url)); !got.is(0) || got.Took != fleetLease {
			t.Errorf("the survivor answered %v, want a page when the lease ends", got)
		}
	})
}

func TestFleetLockIsReleasedOnlyByItsHolder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		in := f.join()

		_, lock, finish := f.startLockedFill(in)
		server.Do("SET", lock, "the next holder") // as if the lease had run out
		finish()
		f.awaitRedisUse(in)
		in.Close()
		if holder := f.client.Get(t.Context(), lock).Val(); holder != "the next holder" {
			t.Errorf("the lock holds %q", holder)
		}
	})
}

func TestFleetReleasesALockWhoseReplyCameTooLate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		network := server.Proxy()
		f := newFleet(t).on(server)
		in := f.joinThrough(network.Client())

		_, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd.Mentions(fleetPrefix + "l:") })
		finish := f.startFill(in, shopCold())
		release()
		locks := f.keys(fleetLocks)
		for _, lock := range locks {
			server.Do("PEXPIRE", lock, time.Hour.Milliseconds()) // so that it can't just lapse
		}
		finish()
		if len(locks) != 1 {
			t.Fatalf("%d locks were taken, want 1", len(locks))
		}
		f.soon("the lock is released", func() bool { return len(f.keys(fleetLocks)) == 0 })
	})
}

func TestFleetWaiterRunsItsOwnRequestWhenTheFillCannotBeShared(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		f := newFleet(t).on(server)
		f.Options.Origin.FillTimeout = time.Hour
		f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Control", "private") }
		a, b := f.join(), f.join()

		url, _, finish := f.startLockedFill(a)
		version := f.write(url)
		waiter := b.start(url)
		synctest.Wait()
		finish()
		if got := fleetAwait(t, "the waiter is answered", waiter); !got.is(version) {
			t.Errorf("the waiter got %v, want its own version %d", got, version)
		}
		if entries := f.keys(fleetEntries); len(entries) > 0 {
			t.Errorf("Redis holds %q", entries)
		}
	})
}
