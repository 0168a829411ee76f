package memory

import (
	"net/http"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/topk"
)

// A Visit says how a look-up counts towards its entry's popularity.
type Visit uint8

// The kinds of visit.
const (
	Uncounted Visit = iota
	Plain
	Aside   // its entry is not a page, and takes no page's room
	Sampled // one of every SampleRate, at random
)

// SampleRate is how many visits a Sampled one stands for.
const SampleRate = 64

const (
	exactVisits = 256 // above this, processors would fight over the counter
	hotURLs     = 8192
	maxHotURL   = 1024
	halfLife    = 30 * time.Minute
)

// count keeps popularity in the item, so that a hit needs no lock or allocation for it.
func (it *item) count(visit Visit) {
	switch n := it.asked.Load(); {
	case (visit == Plain || visit == Sampled) && n < exactVisits:
		it.asked.Add(1)
	case visit == Sampled && n < 1<<31:
		it.asked.Add(SampleRate)
	}
}

// addTo counts an item under its URL, if that is of a page that anyone may ask for.
func (it *item) addTo(c *topk.Counter) {
	n := it.asked.Load()
	if n == 0 || it.IsIndex() || it.Status >= http.StatusBadRequest || len(it.site)+int(it.keySize) > maxHotURL {
		return
	}
	if resource := it.resource(); resource.Linkable() {
		c.Add([]byte(resource), uint64(n))
	}
}

// past holds the counts of the items that have left.
type past struct {
	mu      sync.Mutex
	counter *topk.Counter
	halved  clock.Time
}

func (p *past) add(it *item, now clock.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.halved) > halfLife {
		p.counter.Halve()
		p.halved = now
	}
	it.addTo(p.counter)
}

// Hot returns the n URLs that were asked for most. It visits every page.
func (m *Memory) Hot(n int) []topk.Count {
	present := topk.New(hotURLs)
	for it := range m.allPages {
		it.addTo(present)
	}
	m.past.mu.Lock()
	counts := append(m.past.counter.Counts(), present.Counts()...)
	m.past.mu.Unlock()

	byURL := topk.New(len(counts))
	for _, c := range counts {
		byURL.Add([]byte(key.Key(c.Text).URL()), c.N)
	}
	return topk.Top(byURL.Counts(), n)
}
