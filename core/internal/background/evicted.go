package background

import (
	"math/rand/v2"
	"sync"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
)

const maxSample = 1 << 12

// A sample is an even choice among a warm-up's entries. It tells how many of
// them memory has dropped, where memory's own count has other entries too.
type sample struct {
	mu      sync.Mutex
	seen    int
	entries []sampled
}

type sampled struct {
	key     key.Key
	expires clock.Time
}

func (s *sample) add(r Result) {
	if r.Entry == nil || rfc.NotFound(r.Status) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen++
	if s.seen <= maxSample {
		s.entries = append(s.entries, sampled{r.Key, r.Entry.Expires})
	} else if i := rand.N(s.seen); i < maxSample {
		s.entries[i] = sampled{r.Key, r.Entry.Expires}
	}
}

// gone estimates how many of the entries have left memory before their time.
func (s *sample) gone(from *store.Store) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if from.Clock.Now() < e.expires && !from.InMemory(e.key) {
			n++
		}
	}
	return n * s.seen / max(len(s.entries), 1)
}
