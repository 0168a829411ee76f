package bloom

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A load may not see an id that was added just before it: the write is not
// committed yet, or a replica lags. So each new table starts with the last ones.
const recentFor, maxRecent = time.Minute, 1 << 16

var errOvertaken = errors.New("ids may have been missed meanwhile")

// A set is the table in use and the one being loaded. It loses no id between
// them: the next table is in place before Load is called, so an id is either
// added to it, or was there for Load to find.
type set struct {
	current atomic.Pointer[generation] // nil while there is none to trust
	wanted  chan struct{}              // a load is

	mu      sync.Mutex
	next    *generation
	abandon context.CancelCauseFunc // the load of next
	ids     int64                   // as last known
	recent  []addition
	failure error         // of the last load
	changed chan struct{} // closed when a load ends
}

// A generation is the table from one load.
type generation struct {
	*table
	capacity int64
	ids      int64 // guarded by set.mu
}

type addition struct {
	hash uint64
	at   time.Time
}

func newSet() *set { return &set{wanted: make(chan struct{}, 1), changed: make(chan struct{})} }

func (s *set) mayHave(h uint64) bool {
	g := s.current.Load()
	return g == nil || g.has(h)
}

// Joined adds a hash.
func (s *set) Joined(h uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.recent) >= maxRecent || len(s.recent) > 0 && time.Since(s.recent[0].at) > recentFor {
		s.recent = s.recent[1:]
	}
	s.recent = append(s.recent, addition{h, time.Now()})
	if s.next != nil && s.next.add(h) {
		s.next.ids++
	}
	if g := s.current.Load(); g != nil && g.add(h) {
		g.ids++
		s.weigh(g)
	}
}

// Lost stops trusting both tables.
func (s *set) Lost() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Store(nil)
	if s.next != nil {
		s.next = nil
		s.abandon(errOvertaken)
	}
	s.want()
}

// weigh asks for a larger table if g is over its capacity.
func (s *set) weigh(g *generation) {
	s.ids = g.ids
	if g.ids > g.capacity {
		s.want()
	}
}

func (s *set) want() {
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

// begin returns the generation to load.
func (s *set) begin(o *Options, abandon context.CancelCauseFunc) *generation {
	s.mu.Lock()
	capacity := int64(o.Capacity)
	if s.ids > capacity {
		capacity = s.ids + s.ids/2
	}
	s.mu.Unlock()
	g := &generation{table: newTable(capacity, o.ErrorRate), capacity: capacity}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.next, s.abandon = g, abandon
	for _, a := range s.recent {
		if time.Since(a.at) <= recentFor {
			g.add(a.hash)
		}
	}
	return g
}

// end puts g in use, unless its load failed or was overtaken.
func (s *set) end(g *generation, loaded int64, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != g {
		return errOvertaken
	}
	s.next = nil
	s.settle(err)
	if err == nil {
		select {
		case <-s.wanted: // this load has answered it
		default:
		}
		g.ids += loaded
		s.current.Store(g)
		s.weigh(g)
	}
	return err
}

func (s *set) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Store(nil)
	s.settle(errClosed)
}

func (s *set) settle(failure error) {
	close(s.changed)
	s.failure, s.changed = failure, make(chan struct{})
}

// status returns what Wait should, or a channel to wait on first.
func (s *set) status() (<-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.current.Load() != nil:
		return nil, nil
	case s.failure != nil:
		return nil, s.failure
	}
	return s.changed, nil
}
