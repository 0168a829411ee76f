package core

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/flight"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/meter"
)

// A Cache stores responses for any number of routes and routers, and guards
// the origin behind them. It is safe for concurrent use.
type Cache struct {
	handle

	options Options
	clock   clock.Clock
	log     *slog.Logger
	tasks   tasks

	memory     *memory.Memory
	fleet      *fleet.Fleet // nil without Redis
	flights    flight.Group[key.Key, landing]
	origin     *origin
	background background
	pins       pins
	registry   registry
	topics     topics
	lag        meter.Histogram
}

type handle = link.Handle

// New returns a Cache, or an error that names a bad option. It succeeds while
// Redis is down, and uses it once it is up.
func New(o Options) (*Cache, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	c := &Cache{options: o, clock: clock.New(), log: o.Logger, origin: newOrigin(o.Origin)}
	c.pins.init()
	c.handle = link.To(hub{c})
	c.tasks.ctx, c.tasks.stop = context.WithCancel(context.Background())
	c.memory = memory.New(o.MaxMemory, c.clock)
	if o.Redis != nil {
		c.fleet = fleet.New(fleet.Config{
			Client:    o.Redis,
			Namespace: o.Namespace,
			Budget:    o.MaxRedis,
			Recall:    max(o.LocalTTL, time.Minute),
			Clock:     c.clock,
			Logger:    c.log,
			Apply:     c.follow,
			SetShare:  c.applyShare,
			Tally:     c.registry.tally,
		})
	}
	c.startBackground()
	return c, nil
}

// Close stops the cache's goroutines, cancels its background requests, and
// leaves the Redis client open. Requests that come later pass uncached.
func (c *Cache) Close() error {
	if c.tasks.close() {
		if c.fleet != nil {
			c.fleet.Close()
		}
		c.memory.Close()
		c.follow(fleet.Record{Kind: fleet.Gap}) // it hears of no more invalidations
	}
	return nil
}

func (c *Cache) closed() bool { return c.tasks.ctx.Err() != nil }

// tasks are the goroutines that Close stops.
type tasks struct {
	ctx     context.Context
	stop    context.CancelFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

func (t *tasks) start(work func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(func() { work(t.ctx) })
	return true
}

// close reports whether it was the first call. It gives up on a handler that
// ignores its context.
func (t *tasks) close() bool {
	t.mu.Lock()
	first := t.ctx.Err() == nil
	t.stop()
	t.mu.Unlock()

	done := make(chan struct{})
	if first {
		go func() { t.running.Wait(); close(done) }()
		select {
		case <-done:
		case <-time.After(2 * time.Second):
		}
	}
	return first
}
