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
	demand   meter      // the reads that arrive, whether or not they get a ticket
	answers  meter      // the calls that succeed
	queued   int        // the requests that wait for a ticket
	since    clock.Time // when the first read arrived, or never
	failedAt clock.Time // when a call last failed
	timedOutAt clock.Time // when one last failed after a long time
}

func (t *traffic) update(now clock.Time, typical time.Duration, queued int) {
	t.demand.update(now, typical)
	t.answers.update(now, typical)
	t.queued = queued
}

// behind reports whether the origin answers less than half of what it is asked.
func (t *traffic) behind() bool { return t.demand.perSecond > 2*t.answers.perSecond }

// clearlyBehind reports whether it does so by more than the meters' noise.
func (t *traffic) clearlyBehind() bool {
	asked, answered := t.demand.perSecond*rateMemory.Seconds(), t.answers.perSecond*rateMemory.Seconds()
	return t.behind() && asked-answered > chance(asked+answered)/2
}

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
	pending   int
	since     clock.Time
	perSecond float64
}

func (m *meter) count() { m.pending++ }

// update averages in the events since it was last called.
func (m *meter) update(now clock.Time, typical time.Duration) {
	elapsed := now.Sub(m.since).Seconds()
	if elapsed <= 0 {
		return
	}
	weight := 1 - math.Exp(-elapsed/max(rateMemory, typical).Seconds())
	m.perSecond += weight * (float64(m.pending)/elapsed - m.perSecond)
	m.pending, m.since = 0, now
}
