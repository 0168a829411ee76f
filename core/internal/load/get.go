package load

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/ask"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/store"
)

// A get is one search for a value that memory has no fresh copy of.
type get struct {
	*Group
	id        string
	began     clock.Time
	lookup    *store.Lookup
	allowance fleet.Allowance
	asker     ask.Asker // of Exists

	caller   *caller       // nil for a refresh
	parent   parent        // the load that asks for the value, if one does
	admitted bool          // it is part of work that must not wait for a slot
	audit    *notes.Audit  // that it is part of
	cause    observe.Cause // of the refresh that it may queue
}

// A result is what a get comes to.
type result struct {
	entry    *entry.Entry // nil after an error
	err      error
	panicked *panicValue
	hit      store.Copy // the fresh copy that entry is, if it is one
	degraded bool       // the loader has called core.Fail
	event    observe.Request
}

func (g *Group) newGet(k key.Key, id string, purpose store.Purpose) *get {
	r := &get{Group: g, id: strings.Clone(id), began: g.clock.Now()} // id may be part of a buffer that its caller reuses
	r.lookup = g.Store.Lookup(store.Query{
		Primary: k, Names: []entry.Name{entry.ValueName(g.Name, id)}, Rules: &g.Rules, Purpose: purpose, Allowance: &r.allowance,
	})
	return r
}

// miss answers a caller, and tells what that is building what it has got.
func (r *get) miss(ctx context.Context, lot uint32) (*entry.Entry, error) {
	book := notes.From(ctx)
	r.parent, r.admitted, r.audit, r.cause = parentOf(ctx), book.IsAdmitted(), book.Audit(), r.Pool.Tracing.Cause(ctx)
	res := r.answer(ctx)
	res.event.Took = r.clock.Now().Sub(r.began)
	if res.event.Outcome != observe.Miss {
		res.event.Waited = res.event.Took
	}
	r.figures.Request(res.event)
	r.Pool.Tracing.Value(ctx, r.Name, res.event)
	if res.hit.Entry != nil {
		r.check(res.hit, lot)
	}
	if res.entry != nil {
		book.Include(res.entry, r.clock)
		r.asker.Answered(res.entry.Status)
	}
	book.Add(notes.Notes{Failed: res.entry == nil || res.degraded})
	if res.panicked != nil {
		panic(res.panicked.value)
	}
	return res.entry, res.err
}

// answer leaves all that can block to another goroutine, so that the caller can
// leave at any time, and a load goes on without it.
func (r *get) answer(ctx context.Context) result {
	switch look := r.lookup; {
	case look.Servable() && r.staleWillDo():
		return r.served()
	case ctx.Err() != nil:
		return abandoned(ctx)
	case !look.Servable() && r.Exists != nil && !r.Exists(r.asker.Context(ctx, &r.allowance), r.id):
		return r.filtered()
	}
	stopWaiting, err := r.waits.begin(r.parent, r.lookup.Key, r.admitted)
	if err != nil {
		return result{err: err, event: observe.Request{Outcome: observe.Abandoned}}
	}
	defer stopWaiting()
	r.caller = newCaller(ctx)
	defer r.caller.leave()

	done := make(chan result, 1)
	fetch := func(open context.Context) { r.fetch(open, func(res result) { done <- res }) }
	if !r.Pool.Tasks.Go(fetch) { // the cache is closed, so nothing is stored
		go fetch(context.Background())
	}
	select {
	case res := <-done:
		return res
	case <-ctx.Done():
		return abandoned(ctx)
	}
}

func abandoned(ctx context.Context) result {
	return result{err: ctx.Err(), event: observe.Request{Outcome: observe.Abandoned}}
}

// filtered returns "not found", for as long as the loader's own word would last.
func (r *get) filtered() result {
	found, _ := r.Store.Put(r.lookup, r.draft(&entry.Entry{Status: http.StatusNotFound}, r.Store.Start(), notes.Notes{}, true))
	return result{entry: found.Copy.Entry, event: observe.Request{Outcome: observe.Filtered}}
}

// fetch finds a copy, in Redis or by waiting for another's load, or else loads
// the value. It calls report once.
func (r *get) fetch(ctx context.Context, report func(result)) {
	waiting := r.caller.present
	var failure error
	role, claim := r.Flights.Await(waiting, coalesce.Request{Lookup: r.lookup, StaleWillDo: r.staleWillDo, OnFailure: func(err error) { failure = err }})
	switch {
	case role == coalesce.Served:
		report(r.served())
	case role == coalesce.Refused && (!r.admitted || failure != nil), role != coalesce.Leader && waiting.Err() != nil:
		report(r.refused(failure, admit.Refusal{}))
	default:
		if ticket, refusal := r.admit(ctx); ticket != nil {
			r.load(ctx, claim, ticket, report)
		} else {
			claim.Release(ctx, coalesce.Result{Outcome: coalesce.Shed, Found: r.lookup.Found})
			report(r.refused(nil, refusal))
		}
	}
}

