// Package gate bounds the load on the origin: how many calls run at once, how
// many start each second, and how many one client may cause.
package gate

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/clock"
)

// queuePerSlot bounds the queue. A request further back could not expect a
// slot in five seconds unless handlers took under 50 ms.
const queuePerSlot = 100

// A Gate admits calls to the origin.
type Gate struct {
	slots    *semaphore.Weighted
	pace     *pace // nil without a rate
	maxQueue int64
	limited  bool

	queued, inside atomic.Int64
}

// New returns a Gate with the given slots and calls per second. Less than one
// of either is no limit.
func New(slots, rate int) *Gate {
	g := &Gate{slots: semaphore.NewWeighted(math.MaxInt64), maxQueue: 10_000, limited: slots > 0 || rate > 0}
	if slots > 0 {
		g.slots, g.maxQueue = semaphore.NewWeighted(int64(slots)), min(int64(slots), math.MaxInt32)*queuePerSlot
	}
	if rate > 0 {
		g.pace = newPace(rate)
	}
	return g
}

// Enter admits a client's call, waiting in line for at most wait. After true,
// the caller must Leave.
func (g *Gate) Enter(ctx context.Context, wait time.Duration, shared Shared) bool {
	if wait <= 0 {
		return g.try(ctx, shared)
	}
	if g.pace == nil && g.try(ctx, shared) {
		return true
	}
	defer g.queued.Add(-1)
	if g.queued.Add(1) > g.maxQueue || g.pace != nil && g.pace.takes(g.queued.Load()) > wait {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return g.slots.Acquire(ctx, 1) == nil && g.admit(g.pace == nil || g.pace.wait(ctx, shared))
}

// Limited reports whether the gate can make a call wait.
func (g *Gate) Limited() bool { return g.limited }

// Yield admits a background call once no client is waiting, if that is within wait.
func (g *Gate) Yield(ctx context.Context, wait time.Duration, shared Shared) bool {
	deadline := time.Now().Add(wait)
	for g.queued.Load() > 0 || g.pace != nil && g.pace.wanted(shared) || !g.try(ctx, shared) {
		if !time.Now().Before(deadline) || !clock.Sleep(ctx, 5*time.Millisecond) {
			return false
		}
	}
	return true
}

func (g *Gate) try(ctx context.Context, shared Shared) bool {
	return g.slots.TryAcquire(1) && g.admit(g.pace == nil || g.pace.try(ctx, shared))
}

// admit lets the holder of a slot in, or takes the slot back.
func (g *Gate) admit(ok bool) bool {
	if ok {
		g.inside.Add(1)
	} else {
		g.slots.Release(1)
	}
	return ok
}

// Leave frees a slot.
func (g *Gate) Leave() {
	g.inside.Add(-1)
	g.slots.Release(1)
}

// Refund gives a call that was admitted, and then not made, back to the rate.
func (g *Gate) Refund() {
	if g.pace != nil {
		g.pace.refund()
	}
}

// Load returns how many calls hold a slot, and how many clients wait for one.
func (g *Gate) Load() (inside, queued int) { return int(g.inside.Load()), int(g.queued.Load()) }
