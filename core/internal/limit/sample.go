package limit

import (
	"math"
	"time"
)

const (
	// slowdown is the rise in latency that counts as overload, as a logarithm:
	// 1.6 times. A pool that serves its waiters at random, as database/sql does,
	// has a P99 of about four times its calm latency there.
	slowdown = 0.47

	// speedup is the fall in latency that shows a baseline to be too high, as a
	// logarithm. Smaller errors are left to averaging.
	speedup = 0.15

	// confidence is how many standard errors a difference must be beyond its
	// threshold. Routes are checked many times a second, so it has to be large.
	confidence = 3

	// precision is the standard error at which a sample is worth acting on.
	precision = 0.25

	// minSample and maxSample bound the calls that a sample needs to reach that
	// precision: one call may be a fluke, and very mixed latencies never would.
	minSample, maxSample = 2, 32

	// smallSample is the number of calls that gives a first, rough estimate, and
	// fewCalls the number that gives a hint.
	smallSample, fewCalls = 8, 4

	// failureRise is the rise in the share of failed calls that counts as
	// overload, provided that more than strayFailures calls make it up.
	failureRise, strayFailures = 0.05, 2

	// assumedLatency sets the pace of a route until one of its calls succeeds.
	assumedLatency = 50 * time.Millisecond

	// assumedVariance is that of a route whose calls mostly take between half
	// and twice their typical latency.
	assumedVariance = 0.2

	// minLatency is the least that a call is taken to last. Differences below it
	// come from the scheduler, not from a database.
	minLatency = time.Millisecond
)

// A sample summarizes some calls. It keeps the logarithms of their latencies,
// which are close to normally distributed, so that a few very slow calls don't
// decide the result. The counts are fractional because a sample can be scaled.
type sample struct {
	timed, failed float64 // a call is one or the other: an error may be quick, but is never a good sign
	logs, squares float64 // the sums of the timed calls' log latencies, and of their squares
	seconds       float64 // the sum of their latencies
}

// sampleOf returns the sample of one call that succeeded.
func sampleOf(latency time.Duration) sample {
	seconds := max(latency, minLatency).Seconds()
	x := math.Log(seconds)
	return sample{timed: 1, logs: x, squares: x * x, seconds: seconds}
}

func (s *sample) merge(o sample) {
	s.timed += o.timed
	s.failed += o.failed
	s.logs += o.logs
	s.squares += o.squares
	s.seconds += o.seconds
}

// shrink makes s weigh no more than n calls, and leaves its averages as they are.
func (s *sample) shrink(n float64) {
	if k := n / s.calls(); k < 1 {
		*s = sample{s.timed * k, s.failed * k, s.logs * k, s.squares * k, s.seconds * k}
	}
}

func (s sample) withoutFailures() sample {
	s.failed = 0
	return s
}

func (s sample) calls() float64 { return s.timed + s.failed }

// typical returns the geometric mean of the latencies.
func (s sample) typical() time.Duration {
	if s.timed == 0 {
		return assumedLatency
	}
	return time.Duration(math.Exp(s.logs/s.timed) * float64(time.Second))
}

// mean returns the arithmetic mean of the latencies, in seconds. By Little's
// law, it turns a rate of calls into a number of calls in flight.
func (s sample) mean() float64 {
	if s.timed == 0 {
		return assumedLatency.Seconds()
	}
	return s.seconds / s.timed
}

// variance estimates the variance of the log latencies. A few calls say little
// about it, so it starts from a moderate guess, which fades as they add up.
func (s sample) variance() float64 {
	if s.timed <= 1 {
		return assumedVariance
	}
	deviations := max(0, s.squares-s.logs*s.logs/s.timed)
	guess := minSample * min(smallSample/s.timed, 1)
	return (deviations + guess*assumedVariance) / (s.timed - 1 + guess)
}

// standardError returns how far the mean log latency is likely to be from the truth.
func (s sample) standardError() float64 { return math.Sqrt(s.variance() / max(s.timed, 1)) }

// enough returns how many calls as noisy as these make a useful sample.
func (s sample) enough() float64 {
	return min(max(s.variance()/(precision*precision), minSample), maxSample)
}

// excess returns the logarithm of the ratio of s's latency to base's, and how
// much of it chance could explain. The noise is taken from base alone, because
// a growing queue spreads the latencies in s and would hide itself.
func (s sample) excess(base sample) (excess, margin float64) {
	if s.timed == 0 || base.timed == 0 {
		return 0, 0
	}
	excess = s.logs/s.timed - base.logs/base.timed
	return excess, confidence*math.Sqrt(base.variance()/s.timed) + base.standardError()
}

// extraFailures returns how many more calls failed in s than base's failure
// rate and chance can explain. It is negative when they explain all.
func (s sample) extraFailures(base sample) float64 {
	if base.failed == 0 {
		return s.failed
	}
	p := base.failed / base.calls()
	return s.failed - p*s.calls() - confidence*math.Sqrt(p*(1-p)*s.calls())
}

// worseThan reports whether s is slower than base, or fails more, beyond doubt.
func (s sample) worseThan(base sample) bool {
	excess, margin := s.excess(base)
	return excess > slowdown+margin ||
		s.extraFailures(base) > max(strayFailures, failureRise*s.calls())
}

// betterThan reports whether s is faster than base, or fails less, beyond doubt.
func (s sample) betterThan(base sample) bool {
	excess, _ := s.excess(base)
	variance := max(s.variance(), base.variance())
	return -excess > speedup+confidence*math.Sqrt(variance/s.timed) || base.failed > base.timed && s.failed == 0 && s.timed >= minSample
}

// near reports whether s is more likely to be as good as base than overloaded.
func (s sample) near(base sample) bool {
	excess, _ := s.excess(base)
	return excess < slowdown && s.extraFailures(base) <= failureRise*s.calls()
}

// improvesOn reports whether s is faster than before, or fails less, by the
// given number of standard errors. Neither is taken to be less noisy than base.
func (s sample) improvesOn(before, base sample, errors float64) bool {
	if s.calls() < minSample || before.calls() < minSample {
		return false
	}
	excess, _ := before.excess(s)
	variance := max(s.variance(), base.variance())
	if excess > max(slowdown, errors*math.Sqrt(variance/s.timed+max(variance, before.variance())/before.timed)) {
		return true
	}
	p := (s.failed + before.failed) / (s.calls() + before.calls())
	fall := before.failed/before.calls() - s.failed/s.calls()
	return fall > failureRise+errors*math.Sqrt(p*(1-p)*(1/s.calls()+1/before.calls()))
}
