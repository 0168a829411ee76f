package core

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// Options configure a Cache. The zero value is a cache in this process alone.
type Options struct {
	// Redis shares entries, locks and invalidations among instances: a
	// standalone, Sentinel or Cluster client, which the caller owns and closes.
	// Default: none.
	Redis redis.UniversalClient

	// Namespace separates apps, and the environments of one app, on one Redis.
	// Default: the main module's path.
	Namespace string

	// Version names this build, such as by its commit. During a rolling deploy
	// each version keeps its own entries, and all share invalidations, the switch
	// and Origin.Rate. Default: none, so builds serve each other's entries.
	Version string

	// MaxMemory is the most bytes of entries in memory. Default: 256 MiB.
	// Negative: memory keeps none. Once responses on their way to slow clients
	// take three quarters as much again, new ones pass through unstored.
	MaxMemory int64

	// MaxRedis is about the most bytes kept in Redis. Past it, the least
	// useful entries are evicted. Default: half of its maxmemory, 4 GiB if it has
	// none, or 16 MiB if it won't tell. Negative: no limit.
	MaxRedis int64

	// MaxBody is the largest body stored; larger ones pass through. Default:
	// 4 MiB. At most, and if negative: 256 MiB.
	MaxBody int64

	// LocalTTL is, with Redis, the longest that memory keeps a copy. It bounds
	// how long an instance that is cut off can miss an invalidation. Default: 1 min.
	// Negative: memory keeps none.
	LocalTTL time.Duration

	// Settle is how long after an invalidation the origin may still give the old
	// data, as a lagging replica does. What a fill gets in that time is fetched
	// again within twice Settle of the invalidation. Default: 2 s. Negative: none.
	Settle time.Duration

	// Origin limits the load that reaches handlers.
	Origin Origin

	// Logger gets changes of state, never a line per request. Default: slog.Default().
	Logger *slog.Logger
}

// Origin limits the calls that reach handlers. A fill is a call whose response
// the cache hopes to store.
//
// With nothing set, each route finds a limit of its own. It falls when the
// route's calls queue in the origin, and grows when they don't. Uncacheable
// reads are held back only once the origin is overloaded, and writes never.
type Origin struct {
	// MaxConcurrent is the most fills at once on this instance, over all routes.
	// A hundred times as many may wait. Default: only the routes' own limits.
	// Negative: not those either.
	MaxConcurrent int

	// MaxBypass is the most uncacheable reads at once, in a pool of their own.
	// Default: only the routes' own limits. Negative: not those either.
	MaxBypass int

	// MaxWait is how long a request may wait for its turn, if it has no stale
	// copy to take instead. One whose turn can't be expected by then is refused
	// at once. Default: 5 s. Negative: it doesn't wait.
	MaxWait time.Duration

	// Rate is the most fills per second over the whole fleet. While Redis is
	// away, each instance takes an equal share. Default: no limit.
	Rate int

	// FillTimeout is how long a fill keeps its slot, its lock and its waiters,
	// and how long it may outlive its client. Default: 30 s. Negative: no limit.
	FillTimeout time.Duration

	// RefreshWorkers is the most background refreshes at once. Default: 8.
	// Negative: a client's request refreshes in line.
	RefreshWorkers int

	// Client says who sent a request, for ClientBudget, Cache.SetShare and taking
	// turns in a queue. An empty result has no budget. Default: no budgets, shares
	// go by connection, and turns by address.
	Client func(*http.Request) string

	// ClientBudget is the most reads of the origin that one client may cause
	// in a minute, over the whole fleet. Past it the answer is a stale copy or
	// 429. Hits are free. It needs Client. Default: no limit.
	ClientBudget int
}

const largestBody = 256 << 20

func (o Options) validate() error {
	_, ring := o.Redis.(*redis.Ring)
	switch client := reflect.ValueOf(o.Redis); {
	case client.Kind() == reflect.Pointer && client.IsNil():
		return errors.New("seawall: Options.Redis holds a nil pointer; leave it unset to run without Redis")
	case ring:
		return errors.New("seawall: Options.Redis is a Ring, whose keys move between servers; use a standalone, Sentinel or Cluster client")
	case len(o.Namespace) > 256:
		return errors.New("seawall: Options.Namespace is longer than 256 bytes")
	case len(o.Version) > 256:
		return errors.New("seawall: Options.Version is longer than 256 bytes")
	case o.MaxBody > largestBody:
		return errors.New("seawall: Options.MaxBody is more than 256 MiB")
	case o.Origin.ClientBudget > 0 && o.Origin.Client == nil:
		return errors.New("seawall: Origin.ClientBudget needs Origin.Client to say who a client is")
	}
	return nil
}

func (o Options) withDefaults() Options {
	if info, ok := debug.ReadBuildInfo(); ok {
		o.Namespace = cmp.Or(o.Namespace, info.Main.Path)
	}
	o.MaxMemory = cmp.Or(o.MaxMemory, 256<<20)
	o.MaxBody = orDefault(o.MaxBody, 4<<20, largestBody)
	o.LocalTTL = min(cmp.Or(o.LocalTTL, time.Minute), clock.Forever)
	o.Settle = min(max(cmp.Or(o.Settle, 2*time.Second), 0), clock.Forever)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Origin.MaxWait = min(cmp.Or(o.Origin.MaxWait, 5*time.Second), clock.Forever)
	o.Origin.FillTimeout = orDefault(o.Origin.FillTimeout, 30*time.Second, clock.Forever)
	o.Origin.RefreshWorkers = cmp.Or(o.Origin.RefreshWorkers, 8)
	return o
}

// orDefault returns v, or standard for zero, or most for a limit that is off.
func orDefault[T ~int64](v, standard, most T) T {
	if v < 0 {
		return most
	}
	return min(cmp.Or(v, standard), most)
}
