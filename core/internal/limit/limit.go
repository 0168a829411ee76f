// Package limit keeps an origin from being overloaded, with a concurrency
// limit for each route that finds itself, and a fair queue in front of it.
//
// Each route learns a baseline: the latency and failure rate of its calls when
// the origin is calm. When calls pile up and are clearly worse than that, the
// route whose demand has grown most goes on trial: it holds new requests until
// its calls have drained. So does a new route that the origin can't keep up with.
// If the latency stays up, load was not the cause, and the route takes a new
// baseline and lets the held requests go. If it falls, the route gets a limit,
// which it steers to hold the latency a little above the baseline. Unless the fall
// was beyond chance or there is a second sign, that limit is soon lifted again,
// and it stands only if the trouble comes back.
//
// A limited route lowers its limit for a moment every few seconds. If that makes
// its calls faster, they were queueing, and it cuts further. It probes by the wall
// clock, so that all instances do so together, and none mistakes the others' queue
// for its baseline.
//
// Only Acquire blocks. Everything beneath it is told the time and returns at
// once, which lets the tests simulate a fleet in one goroutine.
package limit

import (
	"errors"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// maxRoutes bounds the memory of a Limiter whose route names come from
// requests. Few routers have more.
const maxRoutes = 1024

// ErrBusy means that a request's turn did not come, or could not be expected,
// within its MaxWait.
var ErrBusy = errors.New("limit: the origin is busy")

// A Class decides whether a request can be made to wait, and behind whom.
type Class uint8

const (
	// Background work goes after clients, but keeps a small share of the turns.
	Background Class = iota
	// Unknown is a cacheable read of a page that has never been seen.
	Unknown
	// Known is a cacheable read of a page that is known to exist. It goes first.
	Known
	// Uncacheable is a read that is held back only on evidence of overload.
	Uncacheable
	// Exempt never waits and is never refused: a write, a handler's subrequest, or
	// a read whose limits are turned off. It counts toward its route's limit, and
	// its latency and failures are evidence like any other call's.
	Exempt
)

// A Request describes a call that is about to be made to the origin.
type Request struct {
	Class   Class
	Known   bool          // for Uncacheable: the page is known to exist
	Client  uint64        // clients take turns in the queue
	MaxWait time.Duration // zero or less means not to wait
}

// An Outcome says how a call ended.
type Outcome uint8

const (
	// OK is any answer that is not one of the others.
	OK Outcome = iota
	// NotFound is an answer that the page doesn't exist. It is timed like OK.
	NotFound
	// Failed is a 5xx, a 429, a panic or a timeout.
	Failed
	// Abandoned says nothing of the origin: a stream, an upgrade, or a call
	// that was never made.
	Abandoned
)

// Status describes a route at one instant.
type Status struct {
	Limit    int           // rounded up; 0 when there is no evidence of overload
	InFlight int           // tickets that are not done
	Queued   int           // requests that wait for a ticket
	Wait     time.Duration // for the back of the queue, if the limit stays as it is
	HeldBack bool          // it has lately made requests wait, or refused them; a trial doesn't count
}

// A Limiter holds the routes of one cache. It is safe for concurrent use.
type Limiter struct {
	clock clock.Clock
	wall  func(clock.Time) time.Time
	burst float64 // the limit that a route starts with
	blame blame

	mu       sync.RWMutex
	routes   map[string]*Route
	overflow *Route
}

// New returns a Limiter that reads the time from c. It starts no goroutine,
// and runs a timer only while requests wait.
//
// Until a route shows signs of overload, it lets at least burst calls start at once.
// maxWait is how long clients' requests wait for their turn.
func New(c clock.Clock, burst int, maxWait time.Duration) *Limiter {
	least := firstBurst
	if maxWait < 4*doubling {
		// A slow start would refuse those that can't wait for its limit to double.
		least = fullBurst
	}
	l := &Limiter{clock: c, wall: c.Wall, burst: float64(max(burst, least)), routes: make(map[string]*Route)}
	l.overflow = newRoute(l)
	return l
}

// Route returns the route of the given name. Once there are too many, all new
// names share one route.
func (l *Limiter) Route(name string) *Route {
	l.mu.RLock()
	r := l.routes[name]
	l.mu.RUnlock()
	if r != nil {
		return r
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.routes[name]; r != nil {
		return r
	}
	if len(l.routes) >= maxRoutes {
		return l.overflow
	}
	r = newRoute(l)
	l.routes[name] = r
	return r
}

// Healthy reports whether the last second has passed with no sign of overload
// on any route. An idle origin is healthy.
func (l *Limiter) Healthy() bool { return !l.blame.troubled(l.clock.Now()) }
