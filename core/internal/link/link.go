// Package link gives the optional packages under core what they need of a
// cache, without adding it to the public surface.
package link

import (
	"context"
	"log/slog"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/load"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/tables"
)

// A Hub is the inside of one cache.
type Hub interface {
	Logger() *slog.Logger
	// Go runs work until its context ends, which Close causes and then waits
	// for. After Close it does nothing, and reports false.
	Go(work func(ctx context.Context)) bool

	// Trace has t told of every request from now on.
	Trace(t observe.Tracer)

	// Groups has the cache's groups of values.
	Groups() *load.Groups
	// Tables is what the cache knows of its databases.
	Tables() *tables.Registry
	// Invalidate is Cache.Invalidate for names.
	Invalidate(ctx context.Context, names ...entry.Name) error

	// Subscribe has s follow a fleet-wide set. It reports false if topic is taken.
	Subscribe(topic uint64, s Subscriber) bool
	// Announce tells every instance's subscriber, this one's too, of new
	// members. After an error they are delivered later.
	Announce(ctx context.Context, topic uint64, members []uint64) error
	// CatchUp reports whether the subscribers here now have every member whose
	// Announce had returned nil. It spends its asker's time with Redis.
	CatchUp(ctx context.Context) bool
}

// A Subscriber follows a set. Its methods must not block.
type Subscriber interface {
	Joined(member uint64)
	// Lost says that some members may never be told.
	Lost()
}

// A Handle lets Of reach the Hub of the cache that embeds it.
type Handle struct{ hub Hub }

// To returns a Handle to hub.
func To(hub Hub) Handle { return Handle{hub} }

func (h Handle) linked() Hub { return h.hub }

// Of returns the Hub of a *core.Cache.
func Of(cache interface{ linked() Hub }) Hub { return cache.linked() }
