// Package store keeps entries in memory and, through the fleet, in Redis. It
// finds a request's variant, says whether that is fresh, stale or gone, and
// carries out invalidations. It knows nothing of handlers.
package store

import (
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
)

// Config is what a Store is made of.
type Config struct {
	MaxMemory int64         // negative: memory keeps nothing
	LocalTTL  time.Duration // with Redis, the longest that memory keeps a copy
	Settle    time.Duration // as in core.Options, or zero
	Shared    bool          // there is a Redis
	Clock     clock.Clock
	Fleet     fleet.Fleet
}

// A Store is safe for concurrent use.
type Store struct {
	Config
	Memory *memory.Memory
	// Invalidations gets a token, if it has room, whenever one is applied.
	Invalidations chan struct{}

	pulse    *fleet.Pulse
	unshared unshared
	pinned   atomic.Pointer[map[key.Key]bool] // replaced whole, since hits read it
}

// New returns an empty Store.
func New(cfg Config) *Store {
	s := &Store{Config: cfg, Memory: memory.New(cfg.MaxMemory, cfg.Clock), Invalidations: make(chan struct{}, 1), pulse: cfg.Fleet.Pulse()}
	s.SetPinned(nil)
	return s
}

// SetPinned says which keys this instance has pinned.
func (s *Store) SetPinned(keys map[key.Key]bool) { s.pinned.Store(&keys) }

// Pinned reports whether e, under k, is kept for a pin of this instance's.
func (s *Store) Pinned(e *entry.Entry, k []byte) bool {
	return e.Is(entry.Pinned) && (*s.pinned.Load())[key.Key(k)]
}

// Fresh returns memory's entry for a request, if that needs no refresh. It may
// append to k, the request's key. With a buffer, which the entry may be in, it allocates nothing.
func (s *Store) Fresh(k []byte, h http.Header, rules *Rules, now clock.Time, visit memory.Visit, b *memory.Buffer) *entry.Entry {
	if s.pulse.Missed(now) {
		return nil // Lookup waits for the invalidations that the process has slept through
	}
	if e, k, _ := s.find(k, nil, h, now, visit, b); e != nil && e.Rules == rules.id && s.fresh(e, k, now) {
		return e
	}
	return nil
}

// find returns memory's entry for a request, the key that it is under, and the
// variant index that led there. Known is the index to use if memory has none.
func (s *Store) find(k []byte, known *entry.Entry, h http.Header, now clock.Time, visit memory.Visit, b *memory.Buffer) (e *entry.Entry, under []byte, index *entry.Entry) {
	e, index = s.Memory.Get(k, now, visit, b), known
	if e != nil && e.IsIndex() {
		index = e
	}
	if index != nil {
		k = key.AppendVariant(k, index.Vary, h)
		e = s.Memory.Get(k, now, visit, b)
	}
	return e, k, index
}

// fresh reports whether e needs no refresh. A pinned entry needs none, unless an invalidation has touched it.
func (s *Store) fresh(e *entry.Entry, k []byte, now clock.Time) bool {
	return now < e.Due() || !e.Is(entry.Expired|entry.Unsettled) && s.Pinned(e, k)
}

// keep puts an entry in memory, unless it has been invalidated since the tick.
// It reports whether memory takes it for junk.
func (s *Store) keep(k key.Key, e *entry.Entry, until clock.Time, since memory.Tick, visit memory.Visit) (junk bool) {
	now := s.Clock.Now()
	if s.Shared && visit != memory.Aside {
		// Copies that came together must not all return to Redis together.
		until = min(until, now.Add(s.LocalTTL-rand.N(max(s.LocalTTL/5, 1))))
	}
	return s.MaxMemory > 0 && until > now && s.Memory.Put(k, e, until, since, visit)
}
