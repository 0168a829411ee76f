package shadow

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A Policy is what the simulation needs of a route's.
type Policy struct {
	Keys    key.Rules
	Ages    store.Ages
	Scoped  bool // it has a Scope
	MaxBody int64
	// Start is that of the live route's keys.
	Start key.Route
}

// A model is the cache under one policy.
type model struct {
	store *store.Store
	keys  key.Rules
	ages  store.Rules
	judge judge.Rules
	start key.Route
	// purpose is ForClient for the route's own policy. A trial's entries stay out of Redis, and take little room.
	purpose store.Purpose
	// scope, if set, takes the place of the request's.
	scope func(*Visit) string
}

func newModel(s *store.Store, p Policy, name string, purpose store.Purpose) *model {
	m := &model{store: s, keys: p.Keys, ages: p.Ages.Rules(), start: p.Start.Shadow(name), purpose: purpose}
	m.ages.Decode = decodePage
	m.judge = judge.Rules{Keys: &m.keys, Limits: m.ages.Limits, MaxBody: p.MaxBody}
	return m
}

// An attempt is one visit's way through one model.
type attempt struct {
	*model
	trial  *trial        // nil for the route's own policy
	lookup *store.Lookup // nil if it has no key
	reason why.Reason    // why not
	scoped bool
	found  store.Copy // what would have answered it at once
	due    bool       // and been refreshed
}

func (m *model) look(v *Visit) attempt {
	r, a := v.request, attempt{model: m}
	if m.scope != nil {
		r.Scope = m.scope(v)
	}
	k, traits, reason := m.keys.Append(nil, &m.start, r.Request, r.Body, r.Scope, r.Outer)
	if r.Reason == why.EmptyScope && m.keys.Public {
		r.Reason = why.None
	}
	if a.scoped, a.reason = r.Scope != "", cmp.Or(r.Reason, m.judge.Outer(r.Outer, r.Scope != ""), reason); a.reason != why.None {
		return a
	}
	reader := entry.Reader{SignedIn: traits&key.SignedIn != 0, Untrusted: traits&key.Forwarded != 0 && r.Untrusted}
	if !m.keys.Public && !a.scoped {
		reader.ID = m.keys.ClientID(nil, r.Request)
	}
	if m.purpose == store.ForClient { // for Cache.Hot
		m.store.Fresh(k, r.Header, &m.ages, v.start.Time, memory.Plain, nil)
	}
	a.lookup = m.store.Lookup(store.Query{
		Primary: key.Key(k), Header: r.Header, Names: m.keys.Names(r.Request), Rules: &m.ages,
		Purpose: m.purpose, Reader: reader, Allowance: new(fleet.Allowance),
	})
	a.take()
	return a
}

// take notes the lookup's copy, if that would have been the answer. Under a scope, a client refreshes in line.
func (a *attempt) take() {
	if l := a.lookup; a.found.Entry == nil && (l.Fresh() || l.Servable() && !a.scoped) {
		a.found, a.due = l.Copy, l.Due()
	}
}

// An outcome is what would have become of a visit.
type outcome struct {
	hit    bool
	called bool       // the origin would have been called, in line or for a refresh
	reason why.Reason // why its response would not have been stored
	comparison
}

// finish follows the handler.
func (a *attempt) finish(ctx context.Context, v *Visit) outcome {
	if a.lookup == nil {
		return outcome{called: true, reason: a.reason}
	}
	verdict, look := a.verdict(v), a.lookup
	if a.found.Entry == nil || a.due {
		// It would have waited for a call that was under way, here or on another instance.
		look.CheckMemory()
		if !look.Fresh() && a.purpose == store.ForClient && (verdict.Reason == why.None || verdict.Reason == why.Partial) {
			look.CheckRedis()
		}
		a.take()
	}
	o := outcome{hit: a.found.Entry != nil}
	if o.hit && v.comparable() && v.start.Time >= a.found.Born.Add(-a.found.Cost) { // an earlier request may have read older data
		o.comparison = pageOf(a.found.Entry).compare(v)
	}
	if o.fleeting && pageOf(a.found.Entry).lead < 0 && look.Reader.ID != (entry.ClientID{}) && !a.found.Owned() {
		// Most clients get something else, so no anonymous request would have matched it.
		a.due, look.Copy = false, store.Copy{}
		return outcome{called: true, reason: cmp.Or(a.put(ctx, v, verdict, maxDoubt), why.PerClient)}
	}
	if o.called = !o.hit || a.due && !look.Fresh(); o.called {
		o.reason = a.put(ctx, v, verdict, 0)
	}
	return o
}

func (a *attempt) verdict(v *Visit) judge.Verdict {
	r, look := v.response, a.lookup
	if r.Status == http.StatusNotModified { // the cache would have asked without the client's validators
		r.Status = http.StatusOK
	}
	q := judge.Request{
		Rules: &a.judge, Key: look.Primary, Header: look.Header, Vary: look.Vary(), Head: v.request.Method == http.MethodHead,
		Scoped: a.scoped, SignedIn: look.Reader.SignedIn,
	}
	verdict := q.Start(r, time.Now())
	if v.flowed {
		verdict.Reason = cmp.Or(verdict.Reason, why.Size)
	}
	return q.Sent(judge.End(verdict, r), v.sent)
}

// put stores the visit's response as the cache would have, or says why not.
func (a *attempt) put(ctx context.Context, v *Visit, verdict judge.Verdict, doubt int) why.Reason {
	look := a.lookup
	if verdict.Reason != why.None {
		return verdict.Reason
	}
	d := store.Draft{
		Entry: newEntry(v, verdict, a.purpose == store.ForClient), Life: verdict.Life, Limit: v.response.Limit, Vary: verdict.Vary, Named: verdict.Named,
		Header: look.Header, Reader: look.Reader, Start: v.start,
	}
	// An anonymous request would have refreshed a shared entry, or checked another client's.
	shared, reason := look.Copy.Entry != nil && !look.Copy.Owned() && (a.due || look.HasBackup()), why.None
	if other := look.Unchecked(); other != nil && !shared {
		if shared, doubt = pageOf(other).checked(v); !shared {
			reason = why.PerClient
		}
	}
	pageOf(d.Entry).doubt = doubt
	if shared {
		d.Reader.ID = entry.ClientID{}
	}
	if d.Objection = a.store.Check(look, &d); d.Objection == why.None {
		if _, write := a.store.Put(look, &d); write.Entry != nil {
			a.store.Fleet.Put(ctx, write, false)
		}
	}
	return reason
}
