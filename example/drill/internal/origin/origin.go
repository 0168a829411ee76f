// Package origin models the database behind a cache: a pool of connections
// with a queue in front, which slows down as the queue grows.
package origin

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Pool is the number of connections.
	Pool = 50
	// Service is how long a page's query takes while nobody queues.
	Service = 10 * time.Millisecond
	// MaxSlowdown is how many times longer a query takes once Saturation
	// callers queue. Up to there it rises in a straight line.
	MaxSlowdown = 4
	// Saturation is the length of queue at which the slowdown is complete.
	Saturation = 1000
)

// ErrDown is the answer of an origin that has been told to fail.
var ErrDown = errors.New("the origin is down")

// An Origin answers at once and counts nothing until Open, so that a warm-up
// writes its keys together and is no part of the figures.
type Origin struct {
	pool chan struct{}
	down atomic.Bool

	mu             sync.Mutex
	opened         time.Time
	calls          Timeline
	inside, atOnce int // queued or running: now, and at most
}

// New returns an Origin.
func New() *Origin { return &Origin{pool: make(chan struct{}, Pool)} }

// Open starts a run that is planned to take length.
func (o *Origin) Open(start time.Time, length time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.opened, o.calls = start, make(Timeline, length/Tick)
}

// SetDown makes queries fail after their service time, or work again.
func (o *Origin) SetDown(down bool) { o.down.Store(down) }

// Query waits for a connection until ctx ends, and then holds it for cost
// times the slowdown. Like a database, it finishes a query that it has begun.
func (o *Origin) Query(ctx context.Context, cost time.Duration) error {
	if !o.arrive() {
		return nil
	}
	defer o.leave()
	select {
	case o.pool <- struct{}{}:
		defer func() { <-o.pool }()
	case <-ctx.Done():
		return ctx.Err()
	}
	time.Sleep(time.Duration(float64(cost) * o.slowdown()))
	if o.down.Load() {
		return ErrDown
	}
	return nil
}

// arrive counts a call when it is made, not when it is served, or a saturated
// pool would hide the demand.
func (o *Origin) arrive() (open bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.opened.IsZero() {
		return false
	}
	o.calls.add(time.Since(o.opened))
	o.inside++
	o.atOnce = max(o.atOnce, o.inside)
	return true
}

func (o *Origin) leave() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inside--
}

func (o *Origin) slowdown() float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	queued := min(max(o.inside-Pool, 0), Saturation)
	return 1 + (MaxSlowdown-1)*float64(queued)/Saturation
}

// Load returns when calls were made, and the most that were queued or running at once.
func (o *Origin) Load() (calls Timeline, atOnce int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return append(Timeline(nil), o.calls...), o.atOnce
}
