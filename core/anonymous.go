package core

import (
	"cmp"
	"net/http"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// What different people share was built by an anonymous request, or matched one.
//
// Under the default policy a client's own response is stored for that client
// alone, and the next client to ask has an anonymous request check it. Under
// Public the response is shared at once, so a client that isn't anonymous itself
// has an anonymous request build it. Either way the client leads its key
// meanwhile, and the anonymous request runs on its ticket.

// An anonymity says, at one moment, what an anonymous request can do for a client.
type anonymity struct {
	needed    bool       // nothing else can get the client a shared response
	preferred bool       // it is the better way, if it is open
	obstacle  why.Reason // why none can be made, or would be of use
	// futile says that the client is known to be unable to get a shared response.
	futile bool
}

func (a anonymity) wanted() bool { return a.needed || a.preferred && a.obstacle == why.None }

func (c client) anonymity() (a anonymity) {
	look, keys, hints := c.lookup, &c.mount.keys, c.cache.hints
	if c.public() {
		a.needed = keys.HasCredential(c.Request)
		// These can be hidden from the handler, but outer middleware has seen them.
		a.preferred = c.hasUnkeyedReferer() || c.Request.Header["Cookie"] != nil || keys.HasIgnored(c.Request)
	} else {
		a.needed = look.Unchecked() != nil
		// The client's own response would take the place of everyone's backup.
		a.preferred = c.Scope == "" && look.HasBackup() && !look.Copy.Owned()
	}
	if !a.needed && !a.preferred {
		return a
	}
	reason, useless := hints.Why(look.Key, hint.NoAnonymous)
	switch {
	case c.root == nil:
		a.obstacle = why.NoRoot
	case c.route.anonymous.Active(c.cache.clock.Now()), hints.Has(look.Key, hint.AnonymousRefused):
		a.obstacle = why.StrangerRefused
	default:
		a.obstacle = reason
	}
	a.futile = a.needed && a.obstacle != why.None || useless && c.hasUnkeyedReferer()
	return a
}

func (c client) public() bool { return c.mount.policy.Public && c.Scope == "" }

func (c client) hasUnkeyedReferer() bool {
	return c.public() && c.Request.Header["Referer"] != nil && !c.lookup.Key.Has("Referer")
}

// ownReason returns why the response to the client's own request is not for
// storing, when it goes to the origin by itself.
func (c client) ownReason() why.Reason {
	uncacheable, _ := c.cache.hints.Why(c.lookup.Key, hint.Uncacheable)
	switch a := c.anonymity(); {
	case a.needed || a.futile:
		return cmp.Or(a.obstacle, uncacheable, why.Unchecked)
	case c.hasUnkeyedReferer(): // a page that isn't shared may as well see it
		return uncacheable
	}
	return why.None
}

// An anonymousLeader is a client that leads its key, and has an anonymous request call the origin in its place.
type anonymousLeader struct{ client }

// ask returns Served if the anonymous request has given the client a shared copy.
func (c anonymousLeader) ask(a anonymity) turn {
	if a.obstacle != why.None {
		return c.goAlone(fill.Outcome{}, a.obstacle)
	}
	ticket, refusal := c.admit(c.callAs(coalesce.Leader), coalesce.Leader)
	if ticket == nil {
		return turn{role: coalesce.Refused, refusal: refusal}
	}
	result := c.send(ticket)
	o, unchecked := result.Outcome, c.lookup.Unchecked()
	switch {
	case result.Intercepted && !a.needed:
		return turn{role: coalesce.Leader}
	case result.Intercepted:
		return c.goAlone(fill.Outcome{}, why.StrangerRefused)
	case o.Waiters != coalesce.Filled:
		return c.unshared(o)
	case unchecked != nil && judge.Difference(unchecked, o.Draft.Entry) != "":
		// The page may only have changed since. The client's own response will tell.
		return turn{role: coalesce.Leader, anonymous: o.Draft}
	case unchecked != nil:
		o.Draft = o.Draft.MatchedBy(unchecked.Is(entry.Untrusted))
	}
	if c.lookup.Accept(c.publish(o)) {
		return turn{role: coalesce.Served, anonymous: o.Draft}
	}
	// It varies on something that the anonymous request didn't have.
	return turn{role: coalesce.Alone, reason: c.ownReason()}
}

func (c anonymousLeader) send(ticket *admit.Ticket) background.Result {
	defer ticket.Return()
	like := key.KeyOnly
	if c.public() {
		like = key.AllButWho
	}
	job := c.newJob(background.Anonymous, like)
	job.Ticket = ticket
	ctx, cancel := coalesce.Detach(c.Request.Context(), store.ForClient)
	defer cancel()
	result := c.cache.pool.Ask(ctx, job)
	c.route.anonymous.Note(c.lookup.Key, &result, c.cache.clock.Now())
	if result.Intercepted && !result.Late {
		c.cache.hints.Set(c.lookup.Key, hint.AnonymousRefused)
	}
	if result.Err != nil {
		result.Outcome = fill.Outcome{Waiters: coalesce.Failed, Status: http.StatusInternalServerError, Reason: why.Incomplete}
	}
	return result
}

// unshared goes on from an anonymous request whose answer can't be shared.
func (c anonymousLeader) unshared(o fill.Outcome) turn {
	refresher{c.request}.doubt(o)
	if o.Status == http.StatusUnauthorized || o.Status == http.StatusForbidden {
		o.Waiters, o.Reason = coalesce.Uncacheable, why.PerClient
		if c.public() {
			o.Reason = why.StrangerRefused
		}
	}
	reason := cmp.Or(o.Reason, why.Stream)
	// Under Public it had the client's other headers, which may be what is odd.
	if o.Waiters.Unshareable() && (!c.public() || c.cache.hints.Has(c.lookup.Key, hint.Suspect)) {
		c.cache.hints.SetBecause(c.lookup.Key, hint.NoAnonymous, reason)
	}
	t := c.goAlone(o, reason)
	if o.Waiters == coalesce.Failed {
		t.role = coalesce.Alone
		if c.lookup.HasBackup() {
			t.role = coalesce.Refused
		}
	}
	return t
}

// goAlone frees the client's waiters, and has its own request run without being stored.
func (c anonymousLeader) goAlone(o fill.Outcome, reason why.Reason) turn {
	c.release(o)
	return turn{role: coalesce.Bypass, reason: reason}
}

// callAnonymously is an anonymous request's part at the mount. It stores nothing.
func (w worker) callAnonymously() Result {
	if !w.job.Arrive() {
		return Result{}
	}
	return fromHandler(w.route.fills.Run(w.order(coalesce.Leader, w.job.Ticket, func(o fill.Outcome) {
		w.report(background.Result{Outcome: o})
		if o.Draft == nil && o.Status != 0 {
			w.job.Cancel()
		}
	})))
}
