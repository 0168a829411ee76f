// Package bounded puts otter's caches behind an interface. The compiler builds
// a generic type anew for every package that can reach it through a field, and for
// otter's that takes a second each: in ours, and in every user's that mentions a Cache.
package bounded

import (
	"iter"

	"github.com/maypok86/otter/v2"
)

// A Cache has the methods of otter.Cache that are in use.
type Cache[K comparable, V any] interface {
	GetIfPresent(K) (V, bool)
	GetEntryQuietly(K) (otter.Entry[K, V], bool)
	Set(K, V) (V, bool)
	ComputeIfPresent(K, func(V) (V, otter.ComputeOp)) (V, bool)
	Invalidate(K) (V, bool)
	Values() iter.Seq[V]

	EstimatedSize() int
	WeightedSize() uint64
	GetMaximum() uint64
	CleanUp()
	StopAllGoroutines() bool
}

// New returns a Cache of up to size values.
func New[K comparable, V any](size int) Cache[K, V] {
	return otter.Must(&otter.Options[K, V]{MaximumSize: size})
}
