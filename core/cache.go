package core

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/bounded"
	"github.com/seawall/seawall/core/internal/buffers"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/labels"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/load"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/shadow"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/tables"
	"github.com/seawall/seawall/core/internal/tasks"
)

// A Cache stores responses for any number of routes and routers, and guards
// the origin behind them. It is safe for concurrent use.
type Cache struct {
	handle

	options settings
	clock   clock.Clock
	tasks   *tasks.Group
	hints   *hint.Table
	fleet   fleet.Fleet

	store   *store.Store
	flights *coalesce.Group
	origin  *admit.Origin
	buffers *buffers.Budget
	pool    *background.Pool
	pins    *background.Pins
	groups  *load.Groups
	auditor *audit.Auditor
	shadows *shadow.Simulator

	figures observe.Registry
	tracing observe.Tracing
	urls    key.URLNames
	topics  link.Topics
	tables  *tables.Registry
	labels  *labels.Tags

	inspected bounded.Cache[key.Key, []entry.Name] // the names of the entries that Inspect has lately found
	emptied   atomic.Int64                         // a clock.Time: when the last InvalidateAll arrived
}

type handle = link.Handle

// settings are the options that are needed after New. With the Redis client among them,
// every package that mentions a Cache would compile go-redis's generic types again.
type settings struct {
	Namespace, Version string
	MaxMemory, MaxBody int64
	Origin             Origin
	Logger             *slog.Logger
}

// New returns a Cache, or an error that names a bad option. It succeeds while
// Redis is down, and uses it once it is up.
func New(o Options) (*Cache, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	c := &Cache{clock: clock.New(), tasks: tasks.New(), tables: tables.New(o.Logger), labels: labels.New()}
	c.options = settings{Namespace: o.Namespace, Version: o.Version, MaxMemory: o.MaxMemory, MaxBody: o.MaxBody, Origin: o.Origin, Logger: o.Logger}
	c.handle, c.hints, c.inspected = link.To(hub{c}), hint.New(c.clock), bounded.New[key.Key, []entry.Name](256)
	c.fleet = fleet.New(fleet.Config{
		Client: o.Redis, Namespace: o.Namespace, Version: o.Version, Budget: o.MaxRedis, Remember: max(o.LocalTTL, time.Minute),
		Lookback: o.Settle, Clock: c.clock, Logger: o.Logger,
	})
	c.store = store.New(store.Config{
		MaxMemory: o.MaxMemory, LocalTTL: o.LocalTTL, Settle: o.Settle, Shared: o.Redis != nil,
		Clock: c.clock, Fleet: c.fleet,
	})
	c.flights = &coalesce.Group{Fleet: c.fleet, Hints: c.hints, Clock: c.clock, Timeout: o.Origin.FillTimeout}
	c.origin = admit.New(admit.Config{
		MaxConcurrent: o.Origin.MaxConcurrent, MaxBypass: o.Origin.MaxBypass, MaxWait: o.Origin.MaxWait,
		Rate: o.Origin.Rate, ClientBudget: o.Origin.ClientBudget, KnownPages: min(max(o.MaxMemory/128, 1<<16), 1<<22),
		Fleet: c.fleet, Clock: c.clock, Logger: o.Logger,
	})
	c.buffers = buffers.New(max(o.MaxMemory/2, 2*o.MaxBody, 16<<20))
	c.pool = background.NewPool(background.Config{
		Workers: o.Origin.RefreshWorkers, FillTimeout: o.Origin.FillTimeout,
		Tasks: c.tasks, Hints: c.hints, Clock: c.clock, Logger: o.Logger, Tracing: &c.tracing,
	})
	c.pins = background.NewPins(c.pool, c.store)
	c.auditor = &audit.Auditor{Store: c.store, Origin: c.origin, Labels: c.labels, Tables: c.tables, Tasks: c.tasks, Logger: o.Logger}
	c.shadows = shadow.New(c.store, c.tasks)
	c.groups = &load.Groups{
		Store: c.store, Flights: c.flights, Origin: c.origin, Pool: c.pool, Figures: &c.figures, Strays: &c.tables.Strays,
		Labels: c.labels, Auditor: c.auditor, Version: o.Version, MaxSize: o.MaxBody,
	}
	c.fleet.Join(fleet.Instance{Apply: c.follow, SetShare: c.origin.Switch.Follow, Tally: c.tally})
	return c, nil
}

// Close stops the cache's goroutines, cancels its background requests, and
// leaves the Redis client open. Requests that come later pass uncached.
func (c *Cache) Close() error {
	if c.tasks.Close() {
		c.fleet.Close()
		c.store.Memory.Close()
		c.follow(fleet.Record{Kind: fleet.Gap}) // it hears of no more invalidations
	}
	return nil
}

func (c *Cache) tally() (t fleet.Tally) {
	t.Hits, t.Lookups, t.SwitchedOff = c.figures.Tally()
	t.Calls, t.Troubles = c.origin.Tally()
	return t
}

// follow takes a record from the fleet's log.
func (c *Cache) follow(r fleet.Record) {
	c.store.Apply(r)
	c.auditor.Follow(r)
	switch r.Kind {
	case fleet.Invalidate, fleet.Expire:
		c.figures.InvalidationLag.Observe(c.clock.Now().Sub(max(r.At, 0)), 1)
		if r.Name == entry.All && r.Kind == fleet.Invalidate {
			c.emptied.Store(int64(c.clock.Now()))
		}
		if r.Name == entry.Schema {
			c.tables.SchemaChanges.Add(1)
		}
	case fleet.Member:
		c.topics.Joined(r.Topic, uint64(r.Name))
	default:
		c.topics.Lost()
	}
}
