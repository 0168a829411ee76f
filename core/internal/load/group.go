// Package load gets cached values. It takes the steps that a response does,
// with a loader in place of a handler:
//
//	key → store → coalesce → admit → load → store
//
// A value is an entry whose body is its encoding, and "not found" is a 404.
// Package values gives them their types.
package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/labels"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/store"
)

// These are described in package values.
var (
	ErrNotFound = errors.New("seawall: not found")
	ErrBusy     = errors.New("seawall: the origin has no room for another load")
)

// Groups are the groups of one cache, and the parts of it that they use.
type Groups struct {
	Store   *store.Store
	Flights *coalesce.Group
	Origin  *admit.Origin
	Pool    *background.Pool
	Figures *observe.Registry
	Strays  *notes.Strays
	Labels  *labels.Tags
	Auditor *audit.Auditor
	Version string
	MaxSize int64 // of a stored value

	waits waits

	mu    sync.Mutex
	names map[string]bool
}

// Config describes a group.
type Config struct {
	Name   string
	Shape  string      // of its type
	Rules  store.Rules // with Decode
	Exists func(ctx context.Context, id string) bool
	Audit  audit.Rate
	// Digest returns that of the value which a body encodes.
	Digest func(body []byte) *digest.Digest
	// Load returns a value's encoding, or an error that may be ErrNotFound.
	Load func(ctx context.Context, id string) ([]byte, error)
}

// A Group is the values of one loader. It is safe for concurrent use.
type Group struct {
	Config
	*Groups
	clock    clock.Clock
	route    key.Route
	figures  *observe.Route
	advisor  *observe.Advisor
	limit    *limit.Route
	audits   *audit.Route
	panicLog clock.Throttle
}

// New returns a Group, or an error if its name is taken.
func (gs *Groups) New(cfg Config) (*Group, error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	switch {
	case gs.names[cfg.Name]:
		return nil, fmt.Errorf("values.Options.Name is %q, and the cache has a group of that name already", cfg.Name)
	case len(gs.names) >= observe.MaxRoutes/2:
		return nil, fmt.Errorf("values.Options.Name is %q, and the cache has %d groups already; make one for each loader, not for each key", cfg.Name, len(gs.names))
	case gs.names == nil:
		gs.names = map[string]bool{}
	}
	gs.names[cfg.Name] = true
	figures := gs.Figures.Route(cfg.Name)
	return &Group{
		Config: cfg, Groups: gs, clock: gs.Store.Clock, route: key.ValueRoute(cfg.Name, cfg.Shape).In(gs.Version),
		figures: figures, audits: gs.Auditor.Route(figures), advisor: observe.NewAdvisor(gs.Pool.Logger, cfg.Name), limit: gs.Origin.Route(cfg.Name),
	}, nil
}

// Get returns the entry of a value, or of its absence. Whatever is being built
// under ctx comes to depend on it. A hit in memory allocates nothing.
func (g *Group) Get(ctx context.Context, id string) (*entry.Entry, error) {
	var buffer [key.MaxValueSize]byte
	now, k, book, lot := g.clock.Now(), key.AppendValue(buffer[:0], &g.route, id), notes.From(ctx), rand.Uint32()
	if a := book.Audit(); a != nil && a.Reloads(entry.ValueName(g.Name, id)) {
		return g.newGet(key.Key(k), id, store.ForAudit).miss(ctx, lot)
	}
	e := g.Store.Fresh(k, nil, &g.Rules, now, memory.Plain, nil)
	if e == nil || g.audits.Wants(g.Audit, lot, k) {
		return g.newGet(key.Key(k), id, store.ForClient).miss(ctx, lot)
	}
	book.Include(e, g.clock)
	outcome := observe.Served(e, observe.Memory)
	g.figures.Hit(lot, outcome)
	if lot%memory.SampleRate == 0 {
		g.figures.Latency.Observe(g.clock.Now().Sub(now), memory.SampleRate)
	}
	g.Pool.Tracing.Value(ctx, g.Name, observe.Request{Outcome: outcome})
	return e, nil
}
