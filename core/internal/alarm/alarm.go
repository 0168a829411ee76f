// Package alarm is time.AfterFunc for deadlines that nearly all work meets. The
// alarms of a queue share one timer, so setting and stopping one costs no timer
// of the runtime's, and wakes no thread.
package alarm

import (
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A Queue holds alarms that have the same delay, so they are due in the order
// in which they were set. It is safe for concurrent use.
type Queue struct {
	clock clock.Clock
	delay time.Duration

	mu      sync.Mutex
	ends    Alarm // of a ring: its next is the first to be due
	ticking bool  // a timer will call ringDue, no later than the first is due
}

// An Alarm is a place in a queue. The zero value is one that is not set.
type Alarm struct {
	queue      *Queue
	prev, next *Alarm // nil once it has rung or been stopped
	due        clock.Time
	ring       func()
}

// NewQueue returns an empty Queue.
func NewQueue(c clock.Clock, delay time.Duration) *Queue {
	q := &Queue{clock: c, delay: min(delay, clock.Forever)}
	q.ends.prev, q.ends.next = &q.ends, &q.ends
	return q
}

// Set has ring called after the queue's delay, on a goroutine of its own, unless a is stopped.
func (q *Queue) Set(a *Alarm, ring func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	*a = Alarm{queue: q, prev: q.ends.prev, next: &q.ends, due: q.clock.Now().Add(q.delay), ring: ring}
	a.prev.next, a.next.prev = a, a
	if !q.ticking {
		q.ticking = true
		time.AfterFunc(q.delay, q.ringDue)
	}
}

// Stop reports whether it has kept the alarm from ringing.
func (a *Alarm) Stop() bool {
	if a.queue == nil {
		return false
	}
	a.queue.mu.Lock()
	defer a.queue.mu.Unlock()
	pending := a.next != nil
	if pending {
		a.unlink()
	}
	return pending
}

func (a *Alarm) unlink() {
	a.prev.next, a.next.prev = a.next, a.prev
	a.prev, a.next = nil, nil
}

func (q *Queue) ringDue() {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.clock.Now()
	for a := q.ends.next; a != &q.ends; a = q.ends.next {
		if a.due > now {
			time.AfterFunc(a.due.Sub(now), q.ringDue)
			return
		}
		a.unlink()
		go a.ring()
	}
	q.ticking = false
}
