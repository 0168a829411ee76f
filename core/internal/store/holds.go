package store

import (
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
)

// InMemory reports whether memory has a valid entry under k, fresh or not.
func (s *Store) InMemory(k key.Key) bool {
	return s.Memory.Get([]byte(k), s.Clock.Now(), memory.Uncounted, nil) != nil
}
