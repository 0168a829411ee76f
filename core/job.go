package core

import (
	"net/http"
	"slices"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A worker is a background request that has reached the mount it was sent to.
// Nobody reads its response: it reports to its job instead.
type worker struct{ *request }

var purposes = [...]store.Purpose{
	background.Refresh:   store.ForRefresh,
	background.WarmUp:    store.ForWarmUp,
	background.Pin:       store.ForPin,
	background.Inspect:   store.ForInspection,
	background.Anonymous: store.ForAnonymous,
	background.Audit:     store.ForAudit,
	background.Replay:    store.ForAudit,
}

// newJob returns a background request that is like r, and has its key.
func (r *request) newJob(kind background.Kind, like key.Likeness) *background.Job {
	proxied := r.traits&key.Forwarded != 0 && !r.lookup.Reader.Untrusted
	return &background.Job{
		Kind: kind, Root: *r.root, Target: background.TargetOf(r.Request, &r.mount.keys, r.lookup.Key, like, proxied).With(r.body),
		Primary: r.lookup.Primary, Depth: r.mark.depth, SameClient: like == key.SameClient, Cause: r.cache.tracing.Cause(r.Request.Context()),
	}
}

// work does the job. A reason says that the request has no key.
func (w worker) work(query store.Query, reason why.Reason) Result {
	job := w.job
	switch {
	case job.Primary != "" && query.Primary != job.Primary:
		return w.report(background.Result{Intercepted: true})
	case reason != why.None:
		return w.report(background.Result{Reason: reason})
	}
	query.Purpose, query.PinEvery = purposes[job.Kind], job.Every
	if !job.SameClient {
		query.Reader.ID = entry.ClientID{} // its response is anybody's
	}
	w.lookup = w.cache.store.Lookup(query)
	switch {
	case job.Kind == background.Anonymous:
		return w.callAnonymously()
	case job.Kind == background.Inspect:
		return w.inspect()
	case job.Kind == background.WarmUp && !w.lookup.Fresh() && !w.exists():
		return w.report(background.Result{Status: http.StatusNotFound, Reason: why.Status})
	}

	role, claim, ticket := background.AwaitTurn(w.Request.Context(), w.cache.flights, w.cache.origin, w.lookup, w.call(w.class()))
	w.claim = claim
	switch role {
	case coalesce.Served:
		return w.report(w.found(w.lookup.Found))
	case coalesce.Refused:
		return w.report(background.Result{Status: http.StatusServiceUnavailable, Shed: true, Key: w.lookup.Key})
	}
	return w.fetch(role, ticket)
}

func (w worker) class() admit.Class {
	if w.job.Kind == background.WarmUp {
		return admit.WarmUp
	}
	return admit.Background
}

func (w worker) fetch(role coalesce.Role, ticket *admit.Ticket) Result {
	order := w.order(role, ticket, w.finish)
	if w.job.Audit != nil {
		order.Audit, order.Witness = w.job.Audit, w.job.Answer.Store
	}
	answer := w.route.fills.Run(order)
	if answer.Rendered != nil && answer.Reason != why.None { // the job may end before the call is told how that went
		w.report(background.Result{Status: answer.Status, Reason: answer.Reason, Key: w.lookup.Key})
	}
	return fromHandler(answer)
}

// finish stores what the worker's own call has produced, and reports it.
func (w worker) finish(o fill.Outcome) {
	if w.job.Kind == background.Replay {
		o = fill.Outcome{Status: o.Status, Reason: why.Audit, Abandoned: o.Abandoned}
	}
	refresher{w.request}.withdraw(o)
	switch found := w.release(o); {
	case o.Waiters == coalesce.Filled:
		w.noteStatus(o.Status)
		filled := w.found(found)
		filled.Filled, filled.Reason = true, o.Reason
		w.report(filled)
	case o.Reason != why.None:
		w.report(background.Result{Status: o.Status, Reason: o.Reason, Key: w.lookup.Key})
	}
	if o.Abandoned {
		w.job.Cancel()
	}
}

func (w worker) report(r background.Result) Result {
	r.Route = w.route.figures.Name
	w.job.Report(r)
	return Result{}
}

// found returns the result of a job that has ended with an entry.
func (w worker) found(f store.Found) background.Result {
	r := background.Result{Status: f.Copy.Status, Key: f.Key, Entry: f.Copy.Entry, FromRedis: f.Copy.Source == store.FromRedis}
	if w.job.Kind != background.Refresh {
		r.MissingHeaders = w.missingHeaders(f.Key)
	}
	return r
}

// missingHeaders returns the headers that clients' keys on this route depend
// on, and that the job's request was not given.
func (w worker) missingHeaders(k key.Key) []string {
	names, known := w.route.advisor.UsualHeaders()
	if !known {
		names = slices.DeleteFunc([]string{"Accept", "Accept-Language"}, func(name string) bool { return !w.mount.keys.Covers(name) })
		if len(names) > 0 && w.Request.Header["Accept-Language"] != nil && !w.mount.keys.IgnoreHeaders.Match("User-Agent") {
			names = append(names, "User-Agent") // it is meant for browsers, whose class is in their keys
		}
	}
	for name := range k.Headers() {
		names = append(names, name)
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		_, given := w.job.Target.Header[name]
		return given || name != "User-Agent" && w.Request.Header[name] != nil // from outer middleware
	})
	if w.job.Target.Host == "" && !w.mount.policy.IgnoreHost {
		names = append(names, "Host")
	}
	slices.Sort(names)
	return slices.Compact(names)
}
