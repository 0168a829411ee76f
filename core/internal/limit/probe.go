package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// probePeriod is the time between the probes of a limited route. It doubles
	// for slow routes until it is latenciesPerPeriod typical latencies long, so
	// that a probe has time to take effect.
	probePeriod, latenciesPerPeriod = 2 * time.Second, 12

	// probesPerPeriod is how many probes would fit in a period. One costs the
	// origin less than half its work while it lasts, and so under a tenth in all.
	probesPerPeriod = 5

	// probeLead is how many times the wait before a probe measures would fit in
	// it. That is at least 100 ms, for instances whose clocks are so far behind.
	probeLead = 4
)

// A probe is a moment in which a limited route takes its load off the origin.
// The calls that start between from and until measure the baseline.
type probe struct {
	from, until clock.Time
	calls       round
}

func newProbe(start clock.Time, length time.Duration) probe {
	return probe{from: start.Add(length / probeLead), until: start.Add(length)}
}

func (p probe) measures(now clock.Time) bool { return p.from <= now && now < p.until }

// periodOf returns the time between probes for a route of the given latency.
// Each period is a multiple of the shorter ones, so their probes coincide.
func periodOf(typical time.Duration) time.Duration {
	period := probePeriod
	for period < latenciesPerPeriod*typical {
		period *= 2
	}
	return period
}

// sinceTick returns how long ago the wall clock last stood at a multiple of period.
func sinceTick(wall time.Time, period time.Duration) time.Duration {
	return time.Duration(wall.UnixNano()) % period
}

// scheduledProbe returns the probe that is due at the given wall time, if any.
// With eight instances on one database, a cut by one of them barely changes the
// latency. They can't talk to each other, but they can all cut at once.
func scheduledProbe(now clock.Time, wall time.Time, typical time.Duration) (p probe, due bool) {
	period := periodOf(typical)
	late := sinceTick(wall, period)
	length := period / probesPerPeriod
	return newProbe(now.Add(-late), length), late < length/2
}

// checkProbe ends a probe's cut on time, and judges it once its calls have ended.
// Steering goes on meanwhile, or a route with a few long calls would do little
// but wait for them.
func (c *controller) checkProbe(now clock.Time) {
	if c.state == probing && now < c.probe.until {
		return
	}
	c.state = limited
	if c.probe.calls.empty() {
		return
	}
	s, complete := c.probe.calls.read(now, c.base.sample)
	if !complete && now.Sub(c.probe.until) < stragglerAge(c.typical) {
		return
	}
	c.probe.calls.reset()
	if !s.worseThan(c.base.sample) && !s.betterThan(c.base.sample) && c.base.timed > 0 {
		// So few calls say nothing of a failure rate.
		s.failed = s.timed * c.base.failed / c.base.timed
	}
	c.calibrate(now, s)
}

// calibrate draws the conclusion from the calls of a probe. If the cut made them
// faster, the route was saturating the origin, and if it didn't, it wasn't.
func (c *controller) calibrate(now clock.Time, s sample) {
	st := &c.steering
	before, floored := c.base.sample, st.floored
	if st.flood {
		// Under a flood, failures are never taken to be normal.
		s, floored = s.withoutFailures(), floored.withoutFailures()
	}
	// Slow calls may be waiting behind other instances'.
	queued := c.limiter.blame.othersSlow(now, c) && (s.timed == 0 || s.typical() >= before.typical())
	if !queued {
		st.probed.shrink(max(before.enough(), smallSample))
		st.probed.merge(s)
	}
	// How much slower than the baseline are the probes, and the calls at the floor?
	rise, _ := st.probed.excess(before)
	stuck, _ := floored.excess(before)
	judged := floored.calls() >= max(before.enough()/2, fewCalls)
	switch {
	case s.betterThan(before):
		// The baseline had a queue in it. It may still have, so probe again.
		c.base.revise(s, shortMemory)
		excess, _ := c.base.excess(before)
		c.probe = newProbe(now, probeLead*c.base.typical())
		c.enter(now, probing, max(c.limit*math.Exp(excess), minLimit))
	case s.betterThan(floored), judged && !queued && st.probed.timed > 0 && rise < stuck/2 && stuck > minQueue+st.doubt(floored, before):
		// Even the floor fills the origin.
		st.capacity, st.least, st.floored = probeShare*st.capacity, probeShare*st.least, sample{}
	case judged && !queued && (!st.flood || !c.base.cold()):
		// The calls have become costlier, so it takes more of them in flight to do
		// as many. A cold route's baseline was made of this flood's calls already.
		floored.merge(s)
		c.base.revise(floored, noMemory)
		st.floored = sample{}
		c.enter(now, limited, st.first(c.base.sample))
	case !queued && (c.base.young() || rise < 0 || rise > speedup):
		// Even a probe's calls sometimes wait. If every slight rise counted, the
		// baseline would creep up, and this instance would crowd out the others.
		c.base.revise(s, shortMemory)
	}
}
