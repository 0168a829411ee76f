package core

import (
	"cmp"
	"context"
	"net/http"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A client is a request that somebody is waiting for.
type client struct{ *request }

// A turn is on what terms a client goes on, once it has waited for others.
type turn struct {
	role      coalesce.Role
	reason    why.Reason    // why its own response is not for storing
	anonymous *store.Draft  // what an anonymous request has got in its place
	refusal   admit.Refusal // of Refused, if it was refused a ticket
}

// miss answers a cacheable request for which Hit found no fresh copy.
func (c client) miss(query store.Query) Result {
	if root, ok := c.cache.pool.Roots.For(c.Request); ok {
		c.root = &root
	}
	c.lookup = c.cache.store.Lookup(query)
	if !c.lookup.Servable() && !c.exists() {
		return c.refuse(reply.Filtered, observe.Filtered)
	}

	old, t := c.lookup.Copy.Entry, c.awaitTurn()
	if t.role == coalesce.Leader {
		if a := c.anonymity(); a.wanted() {
			t = anonymousLeader{c}.ask(a)
		}
	}
	switch {
	case t.role == coalesce.Served && t.anonymous != nil:
		return c.answer(observe.Miss, reply.Forwarded(old, c.began, t.anonymous.Objection))
	case t.role == coalesce.Served:
		refresher{c.request}.start()
		return checker{c}.replayOrAudit()
	case t.role == coalesce.Refused:
		return c.turnedAway(t.refusal)
	case query.Directives.OnlyIfCached:
		c.release(fill.Outcome{})
		return c.refuse(reply.OnlyIfCached, observe.Shed)
	case c.delegated(query.Primary): // that has come to light meanwhile
		c.release(fill.Outcome{})
		return c.passThrough()
	}

	ticket, refusal := c.admit(c.callAs(t.role), t.role)
	if ticket == nil {
		return c.turnedAway(refusal)
	}
	return c.forward(c.ownOrder(t, ticket))
}

// ownOrder returns the call of the handler with the client's own request.
func (c client) ownOrder(t turn, ticket *admit.Ticket) fill.Order {
	order := c.order(t.role, ticket, func(o fill.Outcome) {
		if t.reason != why.None {
			return // it has no claim, and says nothing of its key
		}
		c.publish(o)
		refresher{c.request}.doubt(o)
	})
	order.Reason, order.Anonymous, order.HideReferer = t.reason, t.anonymous, c.hasUnkeyedReferer()
	return order
}

// publish is release for the outcome of a call that a client has caused.
func (c client) publish(o fill.Outcome) store.Found {
	found := c.release(o)
	if o.Waiters == coalesce.Filled {
		c.route.advisor.Filled(found.Key)
	} else if o.Detail != "" {
		c.route.advisor.NotCached(o.Reason, func() string { return o.Detail })
	}
	return found
}

// bypass answers a request that has no key.
func (c client) bypass(reason why.Reason) Result {
	role := coalesce.Bypass
	if reason == why.Request || reason == why.RequestSize || reason == why.Upgrade {
		role = coalesce.Alone // anyone can make a request look like this
	}
	call := c.callAs(role)
	if reason == why.Method || reason == why.NoRoute {
		call.Class = admit.Other
	}
	ticket, refusal := c.admit(call, role)
	if ticket == nil {
		return c.turnedAway(refusal)
	}
	order := c.order(role, ticket, func(fill.Outcome) {})
	order.Reason = reason
	return c.forward(order)
}

// awaitTurn finds a copy, in Redis or by waiting for another request's call,
// or else says on what terms this request goes to the origin.
func (c client) awaitTurn() (t turn) {
	look := c.lookup
	if t.role = c.expectedRole(); t.role == coalesce.Leader || look.Servable() {
		t.role, c.claim = c.cache.flights.Await(c.Request.Context(), coalesce.Request{Lookup: look, StaleWillDo: c.staleWillDo, Expect: c.expectedRole})
	} else {
		c.claim = c.cache.flights.NoClaim()
		if c.foundInRedis() {
			t.role = coalesce.Served
		}
	}
	if t.role == coalesce.Alone || t.role == coalesce.Bypass {
		t.reason = c.ownReason()
	}
	return t
}

// foundInRedis looks there for a copy that may be served, unless it is known that none can be.
func (c client) foundInRedis() bool {
	look := c.lookup
	if c.cache.hints.Has(look.Key, hint.Uncacheable) || look.Reader.SignedIn && !c.route.hasPublic.Load() {
		return false
	}
	look.CheckRedis()
	return look.Servable()
}

// expectedRole returns Leader if the request's response could be shared with others.
func (c client) expectedRole() coalesce.Role {
	switch look, hints := c.lookup, c.cache.hints; {
	case look.Reader.SignedIn && !hints.Has(look.Key, hint.Public), hints.Has(look.Key, hint.Uncacheable), c.anonymity().futile:
		return coalesce.Bypass
	case !c.mayLead(), hints.Has(look.Key, hint.Unshared):
		return coalesce.Alone
	}
	return coalesce.Leader
}

// staleWillDo reports whether the request can leave the refresh of its copy to something else.
func (c client) staleWillDo() bool {
	refresh := refresher{c.request}
	return refresh.possible() || refresh.needless() || !c.mayLead() || c.anonymity().futile
}

func (c client) mayLead() bool {
	return !c.partial() && !c.lookup.Directives.OnlyIfCached && c.cache.origin.Switch.Allows(admit.Call{Client: c.sender})
}

// admit asks for a ticket. If there is none, it releases the request's claim.
func (c client) admit(call admit.Call, role coalesce.Role) (ticket *admit.Ticket, refusal admit.Refusal) {
	ctx := c.Request.Context()
	if role == coalesce.Leader {
		var cancel context.CancelFunc
		ctx, cancel = coalesce.Detach(ctx, store.ForClient)
		defer cancel()
		defer func() { // also if Origin.Client panics
			if ticket == nil {
				c.release(fill.Outcome{Waiters: waitersAfter(refusal)})
			}
		}()
	}
	return c.cache.origin.Admit(ctx, call)
}

// waitersAfter returns what a leader's refusal means for those who wait for it.
func waitersAfter(refusal admit.Refusal) coalesce.Outcome {
	switch refusal.Cause {
	case admit.OverBudget:
		return coalesce.Excused
	case admit.Busy:
		return coalesce.Shed
	}
	return coalesce.Retry
}

func (c client) callAs(role coalesce.Role) admit.Call {
	call := c.call(admit.Fill)
	if role == coalesce.Bypass {
		call.Class = admit.Bypass
		call.WasCacheable = c.lookup != nil && !c.lookup.Reader.SignedIn && c.route.hasFilled.Load()
	}
	call.NoWait = c.lookup != nil && c.lookup.HasBackup()
	return call
}

// forward calls the handler.
func (c client) forward(order fill.Order) Result {
	c.waited = c.cache.clock.Now().Sub(c.began)
	answer := fill.Answer{Status: http.StatusInternalServerError, Reason: cmp.Or(order.Reason, why.Incomplete)} // if it panics
	defer func() { c.count(order.Role, answer) }()
	if answer = c.route.fills.Run(order); answer.UseBackup {
		return c.answer(observe.Stale, reply.BackupAfterError)
	}
	return fromHandler(answer)
}
