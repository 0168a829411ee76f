package load

import (
	"math"
	"sync"
	"time"
)

// growth is the ratio of one bucket's bound to the last one's.
const growth = 1.01

// A Histogram counts durations to within 1%, in fixed memory, so that a long
// run doesn't grow the heap that it measures. It is safe for concurrent use.
type Histogram struct {
	mu      sync.Mutex
	buckets [2048]int // from 1 µs to over 10 min
	count   int
	longest time.Duration
}

// Add counts d.
func (h *Histogram) Add(d time.Duration) {
	micros := max(float64(d)/float64(time.Microsecond), 1)
	i := min(int(math.Ceil(math.Log(micros)/math.Log(growth))), len(h.buckets)-1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.buckets[i]++
	h.count++
	h.longest = max(h.longest, d)
}

// Quantile returns the duration that a share q of those counted did not
// exceed. It errs on the long side.
func (h *Histogram) Quantile(q float64) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	rank := int(math.Ceil(q * float64(h.count)))
	for i, n := range h.buckets[:len(h.buckets)-1] {
		rank -= n
		if rank <= 0 {
			return min(time.Duration(math.Pow(growth, float64(i))*float64(time.Microsecond)), h.longest)
		}
	}
	return h.longest
}
