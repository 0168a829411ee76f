package track

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// maxWritten is the most names that a transaction ends. Past that it ends its tables.
const maxWritten = 512

type writeSet map[entry.Name]struct{}

func (w writeSet) names() []entry.Name { return slices.Collect(maps.Keys(w)) }

func (w writeSet) has(name entry.Name) bool {
	_, ok := w[name]
	return ok
}

func (w writeSet) hasAny(names []entry.Name) bool { return slices.ContainsFunc(names, w.has) }

func (w writeSet) add(names []entry.Name) {
	for _, name := range names {
		if !w.has(coarser(name)) {
			w[name] = struct{}{}
		}
	}
	if len(w) > maxWritten {
		for name := range w {
			if coarse := coarser(name); coarse != name {
				delete(w, name)
				w[coarse] = struct{}{}
			}
		}
	}
}

// coarser returns the name that ends all reads of some rows of name's table, if name is that of a row.
func coarser(name entry.Name) entry.Name {
	if table, _ := name.Table(); table != name && table != entry.AnyTable {
		return table.Rows()
	}
	return name
}

// lateWrites are those that the app has given up on. The server may be at work
// on one still, or waiting for a lock, and commit it later. So each is
// invalidated again within 5 s, and after about 15 s and a minute.
type lateWrites struct {
	db *DB

	mu      sync.Mutex
	byAge   [13]writeSet // in ticks
	running bool
}

const lateTick = 5 * time.Second

func (l *lateWrites) add(names []entry.Name) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byAge[0] == nil {
		l.byAge[0] = writeSet{}
	}
	l.byAge[0].add(names)
	l.running = l.running || l.db.hub.Go(func(ctx context.Context) {
		for more := true; more && clock.Sleep(ctx, lateTick); {
			var due []entry.Name
			due, more = l.tick()
			l.db.invalidate(due)
		}
	})
}

func (l *lateWrites) tick() (due []entry.Name, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	due = slices.Concat(l.byAge[0].names(), l.byAge[3].names(), l.byAge[12].names())
	copy(l.byAge[1:], l.byAge[:])
	l.byAge[0] = nil
	l.running = slices.ContainsFunc(l.byAge[:], func(w writeSet) bool { return w != nil })
	return due, l.running
}
