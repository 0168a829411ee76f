package fill

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// slowRender is how long waiters wait for outer middleware to render an error.
const slowRender = 50 * time.Millisecond

// conclude deals with a handler that has returned.
func (c *Call) conclude(r capture.Response) Answer {
	if c.request.confirmedBy(r) {
		r = judge.Renewed(c.request.revalidates, r)
		r.Tags = notes.AddTags(r.Tags, c.order.Lookup.Tags())
		c.assess(r)
	} else if !c.recorder.Started() {
		c.assess(r)
	}
	r.Broken = r.Broken || c.progress.overdue.Load()
	c.verdict = judge.End(c.verdict, r)
	if (r.Failed || r.Broken) && !c.client.headerSent { // it may have said so after it had started
		c.useBackup = c.wantsBackup(r)
	}

	if c.order.Witness != nil && !r.Broken && !r.Failed && !rfc.Troubled(r.Status) && !c.recorder.Flowed() {
		c.order.Witness(judge.Plain(r))
	}

	switch {
	case c.useBackup:
		c.progress.report(unshared(r.Status, c.verdict.Reason))
		return Answer{Status: r.Status, UseBackup: true}
	case !r.Written:
		return c.leaveToFramework(r)
	case c.verdict.Reason == why.None:
		return Answer{Status: r.Status, Reason: c.sendAndShare(r)}
	}
	if c.order.Reason == why.Stream && c.request.ctx.Err() == nil && c.route.Store.Clock.Now().Sub(c.start.Time) < c.route.Timeout {
		c.route.history.ended(r) // an anonymous request had taken it for a stream
	}
	c.progress.report(unshared(r.Status, c.verdict.Reason))
	c.client.sendHeader(r, c.verdict.Reason, false)
	c.sendBody(r)
	return Answer{Status: r.Status, Reason: c.verdict.Reason}
}

func (c *Call) sendBody(r capture.Response) {
	if !c.client.notModified {
		c.recorder.Finish(r.Body)
	}
}

func (c *Call) draft(r capture.Response) *store.Draft {
	d := &store.Draft{
		Entry: judge.Entry(c.verdict, r, c.client.headerSent), Life: c.verdict.Life, Limit: r.Limit, Vary: c.verdict.Vary,
		Header: c.request.selecting, Reader: c.order.Lookup.Reader, Start: c.start,
	}
	c.route.Labels.Learn(append(r.Labels, c.verdict.Groups...))
	d.Entry.Names = append(d.Entry.Names, c.request.rewrittenNames(c.route.Rules.Keys)...)
	if other := c.order.Anonymous; other != nil && judge.Difference(d.Entry, other.Entry) != "" {
		d.Objection = why.PerClient
	} else {
		d.Objection = c.route.Store.Check(c.order.Lookup, d)
	}
	return d
}

// share reports a draft, under the last verdict on it. It returns why that is not stored.
func (c *Call) share(d *store.Draft, v judge.Verdict) why.Reason {
	d.Vary, d.Named = v.Vary, v.Named
	o := Outcome{Waiters: coalesce.Filled, Draft: d, Status: d.Entry.Status, Reason: d.Objection}
	switch {
	case v.Reason != why.None:
		o = unshared(o.Status, v.Reason)
	case d.Objection == why.PerClient:
		o = unshared(o.Status, why.PerClient)
		if other := c.order.Anonymous; other != nil {
			o.Detail = cmp.Or(judge.Difference(d.Entry, other.Entry), "what an audit has compared") + " differs"
		}
	case c.order.Anonymous != nil:
		o.Draft = c.order.Anonymous.MatchedBy(d.Reader.Untrusted)
	case d.Life.Fresh+d.Life.Stale <= 0:
		// It is kept to be revalidated, and only its own request may use it as it is.
		o.Waiters, o.Reason = coalesce.Uncacheable, why.Lifetime
	}
	c.progress.report(o)
	return o.Reason
}

// leaveToFramework has the adapter write a response that the handler didn't.
// It is shared only once the adapter has seen it written with the expected status.
func (c *Call) leaveToFramework(r capture.Response) Answer {
	answer, verdict := Answer{Status: r.Status, Reason: c.verdict.Reason, Unwritten: r.Unwritten}, c.verdict
	var d *store.Draft
	if verdict.Reason == why.None {
		d = c.draft(r)
		answer.Reason = d.Objection
	}
	c.client.setHeader(r, answer.Reason, false)
	if !r.Unwritten.IsError {
		answer.Unwritten.Status = r.Status
	}

	// If nobody says how it ended, each waiter must find out for itself.
	unknown := Outcome{Waiters: coalesce.Unshared, Status: r.Status, Reason: why.Unrepeatable}
	if r.Unwritten.Status >= http.StatusInternalServerError {
		unknown.Waiters = coalesce.Failed
	}
	var once sync.Once
	unseen := time.AfterFunc(slowRender, func() { once.Do(func() { c.progress.report(unknown) }) })
	answer.Rendered = func(status int) {
		once.Do(func() {
			unseen.Stop()
			switch {
			case status != r.Status:
				c.progress.report(unshared(status, why.Unrepeatable))
			case verdict.Reason != why.None:
				c.progress.report(unshared(status, verdict.Reason))
			default:
				c.share(d, c.judged.Sent(verdict, c.client.header()))
			}
		})
	}
	return answer
}
