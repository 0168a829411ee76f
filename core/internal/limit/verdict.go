package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// settling is how long the latency must hold still for a trial to end on it.
	// It gives the other instances time to drain their calls too.
	settling = 500 * time.Millisecond

	// patience is how long a trial holds requests with nothing to show for it. A
	// flood gets longer, as other instances may be slow to notice it.
	patience, floodPatience = 2 * time.Second, 4 * time.Second

	// reviewBy is how long after its trial began a limit must be proven or lifted,
	// for the held requests to get through within the default wait.
	reviewBy = 4600 * time.Millisecond

	// A few calls show how they fare in probation, or in probationLatencies
	// typical latencies if that is longer.
	probation, probationLatencies = time.Second, 4

	// promptMean is a mean latency that a single long poll among a few calls exceeds.
	promptMean = 500 * time.Millisecond

	// certainty is how many standard errors prove that a cut helped. It is more
	// than the usual confidence because the calls before the cut were picked for
	// being slow, so that later ones tend to be faster whatever the cause.
	certainty = 2 * confidence

	// auditCertainty is the same after a failed audit, which doesn't pick calls for
	// being slow. But a trial still ends on whichever calls happen to be fast.
	auditCertainty = 5

	// catchUp is the margin over its demand that a route needs to work off the
	// requests that it has held.
	catchUp = 1.5

	// firstRelease is the share of the held requests that go at once when a route
	// is cleared. Three doublings then let the rest go in under a second.
	firstRelease = 1.0 / 8
)

// A verdict says whether the route overloads the origin, as far as a trial can tell.
type verdict uint8

const (
	// undecided needs more time.
	undecided verdict = iota
	// likely means that the first calls after the cut fared well. The route gets
	// a provisional limit.
	likely
	// proven means that the cut helped by more than chance can explain.
	proven
	// unproven means that all is well now, but the trouble may have been chance.
	// The limit is lifted, to see whether it comes back.
	unproven
	// disproven means that the cut didn't help, so load was not the cause.
	disproven
)

// verdict judges a trial that holds requests back. The tally is t.after, and the
// calls that have started since.
func (t *trial) verdict(now clock.Time, tally sample) verdict {
	flood, age := t.flood(now), now.Sub(t.began)
	overdue := age >= floodPatience || age >= patience && !flood && !t.base.cold()
	settled := t.after.calls() >= minSample && now.Sub(t.steadySince) >= max(settling, 2*t.after.typical())
	// A flood's backlog can outlast all patience. Its oldest calls may time out.
	backlog := now.Sub(t.busyAt) < min(t.probation(), patience) || t.besieged(now) || t.timedOut && (flood || t.base.cold())
	over := overdue && (settled || !backlog)
	switch {
	case t.recovered(), (settled || over) && t.eased(now, t.after),
		over && (t.besieged(now) || t.tamed(now, tally)):
		return likely
	case over, settled && !flood && !t.shared:
		return disproven
	}
	return undecided
}

// review judges a provisional limit, by the calls that were made since the cut.
func (t *trial) review(now clock.Time, after sample) verdict {
	age := now.Sub(t.limitedAt)
	urgent := now.Sub(t.began) >= reviewBy && age >= max(settling, probationLatencies*t.base.typical())
	if t.flood(now) {
		// A flood that has slowed other routes can wait for its evidence.
		urgent = urgent && !t.witnessed
		// Under a flood, failures only mean that the limit is still too high.
		after = after.withoutFailures()
	}
	well := after.timed > 0 && after.near(t.base.sample) || t.halved(now, after) || t.eased(now, after) || t.tamed(now, after)
	enough := after.timed >= smallSample
	switch {
	case age < t.probation() && !urgent:
		return undecided
	case t.besieged(now), well && enough && t.corroborated(now, after):
		return proven
	case !enough && age < 2*probation && !urgent:
		return undecided
	case !well:
		return disproven
	case t.tamed(now, after):
		return proven
	}
	return unproven
}

func (t *trial) probation() time.Duration { return max(probation, probationLatencies*t.base.typical()) }

// recovered reports whether calls fare about as well as in a calm origin.
func (t *trial) recovered() bool {
	safe := t.cause == relapse || math.Log(t.after.typical().Seconds()/t.base.safeMean()) < slowdown
	return t.after.timed >= minSample && t.after.near(t.base.sample) && safe
}

