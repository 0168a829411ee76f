// Package fill makes one call of the handler: it captures the response, has it
// judged, answers the call's own client, and reports what came of it. It stores nothing.
//
// Most responses are held back until the handler returns, and then sent: send.go. The
// rest of the package is for those that can't be: stream.go has the ones that
// flush or overflow, and conclude.go the ones that a framework writes later.
package fill

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/alarm"
	"github.com/seawall/seawall/core/internal/buffers"
	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/labels"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// Config is what a Route is made of.
type Config struct {
	Store   *store.Store
	Rules   *judge.Rules
	Figures *observe.Route
	Budget  *buffers.Budget
	Strays  *notes.Strays
	Labels  *labels.Tags
	Timeout time.Duration // how long others wait for a call
}

// A Route is what the calls of one route have in common.
type Route struct {
	Config
	timeouts, slowSends *alarm.Queue
	history             history
}

// NewRoute returns a Route that has had no call.
func NewRoute(cfg Config) *Route {
	c := cfg.Store.Clock
	return &Route{Config: cfg, timeouts: alarm.NewQueue(c, cfg.Timeout), slowSends: alarm.NewQueue(c, capture.SlowClient)}
}

// An Order describes one call.
type Order struct {
	Writer  http.ResponseWriter
	Request *http.Request
	Next    func(*Call, http.ResponseWriter, *http.Request) capture.Unwritten

	Role   coalesce.Role // Leader, Alone or Bypass
	Ticket *admit.Ticket // is given back by the call

	// Lookup is the search that the response is to end. It is nil if the request has no key.
	Lookup *store.Lookup
	// Reason, if set, is why the response is not for storing, whatever it is.
	// The handler then gets the client's request as it came.
	Reason why.Reason
	// Anonymous, if set, is what an anonymous request has just got. The response
	// is then not for storing, but that one is shared if the two are the same.
	Anonymous *store.Draft

	Scoped      bool
	Partial     bool // the request asks for less than could be stored
	HideReferer bool
	Admitted    bool // as in notes.Book

	// Audit is set if the call is part of one, and Witness if that wants the
	// response. It gets only a whole one, from an origin that is well.
	Audit   *notes.Audit
	Witness func(*entry.Entry)

	// BeforeSend is set for a write, and sees the response before its client does.
	// Running says that the handler has not yet returned.
	BeforeSend func(r capture.Response, running bool)
	// Report is told as soon as it is clear what waiters can expect, on any
	// goroutine. If they were only told not to wait, a second report may follow.
	Report func(Outcome)
}

func (o *Order) writes() bool { return o.BeforeSend != nil }

// An Outcome is what a call means for other requests.
type Outcome struct {
	Waiters coalesce.Outcome
	Draft   *store.Draft // nil unless the response is to be kept
	Status  int          // zero if a mount further in has taken the request over
	Reason  why.Reason   // why it is not shared
	Detail  string       // for PerClient: what differed
	// Abandoned says that the handler is still running, and nobody but its own client wants the rest.
	Abandoned bool
}

// Withdraws reports whether o says that an old copy, which may be nil, must not
// be served any more: the origin is well, and its answer can't take the copy's place.
func (o Outcome) Withdraws(old *entry.Entry) bool {
	return old != nil && old.UsedPastDue() && o.Definite()
}

// Definite reports whether the origin is well, and says that its page is not for sharing.
func (o Outcome) Definite() bool {
	degraded := o.Reason == why.Unrepeatable && o.Status < http.StatusBadRequest // a page, though it reported an error
	return o.Waiters.Unshareable() && !rfc.Troubled(o.Status) && !degraded &&
		!slices.Contains([]why.Reason{why.None, why.PerClient, why.RequestSize, why.Buffers}, o.Reason)
}

// Ambiguous reports whether an origin in trouble might answer as o does.
func (o Outcome) Ambiguous() bool { return o.Status <= http.StatusBadRequest }

// An Answer is how the call's own request ended, and what is left to do for it.
type Answer struct {
	Status int
	Reason why.Reason

	Delegated bool // a mount further in has answered
	UseBackup bool // nothing has been sent: the handler failed, and the stale copy is to take its place

	// Unwritten is for the adapter to write. If Rendered is set, it wants the status that this ends with.
	Unwritten capture.Unwritten
	Rendered  func(status int)
}

// A Call is an Order being carried out.
type Call struct {
	route    *Route
	order    Order
	start    store.Start
	request  request
	judged   judge.Request
	recorder *capture.Recorder
	client   client
	progress progress

	verdict   judge.Verdict
	useBackup bool
}

