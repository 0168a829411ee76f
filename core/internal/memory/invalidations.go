package memory

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// A Tick counts the invalidations that this process has applied.
type Tick uint64

// maxRecent is how many invalidated names, at least, are remembered. A fill
// that outlasts more of them is not stored.
const maxRecent = 1 << 15

// invalidations are recorded in two ways, neither of which visits an entry.
//
// Stored entries point to a cell for each of their names, and an invalidation
// stamps the cell. Entries on their way in have no cells yet, and may not even
// know their tags, so they are checked against the recently invalidated names.
type invalidations struct {
	tick atomic.Uint64
	all  cell

	mu            sync.Mutex
	cells         map[entry.Name]*cell
	recent, older map[entry.Name]record
	named         record // covers every name's
	olderEnd      record // covers those in older
	floor         record // covers what is forgotten, or touched everything
}

// A record is the last invalidations of a name.
type record struct {
	tick Tick // zero if there has been none
	Times
}

// Times are when something was last invalidated: in any way, and not just softly.
type Times struct{ Any, Hard clock.Time }

const never = clock.Time(math.MinInt64)

// and returns a record that covers both.
func (r record) and(other record) record {
	switch {
	case other.tick == 0:
		return r
	case r.tick == 0:
		return other
	}
	return record{max(r.tick, other.tick), Times{max(r.Any, other.Any), max(r.Hard, other.Hard)}}
}

// A cell lives as long as an entry has its name.
type cell struct {
	hard       atomic.Uint64 // the tick of the last invalidation
	soft       atomic.Pointer[entry.Expiries]
	name       entry.Name
	references int // guarded by invalidations.mu
}

// Tick returns the current tick. Take it before reading the origin or Redis.
func (m *invalidations) Tick() Tick { return Tick(m.tick.Load()) }

// Invalidate removes the entries with the name or, if soft, ends their
// freshness at the given time.
func (m *invalidations) Invalidate(name entry.Name, soft bool, at clock.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tick := m.Tick() + 1
	c, last := m.cells[name], record{tick, Times{Any: at, Hard: at}}
	if soft {
		last.Hard = never
	}
	if name == entry.All {
		c, m.floor = &m.all, m.floor.and(last)
	}
	switch {
	case c == nil:
	case soft:
		expiries := c.expiries().With(entry.Expiry{Seq: int64(tick), At: at})
		c.soft.Store(&expiries)
	default:
		c.hard.Store(uint64(tick))
	}
	if len(m.recent) >= maxRecent {
		m.floor = m.floor.and(m.olderEnd)
		m.older, m.olderEnd, m.recent = m.recent, m.named, map[entry.Name]record{}
	}
	m.recent[name], m.named = m.recent[name].and(last), m.named.and(last)
	m.tick.Store(uint64(tick)) // last: whoever sees the tick sees its stamps
}

// Fence keeps out all that is on its way in, and leaves stored entries alone.
func (m *invalidations) Fence() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.floor = m.floor.and(record{Tick(m.tick.Add(1)), Times{never, never}})
}

// Invalidated reports whether any of the names may have been invalidated after since.
func (m *invalidations) Invalidated(names []entry.Name, since Tick) bool {
	if m.Tick() == since {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last(names).tick > since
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

func (m *invalidations) last(names []entry.Name) record {
	last := m.floor
	for _, name := range names {
		last = last.and(m.recent[name]).and(m.older[name])
	}
	return last
}

// current returns an item's entry as invalidations have left it, or nil.
func (m *invalidations) current(it *item) *entry.Entry {
	if m.Tick() == it.tick {
		return it.entry
	}
	e := m.all.apply(it.entry, it.tick)
	for _, c := range it.cells {
		e = c.apply(e, it.tick)
	}
	return e
}

func (c *cell) apply(e *entry.Entry, put Tick) *entry.Entry {
	if e == nil || Tick(c.hard.Load()) > put {
		return nil
	}
	return c.expiries().Apply(e, int64(put))
}

func (c *cell) expiries() entry.Expiries {
	if soft := c.soft.Load(); soft != nil {
		return *soft
	}
	return nil
}

// acquire checks names and takes their cells in one step, so that an
// invalidation either fails the check or stamps a cell.
func (m *invalidations) acquire(names []entry.Name, since Tick) ([]*cell, Tick, bool) {
	cells := make([]*cell, len(names))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last(names).tick > since {
		return nil, 0, false
	}
	for i, name := range names {
		if cells[i] = m.cells[name]; cells[i] == nil {
			cells[i] = &cell{name: name}
			m.cells[name] = cells[i]
		}
		cells[i].references++
	}
	return cells, m.Tick(), true
}

func (m *invalidations) release(cells []*cell) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range cells {
		if c.references--; c.references == 0 {
			delete(m.cells, c.name)
		}
	}
}
