package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A gate joins a route's controller to its queue. It never blocks or reads a
// clock, and its caller provides the locking.
type gate struct {
	control  controller
	queue    queue
	inFlight int
}

// arrive leaves a new ticket admitted, queued or refused.
func (g *gate) arrive(now clock.Time, t *Ticket) {
	g.advance(now)
	c, r := &g.control, t.request
	c.arrived(now, t, 1)
	if r.Class == Exempt || r.Class == Uncacheable && c.state == open || g.queue.len() == 0 && g.freeAt() <= now {
		g.admit(now, t, false)
		return
	}
	c.heldAt = now
	if r.MaxWait <= 0 || float64(g.queue.turns(r))/c.rate(now, r.MaxWait) > r.MaxWait.Seconds() || !g.makeRoom(r) {
		t.stage = refused
		return
	}
	g.queue.push(t)
}

// makeRoom reports whether the queue has a place for r, if need be another's.
func (g *gate) makeRoom(r Request) bool {
	if g.queue.len() < maxQueue {
		return true
	}
	victim := g.queue.victim(r)
	if victim == nil {
		return false
	}
	g.withdraw(victim)
	victim.wake()
	return true
}

// withdraw refuses a ticket that is queued.
func (g *gate) withdraw(t *Ticket) {
	g.queue.remove(t)
	t.stage = refused
}

// admit gives a slot to a request, which may have gone ahead of a flood in the queue.
func (g *gate) admit(now clock.Time, t *Ticket, overtook bool) {
	t.stage, t.started, t.overtook = admitted, now, overtook
	g.inFlight++
	g.control.admitted(now, t)
}

func (g *gate) pause(now clock.Time, t *Ticket) {
	if c := &g.control; t.stage == admitted && c.state == open {
		t.stage = paused
		c.arrived(now, t, -1)
		c.slots.release(now, t, c.inForce())
		g.advance(now)
	}
}

func (g *gate) start(now clock.Time, t *Ticket) {
	if t.stage == paused {
		t.generation = g.control.slots.take()
		g.control.arrived(now, t, 1)
	}
	if t.stage != done {
		t.stage, t.started = calling, now
	}
}

func (g *gate) finish(now clock.Time, t *Ticket, o Outcome) {
	c := &g.control
	switch t.stage {
	case calling:
		c.ended(now, t, o)
		fallthrough
	case admitted:
		c.slots.release(now, t, c.inForce())
	case paused:
	default:
		return
	}
	t.stage = done
	g.inFlight--
	g.advance(now)
}

// advance brings the controller up to date, and starts the calls it has room for.
func (g *gate) advance(now clock.Time) {
	g.control.check(now, g.queue.len())
	for g.queue.len() > 0 && g.freeAt() <= now {
		t := g.queue.pop()
		g.admit(now, t, g.queue.overtaking())
		t.wake()
	}
}

// freeAt returns when there is a slot for a call, if none ends before then.
func (g *gate) freeAt() clock.Time {
	c := &g.control
	return c.slots.freeAt(c.inForce(), c.base.mean())
}

// wakeAt returns when advance must be called, if nothing happens before then.
func (g *gate) wakeAt() clock.Time {
	if g.queue.len() == 0 {
		return never
	}
	return min(g.control.nextCheck, g.freeAt())
}

func (g *gate) status(now clock.Time) Status {
	c := &g.control
	s := Status{InFlight: g.inFlight, Queued: g.queue.len(), HeldBack: c.limited() && c.heldBack(now)}
	if c.state != open {
		s.Limit = int(math.Ceil(c.limit))
	}
	s.Wait = time.Duration(float64(s.Queued) / c.limit * c.base.mean() * float64(time.Second))
	return s
}
