package core

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/record"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A response that flushes may be a stream, or a proxy's that is about to end.
// It keeps its slot and its waiters this long after the first flush.
const streamSlot, streamWait = 100 * time.Millisecond, time.Second

// A fill is one call of the handler.
type fill struct {
	*exchange
	claim   *claim
	way     way
	rec     *record.Recorder
	started clock.Time
	since   memory.Tick // the response reflects every invalidation up to here

	ctx     context.Context // the handler's
	tether  func()          // lets the client's disconnect cancel ctx
	hidden  hidden
	renews  *entry.Entry // the copy that the handler is asked to confirm
	tags    tagSet
	timers  []*time.Timer
	overdue atomic.Bool
	counted sync.Once
	running atomic.Bool

	reason    why.Reason // why the response is not stored
	life      rfc.Lifetime
	vary      []string
	backedUp  bool   // the client gets its stale copy instead
	sent      bool   // the header has gone to the client
	bodyless  bool   // and it was a 304
	finished  bool   // without sharing
	delegated bool   // to a mount further in
	onSend    func() // runs before the header goes, if set
}

func (x *exchange) newFill(cl *claim, w way, reason why.Reason) *fill {
	cl.handedOn = true
	f := &fill{exchange: x, claim: cl, way: w, reason: reason, started: x.cache.clock.Now(), since: x.cache.memory.Tick()}
	f.rec = record.New(x.Writer, x.cache.options.MaxBody, f.decide)
	return f
}

// run calls the handler and answers the client.
func (f *fill) run() Result {
	r := f.request()
	f.route.meter.InFlight.Add(1)
	if f.way != ungated {
		f.after(f.cache.options.Origin.FillTimeout, func() {
			f.overdue.Store(true)
			f.job.report(jobResult{status: http.StatusGatewayTimeout, reason: why.Incomplete})
			f.letGo(failed, http.StatusGatewayTimeout)
			f.job.cancel()
		})
	}

	returned := false
	f.running.Store(true)
	defer func() {
		// Outer middleware reads these from its own request, and the server removes the form's files.
		if r.Pattern != f.Request.Pattern || r.MultipartForm != f.Request.MultipartForm {
			f.Request.Pattern, f.Request.MultipartForm = r.Pattern, r.MultipartForm
		}
		if !returned {
			f.panicked()
		}
	}()
	ending := f.Next(f.rec, r)
	returned = true
	f.stop()
	return f.conclude(ending)
}

func (f *fill) after(d time.Duration, do func()) { f.timers = append(f.timers, time.AfterFunc(d, do)) }

// stop ends what only a running handler needs.
func (f *fill) stop() {
	f.running.Store(false)
	for _, t := range f.timers {
		t.Stop()
	}
	f.claim.leaveGate()
}

// panicked cleans up while the panic goes on to the app's own recovery.
func (f *fill) panicked() {
	f.stop()
	f.reason = cmp.Or(f.reason, why.Incomplete)
	f.finish(failed, http.StatusInternalServerError)
	f.rec.Stop()
	if f.rec.Status == 0 {
		f.rec.Settle(http.StatusInternalServerError)
		f.rec.Fields.Apply(f.Writer.Header())
	}
	if !f.sent && !f.delegated {
		explain(f.Writer.Header(), f.rec.Fields, f.status())
	}
	f.tally(http.StatusInternalServerError)
}

// decide tells the recorder what to do with the body.
func (f *fill) decide(event record.Event) record.Mode {
	switch {
	case event == record.Started:
		f.assess()
	case f.rec.Status == 0: // hijacked before anything was written
		f.rec.Settle(http.StatusSwitchingProtocols)
		f.rec.Fields.Apply(f.Writer.Header())
		f.sent = true
	}
	replaced := f.backedUp || f.confirmed()
	switch {
	case f.delegated:
	case replaced && event >= record.Overflowed:
		return record.Drop
	case replaced, event == record.Started && f.holds():
		return record.Hold
	case event == record.Flushed && f.reason == why.None:
		return f.tee()
	case event == record.Overflowed:
		f.reason = cmp.Or(f.reason, why.Size)
	default:
		f.reason = cmp.Or(f.reason, why.Stream)
	}

	if f.way != ungated || event != record.Started || rfc.IsStream(f.rec.Header()) {
		f.claim.leaveGate()
	}
	if !f.delegated {
		f.finish(f.verdict(f.rec.Status), f.rec.Status)
		f.job.cancel() // nobody is listening
	}
	if f.send(); f.bodyless {
		return record.Drop
	}
	return record.Pass
}

// holds reports whether a response that has just started is kept back: to be
// stored, so that a slow client can't occupy a slot, or for onSend.
func (f *fill) holds() bool {
	return f.reason == why.None || (f.way != ungated || f.onSend != nil) && f.reason != why.Size && !rfc.IsStream(f.rec.Header())
}

// tee starts sending a response that may yet be stored.
func (f *fill) tee() record.Mode {
	if !f.sent {
		f.send()
		f.checkOuter()
		f.after(streamSlot, f.claim.leaveGate)
		f.after(streamWait, func() {
			if f.way == together {
				f.cache.memory.Note(f.key, memory.Solitary)
			}
			f.letGo(solitary, http.StatusOK)
		})
	}
	if f.bodyless {
		return record.Hold
	}
	return record.Tee
}

// letGo frees the waiters, the lease and the slot, whether or not the handler has returned.
func (f *fill) letGo(v verdict, status int) {
	f.count(status)
	if f.way != ungated {
		f.claim.leaveGate()
	}
	f.claim.release(landing{verdict: v})
	f.tether()
}

// count ends the call in the route's figures. With no status, it was another mount's.
func (f *fill) count(status int) {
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