// helped reports whether calls fare better than they did before the cut, by the
// given number of standard errors.
func (t *trial) helped(now clock.Time, after sample, errors float64) bool {
	before, _ := t.before.read(now, t.base.sample)
	return after.improvesOn(before, t.base.sample, errors)
}

// eased reports whether the cut has probably helped.
func (t *trial) eased(now clock.Time, after sample) bool { return t.helped(now, after, confidence) }

// halved reports whether the latency has come more than halfway back to the baseline.
func (t *trial) halved(now clock.Time, after sample) bool {
	before, _ := t.before.read(now, t.base.sample)
	fall, _ := before.excess(after)
	left, _ := after.excess(t.base.sample)
	return after.timed >= smallSample && fall > max(left, slowdown)
}

// tamed reports whether a flood's calls are prompt now. A route that was quiet
// before it may have too rough a baseline to say more, but these are no long polls.
func (t *trial) tamed(now clock.Time, after sample) bool {
	return t.surge(now) && t.flood(now) && after.timed > minSample && after.mean() < promptMean.Seconds()
}

// corroborated reports whether there is a second sign of overload, beyond a
// recovery that may have been chance.
func (t *trial) corroborated(now clock.Time, after sample) bool {
	switch {
	case t.cause == relapse && t.eased(now, after), t.tamed(now, after), t.helped(now, after, certainty):
		return true
	case t.base.cold():
		return t.cause == failedAudit && t.helped(now, after, auditCertainty)
	}
	before, _ := t.before.read(now, t.base.sample)
	excess, margin := before.excess(t.base.sample)
	unheardOf := !t.base.young() && excess > slowdown+margin*certainty/confidence
	return unheardOf || t.witnessed || t.flood(now)
}

// besieged reports whether the route is flooded while other routes are slow, or
// while the origin refuses calls. If the cut doesn't help then, other
// instances have yet to make theirs.
func (t *trial) besieged(now clock.Time) bool {
	refusing := t.surge(now) && t.failures > failureRise*t.answers
	return (t.shared || refusing) && t.flood(now)
}

// follow acts on a verdict.
func (c *controller) follow(now clock.Time, v verdict) {
	t, base := &c.trial, &c.base
	switch v {
	case undecided:
		return
	case likely:
		// A cold route's baseline that rests on many calls must be shown to be wrong.
		doubtful := base.inflated() && (base.young() || !base.cold() || t.after.betterThan(base.sample))
		if doubtful && t.after.timed > 0 {
			base.revise(t.calm(), noMemory)
		} else if t.after.betterThan(base.sample) || base.young() && t.after.timed >= smallSample && !t.witnessed {
			base.revise(t.after, shortMemory)
		}
		if t.after.timed <= fewCalls {
			// So few may have been lucky, and must not count again in the review.
			t.after = sample{}
		}
		t.limitedAt, t.provisional = now, true
		c.steering = newSteering(now, t, c.traffic.failedAt)
		c.enter(now, limited, c.steering.first(base.sample))
		return
	case unproven:
		base.revise(t.after, shortMemory)
		c.reopen(now, v, true, catchUp*t.demand(now)*base.mean())
	case disproven:
		if s := t.result(now); s.calls() == 0 || base.young() || !s.near(base.sample) {
			base.revise(s, noMemory)
		}
		if base.rate > 0 {
			// The demand that the origin has just met is no surge from now on.
			base.rate = max(base.rate, min(t.demand(now), t.capacity))
		}
		before, running := t.before.ended()
		measured := running == 0 && before.timed >= fewCalls
		release := float64(c.slots.used()) + firstRelease*float64(c.traffic.queued)
		c.reopen(now, v, measured, max(catchUp*base.rate*base.mean(), release))
	}
	t.end()
}

// reopen starts to lift the limit, from at least the given one.
func (c *controller) reopen(now clock.Time, v verdict, measured bool, limit float64) {
	c.base.doubt(now)
	c.lift = lift{at: now, verdict: v, measured: measured, owed: c.slots.used() + c.traffic.queued}
	c.enter(now, reopening, max(limit, float64(c.slots.used()), minCrowd/2))
}
