// Package memory keeps entries in this process, bounded in bytes, and knows
// which of them have been invalidated.
package memory

import (
	"hash/maphash"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/recent"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/topk"
)

// A Memory is safe for concurrent use.
type Memory struct {
	seed  maphash.Seed
	clock clock.Clock
	// What a flood can bring has partitions of its own, so that it can't push out
	// real pages: "not found" and, once pages is full, what is asked for the first time.
	pages, missing, newcomers *partition
	seen                      *recent.Set // the keys that have been put
	variants                  variants
	templates                 templates
	front                     [1024]atomic.Pointer[item] // the hottest items, by hash
	coarse                    *otter.CoarseClock
	evictions                 atomic.Uint64
	past                      past
	invalidations
	sweeping sync.Mutex // held until a sweep has ended
}

// New returns a Memory that holds up to size bytes, of which "not found" gets a tenth and newcomers a twentieth.
func New(size int64, c clock.Clock) *Memory {
	m := &Memory{
		seed:  maphash.MakeSeed(),
		clock: c,
		// Get checks expiry itself. otter's only frees memory, and may be late.
		coarse:        otter.NewCoarseClock(time.Second),
		seen:          recent.New(min(size/256, 1<<22) + 4096),
		variants:      variants{byResource: map[uint64][]*item{}},
		past:          past{counter: topk.New(hotURLs)},
		invalidations: invalidations{recent: map[entry.Name]record{}},
	}
	m.pages, m.missing, m.newcomers = m.newPartition(size-size/10-size/20), m.newPartition(size/10), m.newPartition(size/20)
	return m
}

// left is called for each item that leaves a partition, under its lock.
func (m *Memory) left(it *item, cause otter.DeletionCause) {
	if cause == otter.CauseOverflow {
		m.evictions.Add(1)
	}
	it.state.Or(gone)
	m.slot(it.hash).CompareAndSwap(it, nil)
	if it.headers != "" {
		m.variants.remove(m.hash(it.resource()), it)
	}
	m.past.add(it, m.clock.Now())
}

func (m *Memory) hash(k key.Key) uint64 { return maphash.String(m.seed, string(k)) }

// Get returns the entry under k, which may be stale, or nil. With a buffer, the entry is
// good only until that is used again, and Get allocates nothing. It seldom takes a lock.
func (m *Memory) Get(k []byte, now clock.Time, visit Visit, b *Buffer) *entry.Entry {
	it := m.find(maphash.Bytes(m.seed, k), now)
	if it == nil || !it.hasKey(k) || now >= it.until {
		return nil
	}
	it.count(visit)
	if !m.valid(it) {
		return nil
	}
	return it.entry(b)
}

// find goes to the partitions at most once a millisecond for an item. Recording
// every use costs otter more than the look-up, and so often is hot enough.
func (m *Memory) find(hash uint64, now clock.Time) *item {
	slot, millis := m.slot(hash), uint32(now>>20)
	if it := slot.Load(); it != nil && it.hash == hash && it.used.Load() == millis && !it.is(gone) {
		return it
	}
	it := m.pages.get(hash)
	if it == nil {
		it = m.newcomers.get(hash)
	}
	if it == nil {
		it = m.missing.get(hash)
	}
	if it != nil && millis-it.used.Swap(millis) < 2 {
		slot.Store(it)
		if it.is(gone) {
			slot.CompareAndSwap(it, nil)
		}
	}
	return it
}

func (m *Memory) slot(hash uint64) *atomic.Pointer[item] { return &m.front[hash%uint64(len(m.front))] }

