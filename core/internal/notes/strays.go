package notes

import (
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/entry"
)

// Strays are the tables that were read under no request's context. Any Book
// that was open at the time may be the one, so each gets them.
type Strays struct {
	// Report is called once, when a Book first gets some.
	Report func(tables []entry.Name)

	reported sync.Once
	count    atomic.Uint64
	mu       sync.Mutex
	last     map[entry.Name]uint64 // the count at which each was last read
}

// Add notes the tables of a read.
func (s *Strays) Add(names []entry.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.last = map[entry.Name]uint64{}
	}
	count := s.count.Add(1)
	for _, name := range names {
		if name != entry.Database {
			name, _ = name.Table()
		}
		s.last[name] = count
	}
}

// since returns what has been read after a count.
func (s *Strays) since(count uint64) (tables []entry.Name) {
	if s == nil || s.count.Load() == count {
		return nil
	}
	s.mu.Lock()
	for name, last := range s.last {
		if last > count {
			tables = append(tables, name)
		}
	}
	s.mu.Unlock()
	s.reported.Do(func() { s.Report(tables) })
	return tables
}
