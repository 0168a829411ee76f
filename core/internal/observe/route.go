// Package observe takes one event for each request and each origin call, and
// keeps each route's figures. Counting takes no lock and allocates nothing.
package observe

import (
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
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
	Abandoned // its client left while it waited
	Bypassed  // counted by its reason
)

// String returns the outcome as the metrics name it.
func (o Outcome) String() string {
	return [...]string{"memory", "redis", "joined", "stale", "not_found", "miss", "shed", "filtered", "limited", "abandoned", "bypassed"}[o]
}

// Found returns the outcome of an answer from a lookup's copy.
func Found(l *store.Lookup) Outcome {
	switch {
	case l.Stale():
		return Stale
	case l.Copy.Source == store.FromFlight:
		return Joined
	case l.Copy.Source == store.FromRedis:
		return Redis
	}
	return Memory
}

// Served returns the outcome of an answer from e: a stored "not found" has its own.
func Served(e *entry.Entry, otherwise Outcome) Outcome {
	if rfc.NotFound(e.Status) && otherwise != Miss {
		return NotFound
	}
	return otherwise
}

// stripes is how many processors can count hits without sharing a cache line.
const stripes = 32

// A Route holds the figures of the routes with one name.
type Route struct {
	Name string

	stripes [stripes]struct {
		outcomes [Bypassed]atomic.Uint64
		_        [128 - 8*Bypassed]byte
	}
	Bypassed [why.Count]atomic.Uint64

	Latency, OriginLatency       Histogram
	OriginErrors, OriginNotFound atomic.Uint64
	Background                   atomic.Uint64
	InFlight                     atomic.Int64

	SwitchedOff atomic.Uint64
	Health      Health
}

// Hit counts a request that memory answered. Any stripe is right; one that
// other processors don't use is fast.
func (r *Route) Hit(stripe uint32, o Outcome) { r.stripes[stripe%stripes].outcomes[o].Add(1) }

// A Request is a client's request that has ended.
type Request struct {
	Outcome     Outcome
	Reason      why.Reason    // of Bypassed
	SwitchedOff bool          // of Shed
	Source      store.Source  // of the copy that has answered it, if one has
	Waited      time.Duration // until it had that copy, or its turn at the origin
	Took        time.Duration
}

// Layer returns what has answered the request.
func (e Request) Layer() string {
	switch {
	case e.Outcome == Miss, e.Outcome == Bypassed, e.Outcome < Miss && e.Source == store.FromFlight:
		return "origin"
	case e.Outcome > Miss:
		return "none"
	case e.Source == store.FromRedis:
		return "redis"
	}
	return "memory"
}

// Request counts a request that was not a hit in memory.
func (r *Route) Request(e Request) {
	if e.Outcome == Bypassed {
		r.Bypassed[e.Reason].Add(1)
	} else {
		r.Hit(uint32(e.Took), e.Outcome)
	}
	if e.SwitchedOff {
		r.SwitchedOff.Add(1)
	}
	r.Latency.Observe(e.Took, 1)
}

// A Call is a read of the origin that has ended.
type Call struct {
	Status     int
	Failed     bool
	Background bool
	Ended      clock.Time
	Took       time.Duration
}

// Call counts a read of the origin.
func (r *Route) Call(e Call) {
	r.OriginLatency.Observe(e.Took, 1)
	if e.Failed || rfc.Troubled(e.Status) {
		r.Health.troubledUntil.Store(int64(e.Ended.Add(troubleLasts)))
	}
	if e.Background {
		r.Background.Add(1)
	}
	if e.Failed {
		r.OriginErrors.Add(1)
	} else if rfc.NotFound(e.Status) {
		r.OriginNotFound.Add(1)
	}
}

// Hits returns the requests that have needed no call of their own.
func (r *Route) Hits() (n uint64) {
	for o := range NotFound + 1 {
		n += r.Total(o)
	}
	return n
}

// Total returns the requests with the outcome.
func (r *Route) Total(o Outcome) (n uint64) {
	for i := range r.stripes {
		n += r.stripes[i].outcomes[o].Load()
	}
	return n
}
