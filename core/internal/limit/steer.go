package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// minLimit keeps some calls going, for they are the only source of evidence.
	minLimit = 1.0 / 8

	// floorShare is how far steering may cut the limit that a trial found. Below
	// that, a high latency is more likely to mean that the baseline is too low.
	// It may cut more under a flood or if other routes suffered, as the instances'
	// estimates then add up to too much.
	floorShare, lowFloorShare = 0.7, 0.4

	// A limited route aims for a latency above its baseline, since a short queue
	// keeps the origin busy. As a logarithm, the aim is minQueue, plus about
	// ownQueue divided by the limit. As in TCP Vegas, that makes small limits grow
	// at the expense of large ones, so that instances converge on equal shares.
	minQueue, ownQueue = 0.075, 0.035

	// noiseQueue raises the aim for each standard deviation of a route's log
	// latency. A noisy baseline may be too low, and would starve the route.
	noiseQueue = 0.15

	// noiseAllowance is how much of a queue's measurement error is ignored, as a
	// logarithm. The rest raises the aim. To hold back a route's usual traffic would
	// be an outage, but so would it be to let a flood through, so that gets less doubt.
	noiseAllowance, floodAllowance = 0.15, 1

	// gain is the share of its error that one round corrects. The next round is
	// already under way by then, so a larger share would oscillate.
	gain = 0.25

	// While the origin shows no queue, the limit grows the faster the longer that
	// lasts. As logarithms, it gains up to roundGrowth in a round and timeGrowth in
	// a second, so that a wrong limit is gone before anybody is refused.
	roundGrowth, timeGrowth = 0.1, 2

	// backoff is what is left of the limit after a round with failures.
	backoff = 0.8

	// caution is how long after a failure the limit grows at full speed again. An
	// origin that refuses calls instead of queueing them gives no warning, so its
	// capacity has to be approached slowly. With no flood, the failure may well
	// have been chance.
	caution, floodCaution = 2 * time.Second, 16 * time.Second
)

// steering moves the limit of a route, round by round.
type steering struct {
	capacity float64 // the route's share of the origin, in calls per second
	least    float64 // the calls per second that the limit always allows for
	flood    bool    // the demand is the trouble, so doubt counts against the route

	recent  sample // the last few rounds, which are less noisy than one
	floored sample // the rounds since the limit came down to its floor
	probed  sample // the last few probes

	steppedAt clock.Time // when the last round ended
	fullAt    clock.Time // when one last showed a queue
	failedAt  clock.Time // when one last had failures
}

func newSteering(now clock.Time, t *trial, failedAt clock.Time) steering {
	st := steering{
		capacity: max(t.capacity, minFirstLimit/t.base.mean()), flood: t.flood(now),
		steppedAt: now, fullAt: now, failedAt: longAgo,
	}
	share, need := floorShare, t.need(now)
	if st.flood || t.witnessed {
		share = lowFloorShare
	}
	if st.flood && now.Sub(failedAt) < troubleMemory {
		// An origin that refuses calls must be left with room for other routes'.
		// It never had a backlog, so its answers don't show that it can catch up.
		st.capacity, st.failedAt, need = backoff*st.capacity, failedAt, 0
	}
	st.least = max(share*st.capacity, need)
	return st
}

// first returns the limit to start from, and floor the least that it may become.
func (st *steering) first(base sample) float64 { return max(st.capacity*base.mean(), st.floor(base)) }
func (st *steering) floor(base sample) float64 { return max(st.least*base.mean(), minLimit) }

// full reports whether the origin has lately had a queue, or refused calls.
func (st *steering) full(now clock.Time) bool { return now.Sub(st.fullAt) < troubleMemory }

// next returns the limit that should follow a round, given when a call last
// failed on any route.
func (st *steering) next(now clock.Time, limit float64, s, base sample, lastFailure clock.Time) float64 {
	// A pool that refuses calls mostly refuses other routes', because a flooded
	// route takes again each connection that it frees.
	othersRefused := st.flood && st.failedAt > longAgo && lastFailure > st.steppedAt
	// A route that sometimes fails anyway is allowed one failure more.
	if s.extraFailures(base) > min(base.failed, 1) || othersRefused {
		st.failedAt, st.fullAt = now, now
		limit *= backoff
	} else {
		limit *= math.Exp(st.step(now, limit, s, base))
	}
	st.steppedAt = now
	if limit > st.floor(base) {
		st.floored = sample{}
		return limit
	}
	st.floored.merge(s)
	return st.floor(base)
}

// step returns the logarithm of the change that a round's latency calls for.
func (st *steering) step(now clock.Time, limit float64, s, base sample) float64 {
	// Old calls fade with time too. A limit that is far too low lets too few
	// through to replace them.
	elapsed := now.Sub(st.steppedAt).Seconds()
	faded := st.recent.calls() * math.Exp(-elapsed/max(roundTimeout.Seconds(), 4*base.mean()))
	st.recent.shrink(min(faded, 2*max(base.enough(), s.timed, fewCalls)))
	st.recent.merge(s)

	wary, delay := caution, time.Duration(0)
	if st.flood {
		wary, delay = floodCaution, periodOf(base.typical())
	}
	doubt := st.doubt(st.recent, base)
	aim := minQueue + ownQueue/(limit+2*minLimit) + noiseQueue*math.Sqrt(base.variance()) + doubt
	boldness := min(now.Sub(st.failedAt).Seconds()/wary.Seconds(), 1)
	if lately, _ := st.recent.excess(base); lately > (aim+doubt)/2 || boldness < 1 {
		st.fullAt = now
	}

	excess, _ := s.excess(base)
	step := gain * (aim - excess) * math.Sqrt(min(s.timed/base.enough(), 1))
	step += roundGrowth * rampUp(now.Sub(st.fullAt)) * min(s.timed/smallSample, 1)
	step += min(timeGrowth*rampUp(now.Sub(st.fullAt)-delay)*elapsed, 1)
	if step > 0 {
		// The cube keeps the limit nearly still for half of the caution.
		step *= boldness * boldness * boldness
	}
	return step
}

// doubt returns how much of s's excess over base is put down to noise.
func (st *steering) doubt(s, base sample) float64 {
	allowance := noiseAllowance
	if st.flood {
		allowance = floodAllowance
	}
	return max(2*math.Sqrt(base.variance()/max(s.timed, 1))+base.standardError()-allowance, 0)
}

// rampUp goes from 0 to 1 in two seconds.
func rampUp(d time.Duration) float64 { return min(max(d.Seconds()/2, 0), 1) }

// steer moves the limit of a limited route, and starts a probe when one is due.
// A limit that may well be too low needs none.
func (c *controller) steer(now clock.Time) {
	st := &c.steering
	if p, due := scheduledProbe(now, c.limiter.wall(now), c.typical); due && c.heldBack(now) && (st.flood || st.full(now)) {
		c.state, c.probe = probing, p
		return
	}
	if now.Sub(c.slots.generationAt) >= stragglerAge(c.typical) {
		c.slots.forgetOvertaken(now)
	}
	s, ok := c.rounds.next(now, c.base.sample)
	if !ok {
		return
	}
	if excess, _ := s.excess(c.base.sample); excess < -s.standardError()/2 && st.flood && c.base.young() {
		// Load can only make calls slower, so the baseline has a queue in it.
		c.base.merge(s.withoutFailures())
	}
	limit := st.next(now, c.limit, s, c.base.sample, c.limiter.blame.lastFailure())
	if limit < c.limit || c.heldBack(now) {
		c.limit = limit
	}
}
