// Package audit checks a trickle of hits against the origin, and keeps what it
// finds. It knows nothing of handlers or loaders: a Check says how to ask them.
package audit

import (
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/labels"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/tables"
	"github.com/seawall/seawall/core/internal/tasks"
)

// The default trickle. The first hits go unchecked so that an app's tests can count calls.
const (
	firstHits   = 10_000
	hitsBetween = 1000
	timeBetween = 10 * time.Second
)

// An Auditor is safe for concurrent use once its fields are set.
type Auditor struct {
	Store  *store.Store
	Origin *admit.Origin
	Labels *labels.Tags
	Tables *tables.Registry
	Tasks  *tasks.Group
	Logger *slog.Logger

	routes sync.Map // each *observe.Route's *Route
	// invalidated has some of the app's latest invalidations, by name.
	invalidated [1024]atomic.Pointer[fleet.Record]
}

// Follow takes a record from the fleet's log.
func (a *Auditor) Follow(r fleet.Record) {
	if r.ByApp() {
		a.slot(r.Name).Store(new(r))
	}
}

func (a *Auditor) slot(name entry.Name) *atomic.Pointer[fleet.Record] {
	return &a.invalidated[name%entry.Name(len(a.invalidated))]
}

// Route returns the audits of the routes that have these figures.
func (a *Auditor) Route(figures *observe.Route) *Route {
	r, _ := a.routes.LoadOrStore(figures, &Route{auditor: a, figures: figures})
	return r.(*Route)
}

// A Rate says which hits are checked. The zero value is none.
type Rate struct {
	lots    uint64 // of the 1<<32 that a hit can draw, how many win
	trickle bool
}

// RateOf returns the Rate for the Audit field of the given type, or an error that names it.
func RateOf(share float64, owner string) (Rate, error) {
	switch {
	case !(share <= 1):
		return Rate{}, fmt.Errorf("%s.Audit is %v; want a share of the hits, of at most 1", owner, share)
	case share == 0:
		return Rate{lots: 1 << 32 / 64, trickle: true}, nil // the others don't even look at the time
	}
	return Rate{lots: uint64(math.Ceil(max(share, 0) * (1 << 32)))}, nil
}

// A Route has one check under way at a time.
type Route struct {
	auditor *Auditor
	figures *observe.Route

	busy        atomic.Bool
	begun       atomic.Uint64 // checks
	skipped     atomic.Uint64 // checks that were due
	nextTime    atomic.Int64  // a clock.Time
	nextHits    atomic.Uint64
	followUp    atomic.Pointer[followUp]
	invalidated atomic.Int64 // a clock.Time: until then, the app is known to invalidate its entries

	record
}

// Wants reports whether a hit that has drawn a random lot may be needed for a
// check. K is its primary key. It takes no lock, and allocates nothing.
func (r *Route) Wants(rate Rate, lot uint32, k []byte) bool {
	if f := r.followUp.Load(); f != nil {
		return string(k) == string(f.primary)
	}
	return uint64(lot) < rate.lots && r.due(rate)
}

func (r *Route) due(rate Rate) bool {
	if r.busy.Load() || rate.trickle && (r.now() < clock.Time(r.nextTime.Load()) || r.figures.Hits() < max(r.nextHits.Load(), firstHits)) {
		return false
	}
	return r.auditor.Origin.HasRoom()
}

// Begin returns a Check of the copy that a hit has found, if one is due. The caller must Run it.
func (r *Route) Begin(rate Rate, lot uint32, hit store.Copy) *Check {
	if uint64(lot) >= rate.lots || hit.Is(entry.Unsettled) || !r.due(rate) || r.busy.Swap(true) {
		return nil
	}
	r.postpone()
	return &Check{route: r, hit: hit, Number: r.begun.Add(1)}
}

// Skip is Begin for a hit that can't be checked. The next ones are left alone, as after a check.
func (r *Route) Skip(rate Rate, lot uint32) {
	if uint64(lot) < rate.lots && r.due(rate) {
		r.skipped.Add(1)
		r.postpone()
	}
}

// Skipped returns how many checks were due at a hit that couldn't be checked.
func (r *Route) Skipped() uint64 { return r.skipped.Load() }

func (r *Route) postpone() {
	r.nextTime.Store(int64(r.now().Add(timeBetween)))
	r.nextHits.Store(r.figures.Hits() + hitsBetween)
}

// Filled takes the names of a new entry, to learn whether the app invalidates the route's entries.
func (r *Route) Filled(names []entry.Name) {
	for _, name := range names {
		if last := r.auditor.slot(name).Load(); last != nil && last.Name == name {
			r.invalidated.Store(max(r.invalidated.Load(), int64(last.At.Add(remembered))))
		}
	}
}

func (r *Route) now() clock.Time { return r.auditor.Store.Clock.Now() }
