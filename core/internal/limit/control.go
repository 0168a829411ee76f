package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A state is what a controller believes of the origin.
//
//	open ──▶ onTrial ──▶ limited ◀──▶ probing
//	 ▲ ▲      ▲   │       │   │
//	 │ │      │   ▼       │   │
//	 │ └──── reopening ◀──┘   │
//	 └────────────────────────┘
type state uint8

const (
	// open has no evidence of overload. The limit only spreads out a sudden
	// burst of cacheable reads, and doubles for as long as it is reached.
	open state = iota
	// onTrial holds requests back, to find out whether that lowers the latency.
	onTrial
	// limited keeps the origin's queue short. The limit is provisional at first.
	limited
	// probing lowers the limit for a moment, to measure the baseline again.
	probing
	// reopening follows a trial that did not prove an overload. It doubles
	// the limit until the requests that were held have gone.
	reopening
)

const (
	// An open route lets at least firstBurst cacheable reads through at once, and one
	// more for each answer, up to fullBurst. This is TCP's slow start. A fleet that
	// starts in a flood has only one trial's time to drain its first calls.
	firstBurst, fullBurst = 32, 100

	// doubling is how often the limit of an open or reopening route doubles. It
	// goes by the clock, because a slow route's callers can't wait for feedback.
	doubling = 250 * time.Millisecond

	// trialShare and probeShare are the parts of its limit that a route uses in a
	// trial and in a probe: low enough to empty the origin's queue, and still
	// serving pages. A trial has a backlog to drain, so it goes lower.
	trialShare, probeShare = 0.4, 0.6

	// checksPerLatency is how often the rounds are read in a typical latency.
	// A flood adds to the origin's backlog for as long as it goes unnoticed.
	checksPerLatency = 4

	// minCheck and maxCheck bound the time between checks, so that they are
	// cheap on a fast route and its deadlines are kept on a slow one.
	minCheck, maxCheck = 2 * time.Millisecond, 50 * time.Millisecond

	// calmPeriod is how long a limit outlasts the last request that it held.
	calmPeriod = 3 * time.Second

	longAgo = clock.Time(-clock.Forever)
)

// A controller finds the limit of one route.
type controller struct {
	limiter *Limiter
	state   state
	limit   float64
	burst   float64 // the least limit of the open state
	base    baseline
	typical time.Duration // base.typical(), which is too slow to compute for each call

	slots   slots
	rounds  rounds
	traffic traffic

	audit    audit    // of the open state
	trial    trial    // of the onTrial state, and of a provisional limit
	steering steering // of the limited state
	probe    probe    // of the probing state
	lift     lift     // of the reopening state, and for a while after it

	nextCheck, nextDoubling clock.Time
	slowSince               clock.Time // the first of the current run of bad rounds, or never
	heldAt                  clock.Time // when the limit last made a request wait
}

func newController(l *Limiter) controller {
	return controller{
		limiter: l, limit: l.burst, burst: l.burst, typical: assumedLatency, slowSince: never, heldAt: longAgo,
		traffic: traffic{since: never, failedAt: longAgo, timedOutAt: longAgo}, audit: audit{at: never, period: auditPeriod},
	}
}

func (c *controller) limited() bool { return c.state == limited || c.state == probing }

// inForce returns the limit that applies now.
func (c *controller) inForce() float64 {
	switch c.state {
	case onTrial:
		return c.limit * trialShare
	case probing:
		return c.limit * probeShare
	default:
		return c.limit
	}
}

// rate returns how many waiting requests can be expected to start in a second.
// To hold a request for a moment does little harm, but a refusal can't be taken
// back. So the rate is infinite while the limit may yet grow or be lifted. Until
// the limit has stood for as long as the request would wait, only a flood is
// refused, and only if twice the limit would not do.
func (c *controller) rate(now clock.Time, wait time.Duration) float64 {
	switch {
	case !c.limited(), c.trial.provisional, !c.steering.full(now):
	case now.Sub(c.trial.began) >= wait:
		return c.limit / c.base.mean()
	case c.steering.flood:
		return 2 * c.limit / c.base.mean()
	}
	return math.Inf(1)
}