// Put keeps e under k until the given time, unless one of its names has been
// invalidated since the tick at which its maker began. It reports whether k is
// one of very many variants of its URL, and is asked for the first time.
func (m *Memory) Put(k key.Key, e *entry.Entry, until clock.Time, since Tick, visit Visit) (junk bool) {
	tick, valid := m.validUpTo(e.Names, since)
	if !valid {
		return false
	}
	it := m.newItem(k, e)
	it.checked.Store(uint64(tick))
	it.until = until
	if m.seen.Add(it.hash) || visit == Uncounted {
		it.state.Or(wanted)
	}
	it.count(visit)
	if it.headers != "" {
		crowded, victim := m.variants.add(m.hash(k.Resource()), it, m.worth)
		junk = crowded && !it.is(wanted)
		if victim != nil {
			m.removeFromAllBut(nil, victim.hash)
		}
	}

	home, weight := m.pages, int64(it.weight())
	switch {
	case visit == Aside:
		home = m.newcomers
	case rfc.NotFound(e.Status):
		home = m.missing
	case !it.is(wanted) && m.pages.room.Load() < weight && weight <= int64(m.newcomers.GetMaximum()):
		home = m.newcomers
	}
	home.put(it)
	m.removeFromAllBut(home, it.hash)
	return junk
}

// Invalidate removes the entries with the name or, if soft, ends their freshness at
// the given time. It waits only if invalidations come faster than sweeps can follow.
func (m *Memory) Invalidate(name entry.Name, soft bool, at clock.Time) {
	if full := m.add(name, soft, at); !full {
		return
	}
	m.sweeping.Lock()
	if m.forgetOlder() {
		go m.sweep()
	} else {
		m.sweeping.Unlock()
	}
}

// sweep brings every item up to date with the invalidations, and frees those that they have removed.
func (m *Memory) sweep() {
	defer m.sweeping.Unlock()
	for _, p := range m.partitions() {
		for it := range p.Values() {
			if m.check(it) {
				continue
			}
			p.ComputeIfPresent(it.hash, func(current *item) (*item, otter.ComputeOp) {
				if current == it {
					return nil, otter.InvalidateOp
				}
				return current, otter.CancelOp
			})
		}
	}
}

// worth returns how often an item has been asked for, or zero if it has been invalidated.
func (m *Memory) worth(it *item) uint32 {
	switch {
	case !m.valid(it):
		return 0
	case it.is(wanted):
		return it.asked.Load() + again
	}
	return it.asked.Load()
}

func (m *Memory) partitions() [3]*partition {
	return [...]*partition{m.pages, m.newcomers, m.missing}
}

func (m *Memory) removeFromAllBut(home *partition, hash uint64) {
	for _, p := range m.partitions() {
		if p != home {
			p.remove(hash)
		}
	}
}

// allPages yields the items that are not "not found", in the order of their hashes.
func (m *Memory) allPages(yield func(*item) bool) {
	for _, p := range [...]*partition{m.pages, m.newcomers} {
		for it := range p.Values() {
			if !yield(it) {
				return
			}
		}
	}
}

// Sample yields the valid, live pages among up to limit, each only until the next, and tells by how much to
// scale a count of them.
func (m *Memory) Sample(limit int) (entries iter.Seq[*entry.Entry], scale float64) {
	return func(yield func(*entry.Entry) bool) {
		left, b := limit, Buffer{}
		for it := range m.allPages {
			left--
			if left < 0 {
				return
			}
			if m.valid(it) && !it.IsIndex() && !it.resource().InShadow() && !yield(it.entry(&b)) {
				return
			}
		}
	}, max(float64(m.pages.EstimatedSize()+m.newcomers.EstimatedSize())/float64(limit), 1)
}

// Usage is how full a Memory is.
type Usage struct {
	Entries              int
	Bytes, NotFoundBytes int64
	Evictions            uint64
}

// Usage returns how full m is.
func (m *Memory) Usage() Usage {
	var usage Usage
	for _, p := range m.partitions() {
		p.CleanUp() // otter evicts a little later than it stores
		usage.Entries, usage.Bytes = usage.Entries+p.EstimatedSize(), usage.Bytes+int64(p.WeightedSize())
	}
	usage.NotFoundBytes, usage.Evictions = int64(m.missing.WeightedSize()), m.evictions.Load()
	return usage
}

// Close stops m's goroutines. It still works afterwards, but frees expired
// entries only to make room.
func (m *Memory) Close() {
	m.sweeping.Lock()
	defer m.sweeping.Unlock()
	for _, p := range m.partitions() {
		p.StopAllGoroutines()
	}
	m.coarse.Stop()
}
