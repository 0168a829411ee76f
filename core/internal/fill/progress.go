package fill

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/alarm"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// progress is the part of a call that other goroutines touch: its timers, and
// a mount further in, which may run on a goroutine of its own.
type progress struct {
	call    *Call
	state   atomic.Int32
	overdue atomic.Bool
	timeout alarm.Alarm

	mu      sync.Mutex
	timers  []*time.Timer
	counted bool // the call is in the route's figures
	final   bool // nothing more is reported
}

// The states.
const (
	running = iota
	returned
	delegated
)

func (p *progress) begin(c *Call) {
	p.call = c
	c.route.Figures.InFlight.Add(1)
	c.order.Ticket.Start()
	if c.order.Role != coalesce.Bypass {
		c.route.timeouts.Set(&p.timeout, p.timeOut)
	}
}

// after has do called in d, if the handler is still running by then.
func (p *progress) after(d time.Duration, do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timers = append(p.timers, time.AfterFunc(d, do))
}

// end notes that the handler has returned. It reports false if the call had been delegated.
func (p *progress) end(measured limit.Outcome) bool {
	p.leave(returned, measured)
	return p.state.Load() == returned
}

// leave ends the running state, and reports whether it was the first to.
func (p *progress) leave(next int32, measured limit.Outcome) bool {
	if !p.state.CompareAndSwap(running, next) {
		return false
	}
	p.timeout.Stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.timers {
		t.Stop()
	}
	p.call.order.Ticket.End(measured)
	return true
}

// timeOut gives up on a handler that is still running. Its own client may wait on.
func (p *progress) timeOut() {
	p.overdue.Store(true)
	p.call.order.Ticket.Measure(limit.Failed)
	p.report(Outcome{Waiters: coalesce.Failed, Status: http.StatusGatewayTimeout, Reason: why.Incomplete, Abandoned: true})
}

// report gives the call's last outcome. Any later one is dropped.
func (p *progress) report(o Outcome) { p.tell(o, true) }

// dismiss tells the waiters not to wait, though the response may yet be stored.
func (p *progress) dismiss(waiters coalesce.Outcome, status int) {
	p.tell(Outcome{Waiters: waiters, Status: status}, false)
}

func (p *progress) tell(o Outcome, final bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.final {
		return
	}
	p.final = final
	order := &p.call.order
	if !p.counted {
		p.counted = true
		p.count(o)
	}
	if order.Role != coalesce.Bypass {
		order.Ticket.LeaveGate()
		p.call.recorder.Book().Admitted.Store(false)
	}
	order.Report(o)
	p.call.request.reattach()
}

func (p *progress) count(o Outcome) {
	c := p.call
	c.route.Figures.InFlight.Add(-1)
	if o.Status != 0 && !c.order.writes() {
		l, now := c.order.Lookup, c.route.Store.Clock.Now()
		c.route.Figures.Call(observe.Call{
			Status: o.Status, Failed: o.Status >= http.StatusInternalServerError || o.Reason == why.Failed,
			Ended: now, Took: now.Sub(c.start.Time),
			Background: l != nil && l.Purpose != store.ForClient && l.Purpose != store.ForAnonymous,
		})
	}
}
