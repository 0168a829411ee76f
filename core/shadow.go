package core

import (
	"net/http"

	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/shadow"
	"github.com/seawall/seawall/core/internal/why"
)

// shadowed is a request under Policy.Shadow. The handler gets it as it
// came, and the client its response as it is written.
type shadowed struct{ *request }

// serve passes the request on. Exempt is why it is no read.
func (r shadowed) serve(exempt why.Reason) Result {
	switch {
	case r.job != nil:
		worker(r).report(background.Result{Reason: why.Shadow}) // a mount further in may report otherwise
		return r.passThrough()
	case r.mark.job != nil || r.cache.tasks.Closed():
		return r.passThrough()
	case exempt == why.Method && !rfc.Safe(r.Request.Method):
		return r.tap(0, func(response capture.Response, _ bool) { newWriter(r.request).invalidateChanged(response) })
	case exempt != why.None:
		return r.passThrough()
	}
	visit := r.route.shadow.Arrive(r.describe())
	r.route.figures.InFlight.Add(1)
	defer r.route.figures.InFlight.Add(-1)
	return r.tap(r.cache.options.MaxBody, func(response capture.Response, flowed bool) {
		if r.leftToInner.Load() {
			return
		}
		r.cache.labels.Learn(response.Labels)
		visit.Leave(response, flowed, r.Writer.Header())
		now := r.cache.clock.Now()
		r.route.figures.Call(observe.Call{
			Status: response.Status, Failed: response.Status >= http.StatusInternalServerError || response.Failed, Ended: now, Took: now.Sub(r.began),
		})
		client(r).done(observe.Request{Outcome: observe.Bypassed, Reason: why.Shadow}, response.Status)
	})
}

func (r shadowed) describe() shadow.Request {
	m := r.mount
	m.findScope(&r.Call)
	request := shadow.Request{Request: r.Request, Body: r.body, Scope: r.Scope, Outer: r.Writer.Header(), Untrusted: !r.fromProxy()}
	if r.hasUnkeyedBody() || m.policy.HonorRequest && rfc.RequestDirectives(r.Request.Header).NoStore {
		request.Reason = why.Request
	} else if r.Scoped && r.Scope == "" {
		request.Reason = why.EmptyScope
	}
	return request
}

// tap calls the handler, and then shows seen what it has done. Flowed says that the body was a stream, or over the limit.
func (r shadowed) tap(limit int64, seen func(response capture.Response, flowed bool)) Result {
	recorder := capture.Tap(r.Writer, limit, r.route.fills.Budget)
	defer recorder.Close()
	recorder.Book().Admitted.Store(rfc.Writes(r.Request.Method) && r.body == nil)
	defer r.cache.tables.Strays.Watch(r.Request.Context(), recorder.Book())()
	var left capture.Unwritten
	response := recorder.Run(func(w http.ResponseWriter, onward *http.Request) capture.Unwritten {
		defer recorder.EndTap() // also for the app's recovery, after a panic
		left = r.next(nil, w, onward)
		return left
	}, shallowCopy(r.Request))
	seen(response, recorder.Flowed())
	return Result{FromHandler: true, Unwritten: Unwritten(left)}
}