// refresh is fetch for nobody, in a span of that kind. It reports once, with what the loader
// has given or nil. That is within the fill's timeout, though refresh returns only when the loader does.
func (r *get) refresh(ctx context.Context, cause observe.Cause, kind string, report func(*entry.Entry)) {
	ctx, end := cause(ctx, kind)
	role, claim, ticket := background.AwaitTurn(ctx, r.Flights, r.Origin, r.lookup, r.call(admit.Background))
	if ticket == nil {
		if role == coalesce.Refused && r.Origin.Switch.Share() == 0 {
			r.Pool.Hints.Set(r.lookup.Key, hint.RefreshFailed)
		}
		end(observe.Ended{Route: r.Name})
		report(nil)
		return
	}
	r.load(ctx, claim, ticket, func(res result) {
		if res.event.Outcome != observe.Miss || res.err != nil || res.degraded {
			end(observe.Ended{Route: r.Name, Err: cmp.Or(res.err, errDegraded)})
			report(nil)
			return
		}
		end(observe.Ended{Route: r.Name, Status: res.entry.Status})
		report(res.entry)
	})
}

// admit waits for a ticket, until work that must not wait asks for the value too.
// That may be holding the very slot that this load would wait for.
func (r *get) admit(ctx context.Context) (*admit.Ticket, admit.Refusal) {
	patience, done := r.waits.patience(ctx, r.lookup.Key)
	defer done()
	if !r.admitted && patience.Err() == nil {
		if ticket, refusal := r.Origin.Admit(patience, r.call(admit.Fill)); refusal.Cause != admit.Cancelled || ctx.Err() != nil {
			return ticket, refusal
		}
	}
	return r.Origin.Admit(ctx, r.call(admit.Write))
}

// call returns the load as the origin's limits see it. It has no client, so its key stands for one.
func (r *get) call(class admit.Class) admit.Call {
	return admit.Call{
		Class: class, Limit: r.limit, Route: r.Name, Page: r.page(), NoWait: r.lookup.HasBackup(),
		Client: func() admit.Client { return admit.Client{Address: string(r.lookup.Key)} }, Allowance: &r.allowance,
	}
}

func (r *get) page() admit.Page { return admit.Page{URI: string(r.lookup.Key)} }

// staleWillDo reports whether a copy's refresh can be left to the background.
func (r *get) staleWillDo() bool { return r.Pool.Workers > 0 || r.Pool.Refreshing(r.lookup.Key) }

// served answers with the copy, and queues its refresh if that is due.
func (r *get) served() result {
	g, id, k, e, cause := r.Group, r.id, r.lookup.Key, r.lookup.Copy.Entry, r.cause
	if r.lookup.Due() && g.Pool.Workers > 0 && !g.Pool.Refreshing(k) {
		g.Pool.EnqueueFunc(k, e.Expires.Add(e.Stale), len(id), func(ctx context.Context) {
			g.newGet(k, id, store.ForRefresh).refresh(ctx, cause, "refresh", func(*entry.Entry) {})
		})
	}
	res := result{entry: e, event: observe.Request{Outcome: observe.Served(e, observe.Found(r.lookup)), Source: r.lookup.Copy.Source}}
	if r.lookup.Fresh() && r.lookup.Copy.Source != store.FromFlight {
		res.hit = r.lookup.Copy
	}
	return res
}

// refused answers without the origin, which has no room or has failed for those whom the get waited for.
func (r *get) refused(failure error, refusal admit.Refusal) result {
	return r.orBackup(result{
		err:   cmp.Or(failure, ErrBusy),
		event: observe.Request{Outcome: observe.Shed, SwitchedOff: refusal.Cause == admit.SwitchedOff},
	})
}

// failed answers after the get's own load has failed.
func (r *get) failed(res result) result {
	r.Pool.Hints.Set(r.lookup.Key, hint.RefreshFailed)
	res.event.Outcome = observe.Miss
	if res.panicked != nil {
		return res
	}
	return r.orBackup(res)
}

func (r *get) orBackup(res result) result {
	if r.lookup.HasBackup() {
		return result{entry: r.lookup.Copy.Entry, event: observe.Request{Outcome: observe.Stale}}
	}
	return res
}
