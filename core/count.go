package core

import (
	"net/http"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

func outcome(e *entry.Entry, from meter.Outcome) meter.Outcome {
	if rfc.NotFound(e.Status) {
		return meter.NotFound
	}
	return from
}

// done counts a request's outcome.
func (x *exchange) done(o meter.Outcome, status int) {
	x.route.meter.Count(uint32(x.began), o)
	x.observe(status)
}

// observe ends a request. Status is zero if the answer says nothing about the resource.
func (x *exchange) observe(status int) {
	if x.watchers != nil && status != 0 {
		for _, answered := range x.watchers {
			answered(status)
		}
	}
	x.route.meter.Latency.Observe(x.cache.clock.Now().Sub(x.began), 1)
}

// countRequest counts a request that its own handler answered.
func (f *fill) countRequest(status int) {
	switch {
	case f.job != nil:
	case f.reason == why.None, f.reason == why.Invalidated,
		f.way != ungated && (f.reason == why.Partial || f.verdict(status) == failed):
		f.done(meter.Miss, status)
	default:
		f.route.meter.Bypassed[f.reason].Add(1)
		f.route.advise(f.cache.log, f.reason)
		f.observe(status)
	}
}

// countCall ends the call in the route's figures, once. With no status, it was another mount's.
func (f *fill) countCall(status int) {
	f.counted.Do(func() {
		m := f.route.meter
		m.InFlight.Add(-1)
		if status == 0 || !rfc.Safe(f.Request.Method) {
			return
		}
		m.OriginLatency.Observe(f.cache.clock.Now().Sub(f.started), 1)
		if f.job != nil {
			m.Background.Add(1)
		}
		if status >= http.StatusInternalServerError {
			m.OriginErrors.Add(1)
		} else if rfc.NotFound(status) {
			m.OriginNotFound.Add(1)
		}
	})
}
