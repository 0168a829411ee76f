// Package topk finds the most frequent strings of a stream in bounded memory.
package topk

import (
	"cmp"
	"maps"
	"slices"
)

// A Counter keeps the heavy hitters, by the Misra-Gries method. It is not safe
// for concurrent use.
//
// Counts are exact until there are twice size distinct strings. After that a
// count may be too low by at most the stream's length over size, so any string
// more frequent than that is kept.
type Counter struct {
	size  int
	items map[string]*item
}

type item struct {
	Count
	credit uint64 // its count, less what each pruning took from everyone
}

// A Count is how often a string was seen since it was last let in.
type Count struct {
	Text string
	N    uint64
}

// New returns a Counter that holds at most twice size strings.
func New(size int) *Counter { return &Counter{size: max(size, 1), items: map[string]*item{}} }

// Add counts text n times. It allocates only for a string that it doesn't hold.
func (c *Counter) Add(text []byte, n uint64) {
	it := c.items[string(text)]
	if it == nil {
		if len(c.items) >= 2*c.size {
			c.prune()
		}
		it = &item{Count: Count{Text: string(text)}}
		c.items[it.Text] = it
	}
	it.N += n
	it.credit += n
}

// prune charges every string the median credit, which drops half of them.
func (c *Counter) prune() {
	credits := make([]uint64, 0, len(c.items))
	for _, it := range c.items {
		credits = append(credits, it.credit)
	}
	slices.Sort(credits)
	median := credits[(len(credits)-1)/2]
	maps.DeleteFunc(c.items, func(_ string, it *item) bool {
		it.credit -= min(it.credit, median)
		return it.credit == 0
	})
}

// Halve halves every count, so that recent traffic weighs more.
func (c *Counter) Halve() {
	maps.DeleteFunc(c.items, func(_ string, it *item) bool {
		it.N, it.credit = it.N/2, it.credit/2
		return it.N == 0
	})
}

// Counts returns what c holds, in no order.
func (c *Counter) Counts() []Count {
	counts := make([]Count, 0, len(c.items))
	for _, it := range c.items {
		counts = append(counts, it.Count)
	}
	return counts
}

// Top sorts counts, the highest first and ties by text, and returns the first n.
func Top(counts []Count, n int) []Count {
	slices.SortFunc(counts, func(a, b Count) int { return cmp.Or(cmp.Compare(b.N, a.N), cmp.Compare(a.Text, b.Text)) })
	return counts[:min(max(n, 0), len(counts))]
}