// Run calls the handler, on this goroutine, and answers the client. A panic
// frees the waiters on its way to the app's own recovery.
func (rt *Route) Run(o Order) Answer {
	c := &Call{route: rt, order: o, start: rt.Store.Start(), verdict: judge.Verdict{Reason: o.Reason}}
	given := c.request.prepare(&c.order, rt.Rules.Keys)
	if l := o.Lookup; o.Reason == why.None {
		c.judged = judge.Request{
			Rules: rt.Rules, Key: l.Primary, Header: c.request.selecting, Vary: l.Vary(), Head: o.Request.Method == http.MethodHead,
			Scoped: o.Scoped, SignedIn: l.Reader.SignedIn, HiddenCredentials: c.request.hidCredentials,
		}
	}
	c.client = client{order: &c.order, start: c.start.Time, checksValidators: c.request.hidValidators}
	c.recorder = capture.New(o.Writer, rt.Rules.MaxBody, rt.Budget, c.decide)
	defer c.recorder.Close()
	c.recorder.Book().Admitted.Store(o.Admitted)
	c.recorder.Book().Auditing = o.Audit
	if o.Reason == why.None {
		defer rt.Strays.Watch(o.Request.Context(), c.recorder.Book())()
	}
	c.progress.begin(c)

	handlerReturned, concluded := false, false
	defer func() {
		c.request.end()
		if !concluded {
			c.panicked()
		}
		if !handlerReturned {
			c.sendBroken()
		}
	}()
	var left capture.Unwritten
	response := c.recorder.Run(func(w http.ResponseWriter, r *http.Request) capture.Unwritten {
		left = o.Next(c, w, r)
		return left
	}, given)
	handlerReturned = true

	answer := Answer{Delegated: true, Unwritten: left}
	if c.progress.end(c.measure(response)) {
		answer = c.conclude(response)
	} else {
		c.relayEnd()
	}
	concluded = true
	return answer
}

// assess judges a response whose status and header are final.
func (c *Call) assess(r capture.Response) {
	c.useBackup = c.wantsBackup(r)
	if c.order.Reason == why.None && !c.request.confirmedBy(r) {
		c.verdict = c.judged.Start(r, time.Now())
	}
}

func (c *Call) wantsBackup(r capture.Response) bool {
	look, failed := c.order.Lookup, r.Status >= http.StatusInternalServerError || r.Failed
	if look != nil && look.Purpose == store.ForAudit { // its client would have had a hit
		failed = failed || rfc.Troubled(r.Status) || r.Broken
	}
	return failed && look != nil && look.HasBackup()
}

// measure returns what a response says of the origin's health.
func (c *Call) measure(r capture.Response) limit.Outcome {
	switch {
	case errors.Is(c.request.ctx.Err(), context.Canceled):
		return limit.OK // the origin was only slower than its client was patient
	case rfc.Troubled(r.Status) || r.Failed:
		return limit.Failed
	case rfc.NotFound(r.Status):
		return limit.NotFound
	}
	return limit.OK
}

// object gives a reason not to share the response, unless there is one already.
func (c *Call) object(reason why.Reason) { c.verdict.Reason = cmp.Or(c.verdict.Reason, reason) }

// panicked cleans up after a panic, of the handler or of an outer writer.
func (c *Call) panicked() {
	own, r := c.progress.end(limit.Failed), c.recorder.SoFar()
	if !r.Written {
		r.Fields.Apply(c.order.Writer.Header())
	}
	if own {
		c.object(why.Incomplete)
		c.progress.report(Outcome{Waiters: coalesce.Failed, Status: http.StatusInternalServerError, Reason: c.verdict.Reason})
	}
}

// sendBroken gives the client what a handler had written before it panicked, as
// it would have got without the cache. Held back, it would look like a clean, empty 200.
func (c *Call) sendBroken() {
	switch r := c.recorder.SoFar(); {
	case c.progress.state.Load() == delegated:
	case r.Written && !c.request.confirmedBy(r):
		c.client.checksValidators = false
		c.client.sendHeader(r, c.verdict.Reason, false)
		c.sendBody(r)
	case !c.client.headerSent:
		c.client.explain(r.Fields, c.verdict.Reason)
	}
}

// unshared returns the outcome of a response that is not shared.
func unshared(status int, reason why.Reason) Outcome {
	o := Outcome{Waiters: coalesce.Uncacheable, Status: status, Reason: reason}
	switch {
	case Failed(status, reason):
		o.Waiters = coalesce.Failed
	case reason == why.Credentials || reason == why.Partial:
		o.Waiters = coalesce.Retry // that was about this request, not its key
	case rfc.Troubled(status) || reason == why.Unrepeatable && status >= http.StatusBadRequest || reason == why.RequestSize || reason == why.Buffers:
		o.Waiters = coalesce.Unshared // an origin in trouble must not lose its limits
	}
	return o
}

// Failed reports whether a call that ended so was a failure of the origin.
func Failed(status int, reason why.Reason) bool {
	return status >= http.StatusInternalServerError || reason == why.Incomplete || reason == why.Failed
}
