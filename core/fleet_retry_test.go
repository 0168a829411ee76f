package core_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// fleetRepeats are the ways in which the next command that matches comes to be sent again.
var fleetRepeats = map[string]func(*redistest.Proxy, func(Command) bool) <-chan struct{}{
	"the client retries": (*redistest.Proxy).LoseReply,
	"the cache gives up waiting": func(p *redistest.Proxy, match func(Command) bool) <-chan struct{} {
		caught, release := p.HoldReply(match)
		time.AfterFunc(promise, release)
		return caught
	},
}

func TestFleetCountsNothingTwice(t *testing.T) {
	t.Parallel()
	for name, repeat := range fleetRepeats {
		subtest(t, name, func(t *testing.T) {
			f := newFleet(t).withRedis()
			network := f.Redis.Proxy()
			in := f.joinThrough(network.Client())
			twice := func(match func(Command) bool, action func()) {
				caught := repeat(network, match)
				action()
				fleetAwait(t, "the command is sent", caught)
				time.Sleep(2 * promise)
			}
			in.get("/p/1")
			time.Sleep(promise)
			once := in.Stats().Fleet.RedisBytes

			booking := func(cmd Command) bool { return cmd.Mentions("}ledger") && strings.HasPrefix(cmd[len(cmd)-2], "p") }
			twice(booking, func() { in.get("/p/2") })
			f.Equal("bytes", in.Stats().Fleet.RedisBytes, 2*once)

			twice(func(cmd Command) bool { return cmd.Mentions("}members") }, func() { in.get("/p/2") })
			f.Equal("lookups", in.Stats().Fleet.Lookups, 3)

			records := f.Redis.Do("LLEN", fleetLog).(int64)
			twice(func(cmd Command) bool { return cmd.Mentions(fleetLog) }, func() { _ = in.Invalidate(t.Context(), "/p/2") })
			f.Equal("records", f.Redis.Do("LLEN", fleetLog), records+1)
			f.join().expectVersion("/p/2", f.write("/p/2"))
		})
	}
}

func TestFleetBooksAnEntryOnceThoughItIsStoredTwice(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).withRedis()
		f.padding = "the body"
		network := f.Redis.Proxy()
		in := f.joinThrough(network.Client())
		in.get("/p/1")
		time.Sleep(promise)
		once := in.Stats().Fleet.RedisBytes

		for range 2 { // as a new entry, and in place of an old one
			in.invalidate(fleetByURL, "/p/2")
			lost := network.LoseReply(func(cmd Command) bool { return cmd.Mentions(f.padding) })
			in.get("/p/2")
			fleetAwait(t, "the entry is stored", lost)
			time.Sleep(promise)
			f.Equal("bytes", in.Stats().Fleet.RedisBytes, 2*once)
		}
	})
}

func TestFleetChargesAClientOnceThoughTheReplyIsLost(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(t).withRedis()
		f.Options.Origin.Client, f.Options.Origin.ClientBudget = shopByHeader, 2
		network := f.Redis.Proxy()
		in := f.joinThrough(network.Client())
		lost := network.LoseReply(func(cmd Command) bool { return cmd.Mentions(fleetPrefix + "c:") })
		in.expect("/p", Stored, "X-Client: a")
		fleetAwait(t, "the client is charged", lost)
		time.Sleep(promise)
		f.Equal("the count", f.Redis.Do("GET", f.keys(fleetPrefix + "c:*")[0]), 1)
	})
}

// It runs in real time, where a busy machine can make Redis miss a deadline. So it
// waits for each thing to work at a stage of the migration that lasts until it does.
func TestFleetWorksWhileItsHomeSlotMigratesOnCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	f := newFleet(t).through(func() redis.UniversalClient { return opaqueClient{cluster.Client()} })
	a, b := f.join(), f.join()
	works := func() {
		t.Helper()
		f.awaitFullRedisUse(a, b)
		f.barrier(a, b)
	}
	works()
	plain := f.joinThrough(cluster.ShardOf(fleetLog).Replica.Client())
	f.soon("a client that can't follow redirections is told so", func() bool {
		r := plain.Stats().Redis
		return len(r.Refusals) == 1 && strings.Contains(r.Refusals[0].Remedy, "Cluster client")
	})
	f.Check(plain.Close())

	migration := cluster.Migrate(fleetLog)
	works()

	f.warm("/p", b)
	migration.Move(fleetLog)
	f.soon("the half-moved slot is named, and is no outage", func() bool {
		r := b.Stats().Redis
		return r.Healthy && len(r.Refusals) == 1 && strings.Contains(r.Refusals[0].What, "TRYAGAIN")
	})
	version := f.write("/p")
	if a.Invalidate(t.Context(), "/p") == nil {
		t.Error("Invalidate returned nil without the log")
	}

	migration.Move()
	b.await("/p", version)
	works()
	migration.Finish()
	works()
}
