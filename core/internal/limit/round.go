package limit

import (
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// maxRound bounds the memory of a round, and the cost of reading it.
	maxRound = 512

	// samplesPerLatency is how many calls a large round takes in each typical
	// latency. A busy route's other calls would add cost but little precision.
	samplesPerLatency = 64

	// roundTimeout is how long a round waits for enough calls, so that a route
	// with little traffic is still judged.
	roundTimeout = 500 * time.Millisecond

	// straggler is how many times the typical latency of its round a call may
	// run before the round stops waiting for it, and minStraggler is the least
	// that this comes to. A long poll would otherwise hold up the verdict on the
	// fast reads around it.
	straggler, minStraggler = 8, time.Second
)

func stragglerAge(typical time.Duration) time.Duration { return max(straggler*typical, minStraggler) }

// A round is a set of calls that started at about the same time. Calls are
// judged in rounds because the first to end are the fast ones: a sample of the
// latest to end looks healthy long after the origin has stopped keeping up.
type round struct {
	calls []*Ticket
}

// add offers the round a call that has just started.
func (r *round) add(t *Ticket, typical time.Duration) {
	n := len(r.calls)
	if n < maxSample || n < maxRound && t.started.Sub(r.calls[n-1].started) >= typical/samplesPerLatency {
		r.calls = append(r.calls, t)
	}
}

func (r *round) empty() bool { return len(r.calls) == 0 }

func (r *round) reset() {
	clear(r.calls)
	r.calls = r.calls[:0]
}

// full reports whether the round has taken enough calls to compare with base.
func (r *round) full(now clock.Time, base sample) bool {
	if r.empty() {
		return false
	}
	age := now.Sub(r.calls[0].started)
	if base.calls() == 0 {
		// The first round ends early, since its calls may be the only ones to
		// find the origin's queue empty.
		ended, _ := r.ended()
		return len(r.calls) >= maxSample || ended.calls() > 0 && len(r.calls) >= minSample
	}
	return age >= base.typical() && (float64(len(r.calls)) >= base.enough() || age >= roundTimeout)
}

// trim drops the older half of a round that has long been full, so that calm
// calls don't dilute the first signs of an overload. With no baseline there is no
// telling what is long, and a slow route would drop every call before it ended.
func (r *round) trim(now clock.Time, base sample) {
	if base.calls() == 0 {
		return
	}
	if half := len(r.calls) / 2; float64(half) >= base.enough() && now.Sub(r.calls[0].started) > 4*base.typical() {
		r.calls = slices.Delete(r.calls, 0, half)
	}
}

// ended returns the sample of the calls that have ended, and how many still run.
func (r *round) ended() (s sample, running int) {
	for _, t := range r.calls {
		if t.stage == calling {
			running++
		} else {
			s.merge(t.result)
		}
	}
	return s, running
}

// longestRunning returns the age of the oldest call that has yet to end.
func (r *round) longestRunning(now clock.Time) time.Duration {
	for _, t := range r.calls {
		if t.stage == calling {
			return now.Sub(t.started)
		}
	}
	return 0
}

// read returns what is known of the round, and whether it is complete enough to
// be judged. A call that is still running counts with its age, or with the
// baseline if that is more. Either is less than what it can be expected to take,
// so an incomplete round that already looks slow really is.
func (r *round) read(now clock.Time, base sample) (s sample, complete bool) {
	s, running := r.ended()
	complete = running == 0 || s.calls() > float64(running)
	cutoff, least := stragglerAge(s.typical()), base.typical()
	for _, t := range r.calls {
		if t.stage == calling {
			age := now.Sub(t.started)
			s.merge(sampleOf(max(age, least)))
			complete = complete && age >= cutoff
		}
	}
	return s, complete
}

// tally adds to s what is known of the round. It is empty unless most calls have
// ended, as one that still runs can't be shown to be fast.
func (r *round) tally(now clock.Time, s, base sample) sample {
	ended, running := r.ended()
	if s.calls()+ended.calls() <= float64(running) {
		return sample{}
	}
	pending, _ := r.read(now, base)
	s.merge(pending)
	return s
}

// rounds keeps a route under continuous watch: one round takes new calls while
// the one before it waits for its calls to end.
type rounds struct {
	filling, ending round
}

func (rs *rounds) reset() {
	rs.filling.reset()
	rs.ending.reset()
}

// both returns the calls that next has yet to return.
func (rs *rounds) both() *round { return &round{slices.Concat(rs.ending.calls, rs.filling.calls)} }

// latest returns a copy of the round that is filling, with a few calls of the one
// before if it has only just begun.
func (rs *rounds) latest() round {
	older := rs.ending.calls
	missing := min(max(fewCalls-len(rs.filling.calls), 0), len(older))
	return round{slices.Concat(older[len(older)-missing:], rs.filling.calls)}
}

// next returns the sample of a round that has become complete, if there is one.
func (rs *rounds) next(now clock.Time, base sample) (s sample, ok bool) {
	if rs.ending.empty() && rs.filling.full(now, base) {
		rs.filling, rs.ending = rs.ending, rs.filling
	}
	rs.filling.trim(now, base)
	s, complete := rs.ending.read(now, base)
	if !complete {
		return sample{}, false
	}
	rs.ending.reset()
	return s, s.calls() > 0
}

// worseThan reports whether either round is already worse than base. The older
// half of the filling round is read alone, as its younger calls can't be late yet.
func (rs *rounds) worseThan(now clock.Time, base sample) bool {
	older := round{rs.filling.calls[:(len(rs.filling.calls)+1)/2]}
	ending, _ := rs.ending.read(now, base)
	filling, _ := older.read(now, base)
	return ending.worseThan(base) || filling.worseThan(base)
}
