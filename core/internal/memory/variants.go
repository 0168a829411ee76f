package memory

import (
	"cmp"
	"slices"
	"sync"
)

// A URL may have freeVariants variants, and up to maxVariants that have been
// asked for again. Past that, a new one takes the place of the least wanted.
const freeVariants, maxVariants = 128, 1024

// again is the worth of an item that has been asked for again.
const again = 2

// variants lists the items whose keys differ only in their headers. Clients
// choose those, so one URL could otherwise fill the memory.
type variants struct {
	mu         sync.Mutex
	byResource map[uint64][]*item // by the hash of their keys without headers, the oldest first
}

// add lists an item. It returns whether its resource was crowded, and the item
// that must go to make room, if any. Worth says how much an item is wanted.
func (v *variants) add(resource uint64, it *item, worth func(*item) uint32) (crowded bool, victim *item) {
	v.mu.Lock()
	defer v.mu.Unlock()
	others := v.byResource[resource]
	v.byResource[resource] = append(others, it)
	if len(others) < freeVariants || slices.ContainsFunc(others, func(other *item) bool { return other.hash == it.hash }) {
		return false, nil
	}
	victim = slices.MinFunc(others, func(a, b *item) int { return cmp.Compare(worth(a), worth(b)) })
	if len(others) < maxVariants && (it.is(wanted) || worth(victim) >= again) {
		victim = nil
	}
	return true, victim
}

func (v *variants) remove(resource uint64, it *item) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if rest := slices.DeleteFunc(v.byResource[resource], func(other *item) bool { return other == it }); len(rest) > 0 {
		v.byResource[resource] = rest
	} else {
		delete(v.byResource, resource)
	}
}
