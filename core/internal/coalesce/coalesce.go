// Package coalesce gives each key one leader, on this instance and in the
// fleet, and has the other requests wait for its result. It knows nothing of handlers.
package coalesce

import (
	"context"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/flight"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/store"
)

// maxFlights is how many flights a request waits for before it goes by itself.
const maxFlights = 8

// A Group is safe for concurrent use once its fields are set.
type Group struct {
	Fleet   fleet.Fleet
	Hints   *hint.Table
	Clock   clock.Clock
	Timeout time.Duration // the longest that a leader keeps its claim

	flights flight.Group[key.Key, flightResult]
}

// A Request is a search that has found no fresh copy in memory.
type Request struct {
	*store.Lookup
	// StaleWillDo, if set, reports whether a stale copy that may be served is
	// enough, because something else sees to its refresh.
	StaleWillDo func() bool
	// Expect, if set, is asked after each flight. It returns Leader while the
	// request can still hope to share a response, and otherwise its role.
	Expect func() Role
	// OnFailure, if set, gets the error of each flight that it has waited for in vain.
	OnFailure func(error)
	// NoWait has it give way to a leader that is already at work.
	NoWait bool
}

func (r Request) satisfied() bool {
	return r.Fresh() || r.StaleWillDo != nil && r.Servable() && r.StaleWillDo()
}

// waits reports whether r needs another leader's result. One that only means
// to renew a copy leaves that to whoever is at it already.
func (r Request) waits() bool { return !r.NoWait && r.Purpose != store.ForRefresh && !r.Servable() }

func (r Request) withoutOrigin() Role {
	if r.Servable() {
		return Served
	}
	return Refused
}

// A Role is what a request is to do next.
type Role uint8

// The roles.
const (
	Served  Role = iota // answer with the lookup's copy
	Leader              // call the origin for the waiters too, and release the claim
	Alone               // call the origin, for itself alone
	Bypass              // likewise, since the key's responses can't be cached
	Refused             // do without the origin
)

// Await returns once the request has a copy that will do, leads its key, or has
// no more reason to wait. The claim is empty unless it leads.
//
// Ctx is the client's. A leader goes on for its waiters after that is cancelled.
func (g *Group) Await(ctx context.Context, r Request) (Role, *Claim) {
	if r.satisfied() {
		return Served, g.NoClaim()
	}
	began := g.Clock.Now()
	var seen [Uncacheable + 1]int // how many flights have ended in each way
	f, leads := g.flights.Join(r.Key)
	for flights := 0; ; {
		joined := r.Key
		switch {
		case leads:
			claim := &Claim{fleet: g.Fleet, flight: f}
			if next := g.prepare(ctx, r, claim); next == callOrigin {
				return Leader, claim
			} else if next == giveWay {
				return r.withoutOrigin(), g.NoClaim()
			}
		case !r.waits():
			return r.withoutOrigin(), g.NoClaim()
		default:
			select {
			case <-f.Done():
			case <-ctx.Done():
				return Refused, g.NoClaim()
			}
		}

		result := f.Result
		if result.Err != nil && r.OnFailure != nil {
			r.OnFailure(result.Err)
		}
		if r.Accept(result.Found) && result.Outcome == Filled && r.Purpose == store.ForClient {
			return Served, g.NoClaim() // however short its life, it was made while the request waited
		}
		seen[result.Outcome]++
		if result.Outcome != Excused || g.Clock.Now().Sub(began) >= g.Timeout {
			flights++
		}
		switch {
		case r.satisfied():
			return Served, g.NoClaim()
		case result.Outcome == Shed, seen[Failed] > 1:
			return r.withoutOrigin(), g.NoClaim()
		case flights >= maxFlights:
			return Alone, g.NoClaim()
		case r.Expect != nil && r.Expect() != Leader && !r.Servable():
			return r.Expect(), g.NoClaim()
		case r.Key != joined:
			f, leads = g.flights.Join(r.Key)
		case result.Outcome == Uncacheable:
			return Bypass, g.NoClaim()
		case result.Outcome == Unshared, seen[Doubtful] > 1:
			return Alone, g.NoClaim()
		default:
			f, leads = f.Retry()
		}
	}
}

// A step is what the leader of this instance's flight does next.
type step uint8

const (
	reconsider step = iota // it has found a copy, or that its key is another
	callOrigin
	giveWay // another instance has the lease, and it won't wait for that
)

// prepare looks for a copy once more, in memory and in Redis, and then takes the fleet's lease.
// Unless the request is to call the origin, the claim ends here.
func (g *Group) prepare(ctx context.Context, r Request, claim *Claim) (next step) {
	defer func() {
		if next != callOrigin {
			claim.Release(ctx, Result{Found: r.Found})
		}
	}()
	joined := r.Key
	needless := func() bool { return r.Key != joined || r.satisfied() }

	// A flight may have finished between the first look in memory and the join.
	r.CheckMemory()
	if needless() {
		return reconsider
	}
	r.CheckRedis()
	if needless() {
		return reconsider
	}
	ctx, cancel := Detach(ctx, r.Purpose)
	defer cancel()
	// After the timeout it goes without the lease: no holder should keep one that long.
	deadline := g.Clock.Now().Add(g.Timeout)
	for first, attempt := true, (fleet.Attempt{}); ; first = false {
		waits, seen := r.waits(), fleet.Seen{Entry: r.Version, Handover: attempt.Handover}
		attempt = g.Fleet.Lock(ctx, r.Allowance, r.FleetKey(), seen, waits)
		claim.lease.Store(attempt.Lease)
		if attempt.Changed || attempt.Busy && waits {
			r.CheckRedis()
		}
		unseen := attempt.Handover != seen.Handover && attempt.Handover != ""
		switch {
		case needless(), waits && (attempt.Released || unseen) && takeHandover(ctx, r, claim, attempt.Released || !first):
			return reconsider
		case !attempt.Busy || attempt.Unshareable:
			return callOrigin
		case !waits || ctx.Err() != nil:
			g.Hints.Set(r.Key, hint.RefreshElsewhere)
			return giveWay
		case g.Clock.Now() > deadline:
			return callOrigin
		}
	}
}

// takeHandover ends the flight with another instance's overtaken fill, if the
// leader can use that or it is new: some of the waiters may have come earlier.
func takeHandover(ctx context.Context, r Request, claim *Claim, isNew bool) bool {
	if r.Purpose != store.ForClient {
		return false
	}
	found, timely := r.CheckHandover()
	if found.Copy.Entry == nil || !timely && !isNew {
		return false
	}
	claim.Release(ctx, Result{Outcome: Filled, Found: found})
	return true
}

// Detach returns the context that a leader works under. A client's loses its
// cancellation, since the work is for the waiters too, and keeps its deadline.
// The function frees its timer, if it has one.
func Detach(ctx context.Context, purpose store.Purpose) (context.Context, context.CancelFunc) {
	if purpose != store.ForClient {
		return ctx, func() {}
	}
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return context.WithoutCancel(ctx), func() {}
}
