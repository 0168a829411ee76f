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
	loaded   map[entry.Name]bool // in the present call
	outdated []entry.Name
}

// Reloads reports whether a value is to be loaded anew: once in each call, and
// only as many as an entry can depend on.
func (a *Audit) Reloads(name entry.Name) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.loaded[name] || len(a.loaded) >= MaxTags {
		return false
	}
	if a.loaded == nil {
		a.loaded = map[entry.Name]bool{}
	}
	a.loaded[name] = true
	return true
}

// Restart comes before each call.
func (a *Audit) Restart() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.loaded)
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
