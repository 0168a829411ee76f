package limit

import (
	"context"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A Route limits the calls to one part of the origin. It is safe for
// concurrent use.
type Route struct {
	limiter *Limiter
	shapes  shapes

	mu      sync.Mutex
	gate    gate
	timer   *time.Timer
	timerAt clock.Time // when the timer fires, or never if it is stopped
}

func newRoute(l *Limiter) *Route {
	return &Route{limiter: l, gate: gate{control: newController(l)}, timerAt: never}
}

// Acquire returns a ticket for one call, and waits for it if it has to. The
// caller calls the ticket's Start as the call begins, and must call its Done.
//
// The error is ErrBusy if the request's turn can't be expected within MaxWait,
// doesn't come by then, or goes to a request with a better claim to a place in
// a full queue. It is ctx.Err() if ctx ends while the request waits.
func (r *Route) Acquire(ctx context.Context, req Request) (*Ticket, error) {
	t := &Ticket{route: r, request: req}
	if woken := r.arrive(t); woken != nil {
		deadline := time.NewTimer(req.MaxWait)
		defer deadline.Stop()
		select {
		case <-woken:
		case <-deadline.C:
		case <-ctx.Done():
		}
		r.leaveQueue(t)
		if err := ctx.Err(); err != nil {
			// The turn may have come just as the caller left.
			t.Done(Abandoned)
			return nil, err
		}
	}
	// Nothing else changes the stage of a ticket that is out of the queue and
	// has not been handed to the caller yet.
	if t.stage == refused {
		return nil, ErrBusy
	}
	return t, nil
}

// arrive returns nil if t's fate is decided at once, and otherwise a channel
// that is closed when it is.
func (r *Route) arrive(t *Ticket) (woken <-chan struct{}) {
	r.update(func(now clock.Time, g *gate) {
		g.arrive(now, t)
		if t.stage == queued {
			c := make(chan struct{})
			woken, t.wake = c, func() { close(c) }
		}
	})
	return woken
}

func (r *Route) leaveQueue(t *Ticket) {
	r.update(func(_ clock.Time, g *gate) {
		if t.stage == queued {
			g.withdraw(t)
		}
	})
}

// update is the one way to the gate. It holds the mutex, and keeps the timer right.
func (r *Route) update(do func(now clock.Time, g *gate)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.limiter.clock.Now()
	do(now, &r.gate)
	r.setTimer(now)
}

// setTimer makes sure that the gate advances while requests wait, even if no
// call arrives or ends. The caller holds the mutex.
func (r *Route) setTimer(now clock.Time) {
	at := r.gate.wakeAt()
	switch {
	case at == r.timerAt:
	case at == never:
		r.timer.Stop()
	case r.timer == nil:
		r.timer = time.AfterFunc(at.Sub(now), r.onTimer)
	default:
		r.timer.Reset(at.Sub(now))
	}
	r.timerAt = at
}

func (r *Route) onTimer() {
	r.update(func(now clock.Time, g *gate) {
		r.timerAt = never
		g.advance(now)
	})
}

// Status describes the route and its shapes together. Wait is the longest of
// theirs, and the other numbers are sums.
func (r *Route) Status() (sum Status) {
	r.update(func(now clock.Time, g *gate) {
		g.advance(now)
		sum = g.status(now)
	})
	for _, shape := range r.shapes.all() {
		s := shape.Status()
		sum.Limit += s.Limit
		sum.InFlight += s.InFlight
		sum.Queued += s.Queued
		sum.Wait = max(sum.Wait, s.Wait)
		sum.HeldBack = sum.HeldBack || s.HeldBack
	}
	return sum
}

func (r *Route) idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.gate.inFlight == 0 && r.gate.queue.len() == 0
}
