// Package meter counts what happens on a route, without locks or allocation.
package meter

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/why"
)

// An Outcome is how a request was answered. Each request has one.
type Outcome uint8

// The outcomes. Those up to NotFound are hits.
const (
	Memory Outcome = iota
	Redis
	Joined
	Stale
	NotFound
	Miss
	Shed
	Filtered
	Limited
	outcomes
)

// Stripes is how many processors can count hits without sharing a cache line.
const Stripes = 32

// A Route holds one route's counters.
type Route struct {
	stripes [Stripes]struct {
		outcomes [outcomes]atomic.Uint64
		_        [128 - 8*outcomes]byte
	}
	Bypassed [why.Count]atomic.Uint64

	Latency, OriginLatency       Histogram
	OriginErrors, OriginNotFound atomic.Uint64
	Background                   atomic.Uint64
	InFlight                     atomic.Int64
}

// Count counts a request. Any stripe is right; one that other processors don't use is fast.
func (r *Route) Count(stripe uint32, o Outcome) { r.stripes[stripe%Stripes].outcomes[o].Add(1) }

// Total returns the requests with the outcome.
func (r *Route) Total(o Outcome) (n uint64) {
	for i := range r.stripes {
		n += r.stripes[i].outcomes[o].Load()
	}
	return n
}

// Tally returns how many cacheable requests found an answer without the
// origin, and how many there were.
func (r *Route) Tally() (hits, lookups uint64) {
	for o := range NotFound + 1 {
		hits += r.Total(o)
	}
	return hits, hits + r.Total(Miss) + r.Total(Shed)
}

// Bounds are the upper bounds of a Histogram's buckets.
var Bounds = [...]time.Duration{
	10 * time.Microsecond, 100 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// A Histogram counts durations.
type Histogram struct {
	Buckets [len(Bounds) + 1]atomic.Uint64 // not cumulative; the last has no bound
	Micros  atomic.Uint64                  // their sum
}

// Observe counts d as n samples.
func (h *Histogram) Observe(d time.Duration, n uint64) {
	i, _ := slices.BinarySearch(Bounds[:], d)
	h.Buckets[i].Add(n)
	h.Micros.Add(uint64(max(d.Microseconds(), 0)) * n)
}
