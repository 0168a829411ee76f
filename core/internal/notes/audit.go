package notes

import (
	"slices"
	"sync"

	"github.com/seawall/seawall/core/internal/entry"
)

// An Audit goes with work that checks the cache. A page is often wrong because a
// value in it is, so such work loads every value anew. The zero value is ready to use.
type Audit struct {
	mu       sync.Mutex
	outdated []entry.Name
}

// Changed notes a value that was not the same as its copy.
func (a *Audit) Changed(value entry.Name) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outdated = AddTags(a.outdated, []entry.Name{value})
}

// Outdated returns the values that have changed.
func (a *Audit) Outdated() []entry.Name {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.outdated)
}

// Audit returns the audit that the work is part of, or nil, as it does for a nil Book.
func (b *Book) Audit() *Audit {
	if b == nil {
		return nil
	}
	return b.Auditing
}
