package limit

import (
	"container/list"

	"github.com/seawall/seawall/core/internal/clock"
)

// A stage is how far a ticket has come.
type stage uint8

const (
	queued stage = iota
	refused
	admitted // it has a slot, and the call has yet to start
	paused   // likewise, but it has given the slot back
	calling
	done
)

// A Ticket is the permission to make one call to the origin. Its methods are
// safe to call from any goroutine.
type Ticket struct {
	route   *Route
	request Request

	// The route's mutex guards the rest.
	stage      stage
	generation uint32
	overtook   bool // it went ahead of a flood in the queue
	started    clock.Time
	result     sample        // once it is done
	place      *list.Element // in the queue
	wake       func()        // called when the ticket is taken from the queue
}

// Pause says that the call has yet to pass some other limit. That one spreads out
// a burst too, so the ticket doesn't count until Start, unless the origin is overloaded.
func (t *Ticket) Pause() {
	t.route.update(func(now clock.Time, g *gate) { g.pause(now, t) })
}

// Start says that the call begins now. Until then, the ticket's age is no evidence.
func (t *Ticket) Start() {
	t.route.update(func(now clock.Time, g *gate) { g.start(now, t) })
}

// Done gives the ticket back. Only the first call has any effect.
func (t *Ticket) Done(o Outcome) {
	t.route.update(func(now clock.Time, g *gate) { g.finish(now, t, o) })
}
