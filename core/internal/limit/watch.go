package limit

import (
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// crowd is enough calls in flight to be suspected of a queue on indirect
	// evidence. A young baseline with nothing to support it takes twice as many.
	crowd = 24

	// warmUp is how long after its first round a route is not yet judged. Its
	// answers lag at first, even when all is well.
	warmUp = 150 * time.Millisecond
)

// A cause is why a route is suspected of overloading the origin.
type cause uint8

const (
	noCause cause = iota
	// slowCalls means that the route's calls are much worse than its baseline.
	slowCalls
	// relapse means that they became so when its limit was lifted.
	relapse
	// slowOthers means that other routes' calls are, and this one is crowded.
	slowOthers
	// failedAudit means that the route is cold, and the origin falls behind or times out.
	failedAudit
)

// watch looks for signs of overload on a route that has no limit, and learns its
// baseline while there are none.
func (c *controller) watch(now clock.Time) {
	blame := &c.limiter.blame
	shared := blame.othersSlow(now, c)
	// A young baseline may simply be wrong, so it takes other evidence too.
	credible := !c.base.young() || shared || c.lift.telling(now) ||
		c.slots.used() >= 2*crowd || c.state == open && c.traffic.behind()
	calm := c.state == open && !shared && !blame.liesElsewhere(now, c, now)
	if why := c.findCause(now, shared, credible); why != noCause {
		c.suspect(now, why)
	} else if calm {
		c.base.learnRate(now, &c.traffic)
	}
	if c.state == onTrial {
		return
	}

	s, ok := c.rounds.next(now, c.base.sample)
	if !ok || credible && s.worseThan(c.base.sample) {
		return
	}
	c.slowSince = never
	c.slots.forgetOvertaken(now)
	if calm || c.base.calls() == 0 || s.betterThan(c.base.sample) {
		c.base.learn(now, s)
	}
}

// findCause returns the best reason to suspect the route. It also tells the
// other routes if this one is slow.
func (c *controller) findCause(now clock.Time, shared, credible bool) cause {
	inFlight, behind := c.slots.used(), c.traffic.behind()
	warm := now.Sub(c.base.born) >= warmUp
	slow := warm && c.rounds.worseThan(now, c.base.sample)
	if slow && !c.base.cold() {
		c.limiter.blame.sawSlow(now, c)
	}
	vague := c.base.timed > 0 && c.base.timed < smallSample && c.typical < promptMean
	timingOut := behind && inFlight >= crowd && c.traffic.timingOut(now) && c.base.failed == 0
	adrift := c.state == open && c.base.cold() && (c.audit.check(now, c.limiter.wall, &c.rounds) || timingOut)
	switch {
	case slow && c.lift.telling(now):
		return relapse
	case adrift:
		return failedAudit
	case slow && credible:
		return slowCalls
	case !warm || inFlight < crowd:
	case shared && (behind || c.base.young()):
		// A young baseline may have been learned in the overload.
		return slowOthers
	case behind && vague && float64(inFlight) > 2*c.traffic.demand.perSecond*c.base.mean():
		// Such a baseline can't show a round to be slow, but Little's law can.
		return slowCalls
	}
	return noCause
}

// suspect notes a sign of overload, and starts a trial if this route should
// answer for it.
func (c *controller) suspect(now clock.Time, why cause) {
	blame := &c.limiter.blame
	c.slowSince = min(c.slowSince, now)
	c.base.doubt(now)
	if c.traffic.answers.perSecond < c.base.rate/2 {
		// Too few calls to be worth a limit can still show the origin to be unwell.
		blame.sawTrouble(now)
	}
	if !c.traffic.weighty(now, c.slots.used(), &c.base) {
		return
	}
	blame.accuse(now, c)
	if blame.liesElsewhere(now, c, c.slowSince) || c.lift.acquits(now, c.state, c.slots.used()+c.traffic.queued) {
		return
	}
	c.trial = newTrial(now, why, &c.base, &c.traffic, c.rounds.latest(), c.slots.used())
	c.enter(now, onTrial, minFirstLimit)
}
