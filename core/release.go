package core

import (
	"net/http"

	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// release stores what a call has produced, and lets go of the request's claim.
// It returns what the waiters got. A timer's goroutine may call it.
func (r *request) release(o fill.Outcome) store.Found {
	result := coalesce.Result{Outcome: learn(r.cache.hints, r.lookup, o, r.route.hasFilled.Load()), Found: r.lookup.Found, AwaitRoom: r.job != nil}
	if o.Draft != nil {
		if found, write := r.cache.store.Put(r.lookup, o.Draft); o.Waiters == coalesce.Filled {
			result.Found, result.Write = found, write
			r.noteFilled(found)
		}
	}
	if result.Write.Entry != nil && !result.Write.Overtaken && r.job != nil && r.job.OnWrite != nil {
		result.Write.Done = r.job.OnWrite()
	}
	r.claim.Release(r.Request.Context(), result)
	return result.Found
}

// noteFilled takes a response that has just been shared.
func (r *request) noteFilled(found store.Found) {
	r.cache.hints.Clear(r.lookup.Key, hint.Suspect, hint.Uncacheable, hint.Unshared, hint.RefreshFailed)
	if !found.Copy.Owned() {
		r.cache.hints.Clear(r.lookup.Key, hint.NoAnonymous)
	}
	r.notePublic(found)
	r.route.hasFilled.Store(true)
	r.route.figures.Health.Filled()
	r.route.audits.Filled(found.Copy.Names)
	notes.Of(r.Request).Include(found.Copy.Entry, r.cache.clock)
}

// notePublic remembers that an entry may answer signed-in clients, where the policy doesn't say so.
func (r *request) notePublic(f store.Found) {
	if f.Copy.Entry != nil && f.Copy.Is(entry.Public) && !r.mount.policy.Public && r.Scope == "" {
		r.route.hasPublic.Store(true)
		r.cache.hints.Set(f.Key, hint.Public)
	}
}

// learn keeps what a response that isn't shared says about the next requests
// for its key. It returns what the waiters are told. Cached says that others on its route are shared.
func learn(hints *hint.Table, look *store.Lookup, o fill.Outcome, cached bool) coalesce.Outcome {
	if o.Waiters != coalesce.Filled && o.Reason != why.None && (look.Purpose == store.ForRefresh || look.Servable()) {
		hints.Set(look.Key, hint.RefreshFailed)
	}
	switch {
	case o.Reason == why.Credentials:
		hints.Clear(look.Key, hint.Public)
	case o.Reason == why.PerClient:
		hints.SetBecause(look.Key, hint.NoAnonymous, o.Reason)
	case o.Waiters.Unshareable() && o.Reason != why.Buffers && !look.Reader.SignedIn:
		return learnUnshareable(hints, look.Key, o, cached)
	}
	return o.Waiters
}

// learnUnshareable sees to it that one odd response doesn't turn off collapsing
// for its key. Any client can get itself a refusal or a redirect, so those never
// do. Other answers do so the second time running.
func learnUnshareable(hints *hint.Table, k key.Key, o fill.Outcome, cached bool) coalesce.Outcome {
	again := hints.Has(k, hint.Suspect)
	hints.SetBecause(k, hint.Suspect, o.Reason)
	switch {
	case o.Status >= http.StatusMultipleChoices, !again && cached && o.Reason != why.None:
		return coalesce.Doubtful
	case again && o.Waiters == coalesce.Uncacheable:
		hints.SetBecause(k, hint.Uncacheable, o.Reason)
	case again:
		hints.Set(k, hint.Unshared)
	}
	return o.Waiters
}
