package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// count counts a request that its own handler answered.
func (c client) count(role coalesce.Role, a fill.Answer) {
	switch {
	case a.Delegated || a.UseBackup:
	case c.lookup != nil && c.lookup.Purpose == store.ForAudit:
		c.done(observe.Request{Outcome: observe.Bypassed, Reason: why.Audit, Waited: c.waited}, a.Status)
	case a.Reason == why.None, a.Reason == why.Invalidated,
		role != coalesce.Bypass && (a.Reason == why.Partial || a.Reason == why.Unchecked || fill.Failed(a.Status, a.Reason)):
		c.done(observe.Request{Outcome: observe.Miss, Waited: c.waited}, a.Status)
	default:
		c.route.advisor.NotCached(a.Reason, func() string {
			if a.Reason != why.Credentials && a.Reason != why.StrangerRefused && a.Reason != why.NoRoot {
				return ""
			}
			return c.mount.keys.Credential(c.Request, c.mount.policy.Public)
		})
		c.done(observe.Request{Outcome: observe.Bypassed, Reason: a.Reason, Waited: c.waited}, a.Status)
	}
}

// done ends the request. Status is zero if the answer says nothing about the resource.
func (c client) done(e observe.Request, status int) {
	c.noteStatus(status)
	if status != 0 {
		c.asker.Answered(status)
	}
	e.Took = c.cache.clock.Now().Sub(c.began)
	if e.Outcome >= observe.Shed && e.Outcome != observe.Bypassed {
		e.Waited = e.Took
	}
	c.route.figures.Request(e)
	c.cache.tracing.Request(c.Request.Context(), c.route.figures.Name, e)
}

// replay answers with the request's copy.
func (c client) replay() Result {
	c.notePublic(c.lookup.Found)
	outcome := observe.Found(c.lookup)
	return c.answer(outcome, replayed[outcome])
}

var replayed = [...]reply.Status{
	observe.Memory: reply.FromMemory, observe.Redis: reply.FromRedis, observe.Joined: reply.Collapsed, observe.Stale: reply.Stale,
}

func (c client) answer(outcome observe.Outcome, status reply.Status) Result {
	e, now := c.lookup.Copy.Entry, c.cache.clock.Now()
	defer c.done(observe.Request{Outcome: observe.Served(e, outcome), Source: c.lookup.Copy.Source, Waited: now.Sub(c.began)}, e.Status)
	notes.Of(c.Request).Include(e, c.cache.clock) // if this is a handler's subrequest, that handler's response ends with e
	c.mount.send(&c.Call, c.route, c.traits, e, now, status)
	if e.Is(entry.Unwritten) {
		return Result{Unwritten: Unwritten{Status: e.Status, ReplayData: e.Body}}
	}
	return Result{}
}

// turnedAway answers a request that can't have the origin's answer.
func (c client) turnedAway(refusal admit.Refusal) Result {
	fallback := cmp.Or(c.Fallback, c.mount.policy.Fallback)
	shed := observe.Request{Outcome: observe.Shed, SwitchedOff: refusal.Cause == admit.SwitchedOff}
	switch look := c.lookup; {
	case errors.Is(c.Request.Context().Err(), context.Canceled):
		c.Writer.WriteHeader(reply.ClientClosedRequest)
		c.done(observe.Request{Outcome: observe.Abandoned}, 0)
	case look != nil && look.Servable():
		return c.replay()
	case look != nil && look.HasBackup():
		return c.answer(observe.Stale, reply.Backup)
	case refusal.Cause == admit.OverBudget:
		return c.refuse(reply.OverBudget(refusal.RetryAfter), observe.Limited)
	case fallback == nil:
		reply.Shed.Write(c.Writer)
		c.done(shed, 0)
	default:
		defer c.done(shed, 0)
		reply.Shed.Mark(c.Writer.Header())
		fallback.ServeHTTP(c.Writer, c.Request)
	}
	return Result{}
}

func (c client) refuse(refusal reply.Refusal, outcome observe.Outcome) Result {
	refusal.Write(c.Writer)
	c.done(observe.Request{Outcome: outcome}, 0)
	return Result{}
}
