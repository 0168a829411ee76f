package memory

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// An invalidation visits no entry. It is recorded under its name, and each
// item compares its own names with the records when it is next asked for. So does
// an entry on its way in.
//
// The records can't be kept for ever. Before the older half of them is
// forgotten, a sweep has had every item compare itself with that.

// A Tick counts the invalidations that this process has applied.
type Tick uint64

// maxRecent is how many invalidated names, at least, are remembered. A fill
// that outlasts more of them is not stored.
const maxRecent = 1 << 15

type invalidations struct {
	tick atomic.Uint64
	// latest has, for each hash of a name, the last tick of any name with that hash.
	// It lets most hits find without a lock that nothing has happened to their names.
	latest    [1 << 13]atomic.Uint64
	latestAll atomic.Uint64

	mu            sync.Mutex
	all           record
	recent, older map[entry.Name]record
	named         summary // covers every name's
	olderEnd      summary // covers those in older
	forgotten     Tick    // the last of those that are in neither
	floor         summary // covers those, and what has touched everything
}

// A record is what invalidations have done to a name.
type record struct {
	summary
	hard Tick
	soft entry.Expiries
}

// A summary is the last of some invalidations.
type summary struct {
	tick Tick // zero if there has been none
	Times
}

// Times are when something was last invalidated: in any way, and not just softly.
type Times struct{ Any, Hard clock.Time }

const never = clock.Time(math.MinInt64)

// and returns a summary that covers both.
func (s summary) and(other summary) summary {
	switch {
	case other.tick == 0:
		return s
	case s.tick == 0:
		return other
	}
	return summary{max(s.tick, other.tick), Times{max(s.Any, other.Any), max(s.Hard, other.Hard)}}
}

// with returns r after one more invalidation.
func (r record) with(next summary) record {
	r.summary = r.and(next)
	if next.Hard == never {
		r.soft = r.soft.With(entry.Expiry{Seq: int64(next.tick), At: next.Any})
	} else {
		r.hard, r.soft = next.tick, nil
	}
	return r
}

// Tick returns the current tick. Take it before reading the origin or Redis.
func (m *invalidations) Tick() Tick { return Tick(m.tick.Load()) }

func (m *invalidations) latestOf(name entry.Name) *atomic.Uint64 {
	return &m.latest[(name^name>>20)%entry.Name(len(m.latest))] // a table's name has no low bits
}

// add records an invalidation, and reports whether it is time to forget some.
func (m *invalidations) add(name entry.Name, soft bool, at clock.Time) (full bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := summary{m.Tick() + 1, Times{Any: at, Hard: at}}
	if soft {
		next.Hard = never
	}
	if name == entry.All {
		m.all, m.floor = m.all.with(next), m.floor.and(next)
		m.latestAll.Store(uint64(next.tick))
	} else {
		m.recent[name], m.named = m.recent[name].with(next), m.named.and(next)
		m.latestOf(name).Store(uint64(next.tick))
	}
	m.tick.Store(uint64(next.tick)) // last: whoever sees the tick sees the rest
	return len(m.recent) >= maxRecent
}

// forgetOlder reports false if it isn't time for that.
func (m *invalidations) forgetOlder() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.recent) < maxRecent {
		return false
	}
	m.floor, m.forgotten = m.floor.and(m.olderEnd), m.olderEnd.tick
	m.older, m.olderEnd, m.recent = m.recent, m.named, map[entry.Name]record{}
	return true
}

// Fence keeps out all that is on its way in, and leaves stored entries alone.
func (m *invalidations) Fence() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.floor = m.floor.and(summary{Tick(m.tick.Add(1)), Times{never, never}})
}

// Invalidated reports whether any of the names may have been invalidated after since.
func (m *invalidations) Invalidated(names []entry.Name, since Tick) bool {
	_, valid := m.validUpTo(names, since)
	return !valid
}

// validUpTo returns the current tick, unless one of the names may have been invalidated after since.
func (m *invalidations) validUpTo(names []entry.Name, since Tick) (Tick, bool) {
	if m.Tick() == since {
		return since, true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Tick(), m.last(names).tick <= since
}

// LastInvalidated returns when any of the names last was, or may have been.
func (m *invalidations) LastInvalidated(names []entry.Name) Times {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.last(names); last.tick > 0 {
		return last.Times
	}
	return Times{never, never}
}

func (m *invalidations) last(names []entry.Name) summary {
	last := m.floor
	for _, name := range names {
		last = last.and(m.recent[name].summary).and(m.older[name].summary)
	}
	return last
}

// valid reports whether no invalidation has removed an item. It applies the soft ones.
func (m *invalidations) valid(it *item) bool {
	checked := it.checked.Load()
	if m.tick.Load() == checked {
		return true
	}
	touched := m.latestAll.Load() > checked
	for i := range int(it.nameCount) {
		touched = touched || m.latestOf(it.name(i)).Load() > checked
	}
	return !touched || m.check(it)
}

// check compares an item with the records.
func (m *invalidations) check(it *item) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	checked := Tick(it.checked.Load())
	valid := checked >= m.forgotten && m.all.apply(it, checked) // it can have missed a sweep, on its way in
	for i := range int(it.nameCount) {
		valid = valid && m.older[it.name(i)].apply(it, checked) && m.recent[it.name(i)].apply(it, checked)
	}
	if valid {
		it.checked.Store(m.tick.Load())
	}
	return valid
}

// apply ends an item's freshness if r has a soft invalidation after checked, and reports false if it has a hard one.
func (r record) apply(it *item, checked Tick) bool {
	if at, soft := r.soft.After(int64(checked)); soft {
		it.expires.Store(min(it.expires.Load(), int64(max(at, it.born))))
		it.state.Or(expired)
	}
	return r.hard <= checked
}
