package core_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/redistest"
)

const fleetLease = 2 * time.Second

func TestFleetRebuildsAColdKeyOnceThoughItOutlastsTheLease(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := newFleet(t, server.Client())
	f.afterRead = func(http.ResponseWriter, *http.Request) { time.Sleep(fleetLease + time.Second) }
	var instances []*fleetInstance
	for range 4 {
		instances = append(instances, f.join(server.Client()))
	}

	fleetTry(t, func() error {
		f.calls.Store(0)
		url := fleetNewURL()
		var replies []<-chan fleetReply
		for i := range 1000 {
			replies = append(replies, instances[i%len(instances)].start(url))
		}
		for _, reply := range replies {
			if got := fleetAwait(t, "a waiter is answered", reply); !got.is(0) {
				t.Fatalf("a waiter got %v", got)
			}
		}
		if calls := f.calls.Load(); calls != 1 {
			return fmt.Errorf("%d handler calls, want 1", calls)
		}
		return nil
	})
}

func TestFleetTakesOverTheLockOfADeadInstance(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	f.options.Origin.FillTimeout = time.Hour
	dying, survivor := f.join(network.Client()), f.join(server.Client())

	url, lock, finish := f.startLockedFill(dying)
	defer finish()
	network.Cut()
	if left := f.redis.PTTL(t.Context(), lock).Val(); left > fleetLease || left == -1 {
		t.Errorf("the lock lasts %v, want at most %v", left, fleetLease)
	}
	if got := fleetAwait(t, "the survivor takes over", survivor.start(url)); !got.is(0) {
		t.Errorf("the survivor answered %v", got)
	}
}

func TestFleetLockIsReleasedOnlyByItsHolder(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := newFleet(t, server.Client())
	in := f.join(server.Client())

	_, lock, finish := f.startLockedFill(in)
	server.Do("SET", lock, "the next holder") // as if the lease had run out
	finish()
	f.awaitRedisUse(in)
	in.Close()
	if holder := f.redis.Get(t.Context(), lock).Val(); holder != "the next holder" {
		t.Errorf("the lock holds %q", holder)
	}
}

func TestFleetReleasesALockWhoseReplyCameTooLate(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	network := server.Proxy()
	f := newFleet(t, server.Client())
	in := f.join(network.Client())

	fleetTry(t, func() error {
		f.awaitRedisUse(in)
		f.awaitStores()
		_, release := network.HoldReply(func(cmd redistest.Command) bool { return cmd.Mentions(fleetPrefix + "l:") })
		finish := f.startFill(in, fleetNewURL())
		release()
		defer f.awaitStores()
		locks := f.keys(fleetLocks)
		for _, lock := range locks {
			server.Do("PEXPIRE", lock, time.Hour.Milliseconds()) // so that it can't just lapse
		}
		if finish(); len(locks) != 1 {
			return fmt.Errorf("%d locks were taken, want 1", len(locks))
		}
		return nil
	})
}

func TestFleetWaiterRunsItsOwnRequestWhenTheFillCannotBeShared(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := newFleet(t, server.Client())
	f.options.Origin.FillTimeout = time.Hour
	f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Control", "private") }
	a, b := f.join(server.Client()), f.join(server.Client())

	url, _, finish := f.startLockedFill(a)
	version := f.write(url)
	waiter := b.start(url)
	finish()
	if got := fleetAwait(t, "the waiter is answered", waiter); !got.is(version) {
		t.Errorf("the waiter got %v, want its own version %d", got, version)
	}
	if entries := f.keys(fleetEntries); len(entries) > 0 {
		t.Errorf("Redis holds %q", entries)
	}
}
