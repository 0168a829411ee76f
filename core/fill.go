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

	reason   why.Reason // why the response is not stored
	life     rfc.Lifetime
	vary     []string
	backedUp bool   // the client gets its stale copy instead
	sent     bool   // the header has gone to the client
	bodyless bool   // and it was a 304
	unshared bool   // endUnshared has run
	aside    bool   // it has stepped aside for a mount further in
	onSend   func() // runs before the header goes, if set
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
		f.after(f.cache.options.Origin.FillTimeout, f.timeOut)
	}

	concluded := false
	defer func() {
		if !concluded {
			f.panicked()
		}
	}()
	f.running.Store(true)
	ending := f.callNext(f.rec, r)
	f.stopTimers()
	result := f.conclude(ending)
	concluded = true
	return result
}

func (f *fill) after(d time.Duration, do func()) { f.timers = append(f.timers, time.AfterFunc(d, do)) }

// stopTimers ends what only a running handler needs.
func (f *fill) stopTimers() {
	f.running.Store(false)
	for _, t := range f.timers {
		t.Stop()
	}
	f.claim.leaveGate()
}

// timeOut gives up on a handler that is still running. Its own client may wait on.
func (f *fill) timeOut() {
	f.overdue.Store(true)
	f.job.report(jobResult{status: http.StatusGatewayTimeout, reason: why.Incomplete})
	f.freeWaiters(failed, http.StatusGatewayTimeout)
	f.job.cancel()
}

// panicked cleans up while a panic, of the handler or of an outer writer, goes
// on to the app's own recovery.
func (f *fill) panicked() {
	f.stopTimers()
	f.rec.Stop()
	if f.rec.Status == 0 {
		f.rec.Settle(http.StatusInternalServerError)
		f.rec.Fields.Apply(f.Writer.Header())
	}
	if f.aside {
		return
	}
	f.reason = cmp.Or(f.reason, why.Incomplete)
	f.endUnshared(failed, http.StatusInternalServerError)
	if !f.sent {
		explain(f.Writer.Header(), f.rec.Fields, f.status())
	}
	f.countRequest(http.StatusInternalServerError)
}

// endUnshared ends a fill whose response is not shared, and remembers what that says about its key.
func (f *fill) endUnshared(v verdict, status int) {
	if f.unshared {
		return
	}
	f.unshared = true
	switch mem := f.cache.memory; {
	case f.key == "":
	case f.reason == why.Credentials:
		if f.way == together && v == again {
			mem.Forget(f.key, memory.Public)
		}
	case f.signedIn: // says nothing of the anonymous
	case v == unshareable && f.job == nil:
		mem.Note(f.key, memory.Unshareable)
	case v == solitary:
		mem.Note(f.key, memory.Solitary)
	}
	if f.refreshing {
		f.cache.memory.Note(f.key, memory.Resting)
	}
	f.job.report(jobResult{status: status, reason: f.reason})
	f.freeWaiters(v, status)
}

// freeWaiters lets go of the flight, the lease and the slot, whether or not the handler has returned.
func (f *fill) freeWaiters(v verdict, status int) {
	f.countCall(status)
	if f.way != ungated {
		f.claim.leaveGate()
	}
	f.claim.release(landing{verdict: v})
	f.tether()
}
