package core

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/store"
)

// A checker is a client whose hit may be audited. Package audit says when a hit is
// checked, and what the answers mean. A checker has the ways to ask a handler for them.
type checker struct{ client }

// A client waits for a check only on a route whose handler is quick, and for no longer than checkWait.
const quickHandler, checkWait = time.Second, 5 * time.Second

// replayOrAudit answers a client that has a copy which it may use.
func (c checker) replayOrAudit() Result {
	hit, audits := c.lookup.Copy, c.route.audits
	if c.nested || c.partial() || hit.Source == store.FromFlight || !c.lookup.Fresh() {
		return c.replay()
	}
	// Where the policy serves a copy during its refresh, nobody waits for a check either.
	mayWait := hit.Stale+hit.Lead == 0 && !hit.Is(entry.Pinned) && hit.Cost <= quickHandler
	inBackground := refresher{c.request}.possible()
	if !mayWait && !inBackground {
		audits.Skip(c.mount.audits, c.lot)
		return c.replay()
	}
	if notes, tell := audits.FollowUp(c.identity); tell != nil {
		return c.askInLine(notes, tell)
	}
	check := audits.Begin(c.mount.audits, c.lot, hit)
	if check == nil {
		return c.replay()
	}

	c.planRepair(check)
	if inBackground {
		c.planBackground(check)
	}
	if inBackground && (!check.ClientFirst || !mayWait) {
		check.ClientFirst = check.ClientFirst && check.AsClient != nil
		check.Run()
		return c.replay()
	}
	check.Client, check.ClientFirst = c.identity(), true
	return c.askInLine(&check.Notes, func(e *entry.Entry) {
		check.AsClient = func(context.Context) *entry.Entry { return e }
		check.Run()
	})
}

func (c checker) identity() audit.Client {
	return audit.Client{Primary: c.lookup.Primary, Key: c.lookup.Key, ID: c.mount.keys.ClientID(nil, c.Request)}
}

// planRepair says what a check does about a wrong copy.
func (c checker) planRepair(check *audit.Check) {
	s, primary, name := c.cache.store, c.lookup.Primary, c.lookup.CopyName()
	if primary.Linkable() || name != c.lookup.Names[0] { // otherwise it covers every scope's or body's, and the new answer will do
		check.Covers = []entry.Name{name}
	}
	if !c.mount.policy.Public && c.Scope == "" {
		check.Unshare = func(ctx context.Context) { s.Unshare(ctx, primary, name) }
	}
}

// planBackground gives a check its background requests. Every other check of a shared copy begins as its client.
func (c checker) planBackground(check *audit.Check) {
	if c.lookup.Copy.Owned() {
		check.Again = c.askInBackground(check, background.Audit, key.SameClient)
		return
	}
	check.Again, check.ClientFirst = c.askInBackground(check, background.Audit, key.KeyOnly), check.Number%2 == 0
	if !c.mount.keys.HasCredential(c.Request) {
		check.AsClient = c.askInBackground(check, background.Replay, key.SameClient)
	}
}

func (c checker) askInBackground(check *audit.Check, kind background.Kind, like key.Likeness) audit.Ask {
	cache, k, model := c.cache, c.lookup.Key, c.newJob(kind, like)
	model.Audit = &check.Notes
	return func(ctx context.Context) *entry.Entry {
		job := model.Again()
		if cache.pool.Do(ctx, job).Intercepted && kind == background.Audit {
			cache.hints.Set(k, hint.RefreshInline)
		}
		return job.Answer.Load()
	}
}

// askInLine gives the client the handler's own answer, and tells a check of it.
// If the origin has no room or fails, the client gets the copy, and tell gets nil.
// A panic goes on to the app's recovery, as any other does: only that can end a chain which has broken off.
func (c checker) askInLine(notes *notes.Audit, tell func(*entry.Entry)) Result {
	var answer atomic.Pointer[entry.Entry]
	end := sync.OnceFunc(func() { tell(answer.Load()) })
	defer end()
	call := c.call(admit.Background)
	call.NoWait = true
	ticket, _ := c.cache.origin.Admit(c.Request.Context(), call)
	if ticket == nil {
		return c.replay()
	}
	c.lookup.Purpose = store.ForAudit
	order := c.order(coalesce.Alone, ticket, func(o fill.Outcome) {
		if c.Scope != "" && o.Draft != nil { // any other client's own answer is not for everyone
			c.release(o)
		}
	})
	ctx, cancel := context.WithTimeout(c.Request.Context(), checkWait)
	context.AfterFunc(ctx, func() { // not on return, since the framework may still be writing the response
		defer cancel()
		end() // the handler may never return
	})
	order.Request = c.Request.WithContext(ctx)
	order.Audit, order.Witness = notes, answer.Store
	// As under a scope, the handler sees the credentials, and its response leaves as private.
	order.Scoped = order.Scoped || c.public() && c.mount.keys.HasCredential(c.Request)
	return c.forward(order)
}
