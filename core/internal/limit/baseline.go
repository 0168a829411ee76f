package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// calmMemory is the time over which a route's calm rate is averaged.
	calmMemory = 2 * time.Second

	// trustPeriod is how long a baseline must hold before it is trusted. An
	// overload that was under way when it was learned has outgrown it by then.
	trustPeriod = 3 * time.Second
)

// A memory is the most calls that a baseline counts for against a new sample.
type memory float64

const (
	// longMemory is for the rounds of an open route, so that a load that creeps
	// up can't drag the baseline along.
	longMemory memory = math.MaxFloat64
	// shortMemory lets a few probes correct a baseline of any age.
	shortMemory memory = maxSample
	// noMemory is for a baseline that has been shown to be wrong.
	noMemory memory = 0
)

// A baseline is how a route's calls fare when the origin is calm. It is made
// only of calls that did not wait behind the route's own: those of an open
// route, of a trial, and of a probe.
type baseline struct {
	sample
	rate    float64 // the calls answered per second while the route showed no overload
	trusted sample  // what it was when it had last held for the trustPeriod

	born      clock.Time // when it was first learned
	calmSince clock.Time // the last sign of trouble

	pending sample // the latest round, which may be the start of an overload
}

// revise averages a sample in. Load can only make calls worse, so a sample that is
// slower counts for at most half as much as all that came before it. One that is
// clearly better counts for as much, or for more if it was made to be calm.
func (b *baseline) revise(s sample, m memory) {
	b.shrink(float64(m))
	switch excess, _ := s.excess(b.sample); {
	case s.betterThan(b.sample) && m == longMemory:
		b.shrink(max(s.calls(), fewCalls))
	case s.betterThan(b.sample):
		b.shrink(max(s.calls()/4, fewCalls))
	case excess > 0:
		s.shrink(max(b.calls()/2, smallSample))
	}
	b.merge(s)
}

// learn takes a round of an open route that showed no overload. Unless it is the
// first, the round counts only once the next has shown none either.
func (b *baseline) learn(now clock.Time, s sample) {
	if b.calls() == 0 {
		// Only a trial can show that failures are normal for a route.
		b.pending, s = s.withoutFailures(), sample{}
		b.born, b.calmSince = now, now
	}
	b.revise(b.pending, longMemory)
	b.pending = s
	if now.Sub(b.calmSince) >= trustPeriod && b.calls() >= fewCalls {
		b.trusted = b.sample
	}
}

// learnRate averages in the answers of a moment that showed no overload. It goes
// by the clock, since a slow route can take many seconds to complete a round.
func (b *baseline) learnRate(now clock.Time, t *traffic) {
	// A new route's answers rise from nothing, so it looks back only a short way.
	window := min(max(now.Sub(t.since)/4, minCheck), calmMemory)
	b.rate += (1 - math.Exp(-t.elapsed/window.Seconds())) * (t.answers.perSecond - b.rate)
}

// doubt drops the latest round, now that trouble has followed it.
func (b *baseline) doubt(now clock.Time) {
	b.pending, b.calmSince = sample{}, now
}

// cold reports whether the route has yet to see the origin calm.
func (b *baseline) cold() bool { return b.trusted.calls() == 0 }

// young reports whether the baseline rests on too few calls to be sure of.
func (b *baseline) young() bool { return b.calls() < maxSample }

// safeMean returns a mean latency, in seconds, that has no queue in it.
func (b *baseline) safeMean() float64 { return min(b.mean(), b.trusted.mean()) }

// inflated reports whether the baseline may have a queue in it.
func (b *baseline) inflated() bool {
	return b.timed == 0 || math.Log(b.mean()/b.safeMean()) > speedup
}
