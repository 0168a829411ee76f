package limit

import (
	"math"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// minFirstLimit is the least limit that a route starts with, since a few
	// calls give a poor estimate of what the origin can do.
	minFirstLimit = 0.5

	// floodFactor is the rise over a route's calm rate that makes a surge.
	floodFactor = 3

	// A flood outruns the origin's answers by these factors. Long polls outrun
	// them too, so it takes more until the calls have drained.
	outrunDrained, outrunUndrained = 1.4, 2.5

	// minWork is the least that an origin is seen to complete while it works off
	// a backlog, in calls per typical latency.
	minWork = 0.25
)

// A trial is the experiment that tells an overload from a route that has become
// slow for some other reason, such as long polls. It compares the calls made just
// before a cut with those made after the calls in flight have drained.
type trial struct {
	cause       cause
	base        *baseline
	lagging     bool // the origin was not keeping up, and no limit was the reason
	established bool // the route had been in use for a while

	began, firstAnswer          clock.Time
	demandRate, answerRate      float64 // per second, just before it began
	arrivals, answers, failures float64 // since it began
	timedOut                    bool    // a call has failed after a long time, since or just before

	shared, witnessed bool       // other routes are slow too, or have been since it began
	tail              int        // the last, slow calls, which say nothing of the capacity; -1 once only they are left
	drained           bool       // the calls in flight have come down to the limit
	capacity          float64    // the answers per second until then
	busyAt            clock.Time // when the origin was last seen to work off a flood's backlog

	before      round
	after       sample     // the rounds since the latency last fell
	steadySince clock.Time // when the first of them ended

	provisional bool // the route has a limit that has yet to be proven
	limitedAt   clock.Time
	limited     round // the first calls under that limit, known pages included
}

func newTrial(now clock.Time, why cause, base *baseline, tr *traffic, before round, inFlight int) trial {
	return trial{
		cause: why, base: base, began: now, busyAt: longAgo, before: before, tail: inFlight / 4,
		lagging: tr.lagging() && tr.queued == 0, established: !base.cold() || now.Sub(tr.since) >= trustPeriod,
		demandRate: tr.demand.perSecond, answerRate: tr.answers.perSecond, timedOut: tr.timingOut(now),
	}
}

// end lets go of the tickets.
func (t *trial) end() { t.provisional, t.before, t.limited = false, round{}, round{} }

// answered counts an answer. If all routes stall, the first few answers are of
// calls that were nearly done, and the count starts again when the stall ends.
func (t *trial) answered(now clock.Time) {
	if t.answers == 0 || t.witnessed && t.answers <= fewCalls && now.Sub(t.firstAnswer) >= settling {
		t.answers, t.firstAnswer = 0, now
	}
	t.answers++
}

// drain follows the origin as it works off the calls in flight, given its latest
// answers per second. The rate at which it does so is this route's share of its
// capacity. It is timed from the first answer, so that a stall is left out.
func (t *trial) drain(now clock.Time, lately float64, inFlight int) {
	if t.tail >= 0 {
		t.capacity = max(t.answers-1, 0) / max(now.Sub(t.firstAnswer).Seconds(), t.base.mean())
	}
	if t.base.cold() {
		// Mixed calls trail off as the long ones are left, and a new route has only
		// just shown that it can do more.
		t.capacity = max(t.capacity, t.base.rate)
	}
	if inFlight < t.tail {
		t.tail = -1
	}

	// A saturated origin answers steadily, and more than it used to, but less than
	// it is asked. Calls that are merely slow trail off, or keep up with the demand.
	// A cold route can't tell, unless lifting its limit has made things worse.
	steady := lately > t.capacity/2 && t.capacity > t.base.rate+minWork/t.base.typical().Seconds()
	short := t.demand(now) > outrunDrained*max(t.capacity, lately)
	if now.Sub(t.began) >= patience && steady && short && t.flood(now) && (t.cause == relapse || !t.base.cold()) {
		t.busyAt = now
	}
}

// add takes a round of calls that were made after the cut. With no baseline to
// say when the backlog has gone, any large fall in latency starts the count anew.
func (t *trial) add(now clock.Time, s sample) {
	if t.after.calls() == 0 || s.betterThan(t.after) || t.base.inflated() && !t.after.near(s) {
		t.after, t.steadySince = sample{}, now
	}
	t.after.merge(s)
}

