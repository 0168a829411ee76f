package admit

import (
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/gate"
	"github.com/seawall/seawall/core/internal/limit"
)

// A Ticket is a call's place at the origin: in its route's own limit and, if it
// is a read, at the gate that the user's limits make. Its methods are safe to
// call from any goroutine, and more than once.
type Ticket struct {
	origin   *Origin
	route    *limit.Ticket
	gate     *gate.Gate // nil if the user's limits are not for its class
	leftGate atomic.Bool
	measured atomic.Bool
}

// End gives the ticket back, and tells the route's limit how the origin did.
func (t *Ticket) End(o limit.Outcome) {
	t.Measure(o)
	t.LeaveGate()
}

// Return gives the ticket back from a call that says nothing of the origin, such as a stream.
func (t *Ticket) Return() { t.End(limit.Abandoned) }

// Refund is Return for a call that has turned out to be needless. Another can have its share of the rate.
func (t *Ticket) Refund() {
	if t.gate != nil && !t.leftGate.Load() {
		t.gate.Refund()
	}
	t.Return()
}

// Measure ends the call as far as the route's limit is concerned.
func (t *Ticket) Measure(o limit.Outcome) {
	if t.measured.Swap(true) {
		return
	}
	t.route.Done(o)
	if o != limit.Abandoned {
		t.origin.count(o == limit.Failed || !t.origin.limits.Healthy())
	}
}

// LeaveGate ends the call as far as the user's limits are concerned.
func (t *Ticket) LeaveGate() {
	if t.gate != nil && !t.leftGate.Swap(true) {
		t.gate.Leave()
	}
}

// Start says that the handler is called now. Until then, waiting is not the origin's doing.
func (t *Ticket) Start() { t.route.Start() }
