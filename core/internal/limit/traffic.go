package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// minCrowd is the fewest calls in flight that can be a lasting overload. With
	// fewer, a run of slow calls is chance, and a limit would gain nothing.
	minCrowd = 6

	// rateMemory is the time over which a meter averages, unless calls take longer.
	rateMemory = 250 * time.Millisecond
)

// traffic measures what a route asks of the origin, and what it gets.
type traffic struct {
	demand     meter      // the reads that arrive, whether or not they get a ticket
	answers    meter      // the calls that succeed
	window     float64    // the seconds over which they average
	elapsed    float64    // the seconds between their last two updates
	queued     int        // the requests that wait for a ticket
	since      clock.Time // when the first request arrived, or never
	failedAt   clock.Time // when a call last failed
	timedOutAt clock.Time // when one last failed after a long time
}

func (t *traffic) update(now clock.Time, typical time.Duration, queued int) {
	t.window, t.queued = max(rateMemory, typical).Seconds(), queued
	t.elapsed = now.Sub(t.demand.since).Seconds()
	t.demand.update(now, t.window)
	t.answers.update(now, t.window)
}

// lagging reports whether the origin answers less than it is asked, by more than
// the meters' noise. It is behind if it answers less than half.
func (t *traffic) lagging() bool {
	asked, answered := t.demand.perSecond*t.window, t.answers.perSecond*t.window
	return asked-answered > chance(asked+answered)/2
}

func (t *traffic) behind() bool { return t.demand.perSecond > 2*t.answers.perSecond && t.lagging() }

func (t *traffic) timingOut(now clock.Time) bool { return now.Sub(t.timedOutAt) < troubleMemory }

// load measures the route's part in an overload: the calls that it would keep in
// a calm origin, beyond those that it used to. If no route has grown, the origin
// has shrunk, and a part of each route's usual load ranks them by size.
func (t *traffic) load(base *baseline) float64 {
	return max(t.demand.perSecond-base.rate, t.demand.perSecond/dominance) * base.safeMean()
}

// weighty reports whether the route asks enough of the origin to overload it.
// Calls pile up in an origin that can't keep up, unless it refuses them, so a
// slow round with the usual number in flight is chance.
func (t *traffic) weighty(now clock.Time, inFlight int, base *baseline) bool {
	usual := base.rate * base.safeMean()
	piled := float64(inFlight) > math.Exp(slowdown)*usual+chance(usual)
	failing := now.Sub(t.failedAt) < troubleMemory
	return inFlight >= minCrowd && (piled || failing) || t.behind() && t.demand.perSecond*base.mean() > 1
}

// chance returns how far a count of independent events can stray from its mean.
func chance(mean float64) float64 { return confidence * math.Sqrt(mean) }

// A meter measures a rate of events, as an exponential moving average.
type meter struct {
	pending   float64
	since     clock.Time
	perSecond float64
}

// update averages in the events since it was last called.
func (m *meter) update(now clock.Time, window float64) {
	elapsed := now.Sub(m.since).Seconds()
	if elapsed <= 0 {
		return
	}
	weight := 1 - math.Exp(-elapsed/window)
	m.perSecond = max(m.perSecond+weight*(m.pending/elapsed-m.perSecond), 0)
	m.pending, m.since = 0, now
}
