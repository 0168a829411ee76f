package coalesce

import (
	"context"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/flight"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/store"
)

// An Outcome is how a leader's turn ended.
type Outcome uint8

// The outcomes, with what each means for the waiters.
const (
	Retry       Outcome = iota // take the leader's copy if it will do; otherwise one of them leads
	Excused                    // likewise, and it doesn't count as a try: the leader was refused for reasons of its own
	Filled                     // the copy is new
	Failed                     // the origin failed, and one of them tries once more
	Shed                       // the origin has no room
	Doubtful                   // one of them tries once more: this response wasn't for sharing, perhaps because of its client
	Unshared                   // each calls the origin: this response wasn't for sharing, though the next may be
	Uncacheable                // each calls the origin: the key's responses aren't for sharing
)

// Unshareable reports whether the origin answered, but not for sharing.
func (o Outcome) Unshareable() bool { return o == Doubtful || o == Unshared || o == Uncacheable }

// A Result is what a leader leaves to its waiters and its fleet.
type Result struct {
	Outcome     Outcome
	store.Found             // what the leader had or made
	Err         error       // of Failed, if the leader can say
	Write       fleet.Write // takes a new entry to Redis
	// AwaitRoom has Release wait if the queue of writes is full. No client can spare that time.
	AwaitRoom bool
}

// A flightResult is the waiters' part of a Result.
type flightResult struct {
	Outcome Outcome
	Found   store.Found
	Err     error
}

// A Claim is what a leader holds and others wait for: the key's flight on this
// instance, and its lease in the fleet.
type Claim struct {
	fleet  fleet.Entries
	flight *flight.Flight[key.Key, flightResult]
	lease  atomic.Pointer[fleet.Lease]
}

// NoClaim returns the Claim of a request that nobody waits for.
func (g *Group) NoClaim() *Claim { return &Claim{fleet: g.Fleet} }

// Release wakes the waiters, and sends the result's write to Redis along with
// the lease. Any goroutine may call it. A later call only sends its write.
func (c *Claim) Release(ctx context.Context, r Result) {
	if c.flight != nil {
		c.flight.Finish(flightResult{r.Outcome, r.Found, r.Err})
	}
	w := r.Write
	w.Lease, w.Unshareable = c.lease.Swap(nil), r.Outcome.Unshareable()
	if w.Lease != nil || w.Entry != nil && !w.Overtaken {
		c.fleet.Put(ctx, w, r.AwaitRoom)
	}
}
