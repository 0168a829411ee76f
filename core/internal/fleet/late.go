package fleet

import (
	"maps"
	"slices"
	"sync"

	"github.com/seawall/seawall/core/internal/entry"
)

// lateNames are those of this instance's invalidations that Send gave up waiting
// for. Redis may still have their old entries, which must not be read back.
// The zero value is ready to use.
type lateNames struct {
	mu     sync.RWMutex
	rounds map[entry.Name]int64 // the round that is to deliver each
}

func (s *lateNames) add(records []Record, round int64) {
	const most = 1 << 12
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rounds == nil {
		s.rounds = map[entry.Name]int64{}
	}
	for _, r := range records {
		if len(s.rounds) >= most {
			r.Name = entry.All
		}
		if r.invalidates() {
			s.rounds[r.Name] = max(s.rounds[r.Name], round)
		}
	}
}

// delivered follows a round that has put its own records in the log, and those of all before it.
func (s *lateNames) delivered(round int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.rounds, func(_ entry.Name, due int64) bool { return due <= round })
}

func (s *lateNames) empty() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.rounds) == 0
}

func (s *lateNames) cover(names []entry.Name) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.rounds[entry.All] != 0 || slices.ContainsFunc(names, func(n entry.Name) bool { return s.rounds[n] != 0 })
}
