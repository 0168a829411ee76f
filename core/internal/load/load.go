package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

var (
	errDegraded = errors.New("seawall: the loader called core.Fail")
	errExited   = errors.New("seawall: the loader ended its goroutine")
)

// A panicValue is what a loader panicked with.
type panicValue struct{ value any }

// A call is one run of the loader, with what it holds meanwhile.
type call struct {
	*get
	claim  *coalesce.Claim
	ticket *admit.Ticket
	start  store.Start
}

// load calls the loader, stores what it returns, and reports once. If it
// outlasts its time, its caller and waiters are told then.
func (r *get) load(open context.Context, claim *coalesce.Claim, ticket *admit.Ticket, report func(result)) {
	c, book := call{r, claim, ticket, r.Store.Start()}, new(notes.Book)
	book.Auditing = r.audit
	book.Admitted.Store(true)
	defer book.Admitted.Store(false)
	defer r.Strays.Watch(open, book)()
	ctx, cancel := context.WithTimeout(notes.With(r.loaderContext(open), book), r.Pool.FillTimeout)
	defer cancel()
	inTime := context.AfterFunc(ctx, func() {
		report(c.fail(result{err: fmt.Errorf("seawall: loading a value of %s: %w", r.Name, ctx.Err())}))
	})

	r.figures.InFlight.Add(1)
	ticket.Start()
	res := result{err: errExited}
	defer func() {
		if v := recover(); v != nil {
			res = result{err: fmt.Errorf("seawall: the loader of %s panicked: %v", r.Name, v), panicked: &panicValue{v}}
			if r.panicLog.Allow(r.clock.Now()) { // the caller's own panic has another stack
				r.Pool.Logger.Error("seawall: a loader panicked", "group", r.Name, "panic", v, "stack", string(debug.Stack()))
			}
		}
		if inTime() {
			report(c.conclude(open, res, book.Read()))
		}
	}()
	res = r.run(ctx)
}

// run returns the loader's answer as an entry without times or names.
func (r *get) run(ctx context.Context) result {
	body, err := r.Load(ctx, r.id)
	if errors.Is(err, ErrNotFound) {
		return result{entry: &entry.Entry{Status: http.StatusNotFound}}
	} else if err != nil {
		return result{err: err}
	}
	decoded, err := r.Rules.Decode(body)
	if err != nil {
		return result{err: err}
	}
	return result{entry: &entry.Entry{Status: http.StatusOK, Body: body, Decoded: decoded}}
}

// conclude ends a call whose loader has returned in time.
func (c call) conclude(ctx context.Context, res result, n notes.Notes) result {
	if res.entry == nil {
		return c.fail(res)
	}
	d := c.draft(res.entry, c.start, n, n.Failed)
	found, write := c.Store.Put(c.lookup, d)
	if n.Failed {
		return c.fail(result{entry: found.Copy.Entry, degraded: true})
	}

	if d.Entry.Status == http.StatusOK {
		c.end(limit.OK, d.Entry.Status)
		c.Origin.Exists(c.page())
	} else {
		c.end(limit.NotFound, d.Entry.Status)
	}
	c.noteChange(d.Entry)
	c.audits.Filled(found.Copy.Names)
	c.Pool.Hints.Clear(c.lookup.Key, hint.RefreshFailed)
	c.claim.Release(ctx, coalesce.Result{Outcome: coalesce.Filled, Found: found, Write: write, AwaitRoom: c.caller == nil})
	if d.Objection == why.Size {
		c.advisor.NotCached(d.Objection, nil)
	}
	if old := c.lookup.Copy.Entry; (d.Objection == why.Size || d.Objection == why.Status) && old != nil && old.UsedPastDue() {
		c.Store.Withdraw(ctx, fleet.Invalidate, c.lookup.Names...) // nothing takes the old copy's place
	}
	return result{entry: found.Copy.Entry, event: observe.Request{Outcome: observe.Miss, Waited: c.start.Time.Sub(c.began)}}
}

// draft returns e for the store. Whether or not that keeps it, its waiters get it.
func (r *get) draft(e *entry.Entry, start store.Start, n notes.Notes, unstored bool) *store.Draft {
	e.Names = n.Tags
	r.Labels.Learn(n.Labels)
	d := &store.Draft{Entry: e, Limit: n.Limit, Start: start}
	d.Life, d.Objection = rfc.Live(e.Status, &rfc.Header{}, r.clock.Wall(start.Time), r.Rules.Limits)
	switch {
	case unstored, r.Rules.Limits.TTL < 0, r.Pool.Tasks.Closed():
		d.Objection = why.Skipped
	case int64(len(e.Body)) > r.MaxSize || len(n.Tags) > notes.MaxTags:
		d.Objection = why.Size
	default:
		d.Objection = cmp.Or(d.Objection, r.Store.Check(r.lookup, d))
	}
	return d
}

// fail ends a call that has nothing to store. One of its waiters tries once more.
func (c call) fail(res result) result {
	c.end(limit.Failed, http.StatusInternalServerError)
	res, err := c.failed(res), cmp.Or(res.err, errDegraded)
	c.claim.Release(context.Background(), coalesce.Result{Outcome: coalesce.Failed, Found: c.lookup.Found, Err: err})
	return res
}

func (c call) end(outcome limit.Outcome, status int) {
	now := c.clock.Now()
	c.ticket.End(outcome)
	c.figures.InFlight.Add(-1)
	c.figures.Call(observe.Call{
		Status: status, Failed: outcome == limit.Failed, Background: c.caller == nil, Ended: now, Took: now.Sub(c.start.Time),
	})
}
