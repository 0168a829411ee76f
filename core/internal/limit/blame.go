package limit

import (
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// troubleMemory is how long a sign of overload stands unless it is renewed.
	// It spans the gaps between the checks of a route with little traffic.
	troubleMemory = time.Second

	// sightingMemory is how long a slow round counts as a sign of a shared queue.
	// The route that saw it may have only a call or two in a second.
	sightingMemory = 2 * time.Second

	// excuse is how long a slow route leaves it to a busier one to cure the
	// overload. After that it may have a database of its own.
	excuse = 10 * time.Second

	// dominance is how many times a route's load another's must be, to take the
	// blame from it. Routes of about the same size share the blame.
	dominance = 8
)

// blame decides which route must wait. All the routes on an overloaded database
// see the same latency, so that alone can't tell who caused it. Among the routes
// that are in trouble, it is the one that asks the most of the origin.
type blame struct {
	mu           sync.Mutex
	troubleUntil clock.Time
	slow         [2]sighting // the last two routes to have seen a bad round
	failedAt     clock.Time
	culprit      *controller
	load         float64
	culpritUntil clock.Time
	triedAt      clock.Time // when it was last on trial, and so had yet to cure anything
}

// accuse notes that c is in trouble.
func (b *blame) accuse(now clock.Time, c *controller) {
	load := c.traffic.load(&c.base)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.troubleUntil = now.Add(troubleMemory)
	if c == b.culprit || load > b.load || now >= b.culpritUntil {
		b.culprit, b.load, b.culpritUntil = c, load, b.troubleUntil
		if c.state == onTrial {
			b.triedAt = now
		}
	}
}

// liesElsewhere reports whether a route much busier than c is in trouble, and may
// yet cure what c has suffered since the given time.
func (b *blame) liesElsewhere(now clock.Time, c *controller, since clock.Time) bool {
	load := c.traffic.load(&c.base)
	b.mu.Lock()
	defer b.mu.Unlock()
	return now < b.culpritUntil && c != b.culprit && b.load > dominance*load && now.Sub(max(since, b.triedAt)) < excuse
}

func (b *blame) sawTrouble(now clock.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.troubleUntil = now.Add(troubleMemory)
}

func (b *blame) troubled(now clock.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now < b.troubleUntil
}

func (b *blame) sawFailure(now clock.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failedAt = now
}

// lastFailure returns when a call last failed, on any route.
func (b *blame) lastFailure() clock.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failedAt
}

// A sighting is a route's report of a bad round.
type sighting struct {
	by    *controller
	until clock.Time
}

// sawSlow notes that c's calls are much worse than its baseline.
func (b *blame) sawSlow(now clock.Time, c *controller) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.slow[0].by != c {
		b.slow[1] = b.slow[0]
	}
	b.slow[0] = sighting{c, now.Add(sightingMemory)}
}

// othersSlow reports whether a route other than c has just been slow. Long polls
// slow no other route, but a queue in a shared database does.
func (b *blame) othersSlow(now clock.Time, c *controller) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	other := b.slow[0]
	if other.by == c {
		other = b.slow[1]
	}
	return now < other.until
}