// demand returns the reads per second since the trial began.
func (t *trial) demand(now clock.Time) float64 { return t.arrivals / now.Sub(t.began).Seconds() }

// need returns the calls per second that would work off the held requests, if the
// origin has just shown that it can do about as many. It was then only behind,
// and the limit never has to fall short of the demand. Otherwise it returns 0.
func (t *trial) need(now clock.Time) float64 {
	shown := t.capacity
	if t.cause == relapse {
		// The origin was at full stretch just before the trial, too.
		shown = max(shown, t.answerRate)
	}
	if t.witnessed || t.demand(now) >= catchUp*shown {
		return 0
	}
	return catchUp * t.demand(now)
}

// surge reports whether far more reads arrive than the route is used to. A new
// route is not used to anything yet, and a cold one to what it has been getting.
func (t *trial) surge(now clock.Time) bool {
	usual := t.base.rate
	if t.base.cold() {
		usual = max(usual, t.answerRate)
	}
	return t.established && t.exceeds(now, floodFactor*usual)
}

// exceeds reports whether the demand is above a rate, by more than chance.
func (t *trial) exceeds(now clock.Time, perSecond float64) bool {
	most := perSecond * now.Sub(t.began).Seconds()
	return t.arrivals > most+chance(most)
}

// outran reports whether the origin was answering much less than it is asked. A
// trial that began early in a flood sees that only in the arrivals since.
func (t *trial) outran(now clock.Time) bool {
	factor := outrunUndrained
	if t.drained || t.shared {
		factor = outrunDrained
	}
	return t.lagging && t.demandRate > factor*t.answerRate || t.exceeds(now, floodFactor*t.answerRate)
}

// flood reports whether the route's demand is the likely trouble. That takes two
// of three signs: it has surged (or grown at all, on a cold route), it outran the
// origin, and this is a relapse. A surge while other routes are slow is one too.
func (t *trial) flood(now clock.Time) bool {
	surge := t.surge(now) || t.base.cold() && t.exceeds(now, outrunDrained*t.base.rate)
	outran := t.outran(now)
	return t.surge(now) && t.shared || surge && outran || t.cause == relapse && (surge || outran)
}

// calm returns the best guess at the baseline of a route that is to be limited,
// if the one that it has may have a queue in it.
func (t *trial) calm() sample {
	if !t.base.cold() && (t.shared || t.after.near(t.base.trusted)) {
		return t.base.trusted
	}
	return t.after.withoutFailures()
}

// result returns how calls fare according to a trial that found no overload. It
// is empty if too few of them have ended to tell, and light enough to stay young.
func (t *trial) result(now clock.Time) sample {
	s := t.after
	if before, complete := t.before.read(now, t.base.sample); complete && (s.calls() == 0 || !s.near(t.base.sample)) {
		s.merge(before)
	}
	if s.calls() < fewCalls {
		return sample{}
	}
	s.shrink(maxSample / 2)
	return s
}

// checkTrial moves a trial on, while it holds requests back or tries a limit.
func (c *controller) checkTrial(now clock.Time) {
	t := &c.trial
	t.shared = c.limiter.blame.othersSlow(now, c)
	t.witnessed = t.witnessed || t.shared
	if t.provisional {
		after := t.limited.tally(now, t.after, c.base.sample)
		if v := t.review(now, after); v != undecided {
			t.after = after
			c.follow(now, v)
		}
		return
	}
	if !t.drained {
		t.drain(now, c.traffic.answers.perSecond, c.slots.used())
		c.limit = max(t.capacity*c.base.safeMean(), minFirstLimit)
		t.drained = float64(c.slots.used()) <= math.Ceil(c.inForce())
	}
	if t.drained && now.Sub(c.slots.generationAt) >= settling {
		// One long call must not keep the trial from timing others.
		c.slots.forgetOvertaken(now)
	}
	if s, ok := c.rounds.next(now, c.base.sample); ok {
		t.add(now, s)
	}
	c.follow(now, t.verdict(now, c.rounds.both().tally(now, t.after, c.base.sample)))
}
