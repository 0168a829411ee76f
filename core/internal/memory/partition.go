package memory

import (
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/seawall/seawall/core/internal/bounded"
)

// A partition is keyed by hash so that a look-up needs no string. Items hold the
// whole key, which makes a collision a miss.
type partition struct {
	bounded.Cache[uint64, *item]
	used    atomic.Bool  // it has ever had an item; until then, a miss needn't look in it
	room    atomic.Int64 // in bytes
	putting atomic.Int32
}

func (m *Memory) newPartition(size int64) *partition {
	p := new(partition)
	p.room.Store(size)
	p.Cache = otter.Must(&otter.Options[uint64, *item]{
		MaximumWeight: uint64(max(size, 1)),
		Weigher:       func(_ uint64, it *item) uint32 { return it.weight() },
		Clock:         m.coarse,
		Executor:      p.maintain,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[uint64, *item]) time.Duration {
			return max(e.Value.until.Sub(m.clock.Now()), 0) + time.Second // zero would mean never
		}),
		OnAtomicDeletion: func(e otter.DeletionEvent[uint64, *item]) {
			p.room.Add(int64(e.Value.weight()))
			m.left(e.Value, e.Cause)
		},
	})
	return p
}

// maintain does otter's upkeep. That is due after each put, which would spend more
// on waking a thread than on doing the work. A hit leaves it to a goroutine, unless
// it comes during a put: otter doesn't say whose upkeep it is.
func (p *partition) maintain(upkeep func()) {
	if p.putting.Load() > 0 {
		upkeep()
	} else {
		go upkeep()
	}
}

func (p *partition) put(it *item) {
	p.used.Store(true)
	p.room.Add(-int64(it.weight()))
	p.putting.Add(1)
	defer p.putting.Add(-1)
	p.Set(it.hash, it)
}

// get returns nil if there is no such item.
func (p *partition) get(hash uint64) *item {
	if !p.used.Load() {
		return nil
	}
	it, _ := p.GetIfPresent(hash)
	return it
}

func (p *partition) remove(hash uint64) {
	if !p.used.Load() {
		return
	}
	if _, has := p.GetEntryQuietly(hash); has {
		p.Invalidate(hash)
	}
}