func (c *controller) heldBack(now clock.Time) bool {
	return c.state != open && now.Sub(c.heldAt) < troubleMemory
}

// arrived counts a read n times, whether or not it gets a ticket. One that pauses
// is taken off the count, since it isn't the origin that keeps it waiting.
func (c *controller) arrived(now clock.Time, t *Ticket, n float64) {
	c.traffic.since = min(c.traffic.since, now)
	if t.request.Class == Exempt {
		return
	}
	c.traffic.demand.pending += n
	c.trial.arrivals += n
	if now >= c.audit.at {
		c.audit.arrivals += n
	}
}

// admitted counts a call, and gives it to whatever is timing calls now.
func (c *controller) admitted(now clock.Time, t *Ticket) {
	t.generation = c.slots.take()
	if c.trial.provisional {
		c.trial.limited.add(t, c.typical)
	}
	switch {
	case c.state == onTrial && !c.trial.drained:
		// It will wait behind the backlog.
	case c.limited() && t.overtook:
		// It may cost less than the flood's calls, and a probe would time little else.
	case c.state != probing:
		c.rounds.filling.add(t, c.typical)
	case c.probe.measures(now):
		c.probe.calls.add(t, c.typical)
	}
}

func (c *controller) ended(now clock.Time, t *Ticket, o Outcome) {
	switch o {
	case OK, NotFound:
		t.result = sampleOf(now.Sub(t.started))
		c.traffic.answers.pending++
		c.audit.answered(now, now.Sub(t.started))
		c.trial.answered(now)
		c.growBurst()
	case Failed:
		t.result.failed = 1
		c.traffic.failedAt = now
		c.trial.failures++
		if now.Sub(t.started) >= patience {
			c.traffic.timedOutAt, c.trial.timedOut = now, true
		}
		c.limiter.blame.sawFailure(now)
	}
}

// check reads the evidence and moves the state and the limit, if it is time to.
func (c *controller) check(now clock.Time, queued int) {
	if now < c.nextCheck {
		return
	}
	c.traffic.update(now, c.typical, queued)
	if queued > 0 {
		c.heldAt = now
	}

	if c.state != open && c.state != reopening {
		if c.limiter.blame.liesElsewhere(now, c, c.slowSince) || now.Sub(max(c.heldAt, c.trial.began)) > calmPeriod {
			c.trial.end()
			c.enter(now, open, c.burst)
		} else if c.heldBack(now) {
			c.limiter.blame.accuse(now, c)
		}
	}
	if c.state == onTrial || c.trial.provisional {
		c.checkTrial(now)
	}
	if c.limited() {
		c.checkProbe(now)
	}
	switch c.state {
	case open, reopening:
		c.widen(now)
		c.watch(now)
	case limited:
		c.steer(now)
	case onTrial, probing:
	}
	c.typical = c.base.typical()
	c.nextCheck = now.Add(min(max(c.typical/checksPerLatency, minCheck), maxCheck))
}

func (c *controller) enter(now clock.Time, s state, limit float64) {
	c.state, c.limit = s, limit
	c.nextDoubling = now.Add(doubling)
	c.rounds.reset()
	c.probe.calls.reset()
}

// widen doubles the limit of a reopening route, and keeps that of an open one at
// twice what it uses.
func (c *controller) widen(now clock.Time) {
	if now < c.nextDoubling {
		return
	}
	c.nextDoubling = now.Add(doubling)
	if c.state == reopening && c.traffic.queued > 0 {
		c.limit *= 2
	} else {
		c.state, c.limit = open, max(2*float64(c.slots.used()), c.burst)
	}
}

func (c *controller) growBurst() {
	if c.burst < fullBurst {
		c.burst++
	}
	if c.state == open {
		c.limit = max(c.limit, c.burst)
	}
}
