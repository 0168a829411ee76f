package limit

import (
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// slots counts the calls that are held against a route's limit.
//
// A limit can be fractional, because eight instances that each keep one call in
// a pool of five would overfill it. A limit of 2.25 is two slots, and a third
// that rests after each call so as to be in use a quarter of the time.
type slots struct {
	generation      uint32
	generationAt    clock.Time // when it began
	recent, earlier int        // the calls of this generation and of the one before
	restingSince    clock.Time // when the fractional slot was last given back
}

func (s *slots) used() int { return s.recent + s.earlier }

// take counts a call, and returns its generation.
func (s *slots) take() uint32 {
	s.recent++
	return s.generation
}

// release gives a slot back. It doesn't rest after a page that overtook a flood,
// or a few of those would use up a small limit, and leave no call to be timed.
func (s *slots) release(now clock.Time, t *Ticket, limit float64) {
	if float64(s.used()) > limit && !t.overtook {
		s.restingSince = now
	}
	switch t.generation {
	case s.generation:
		s.recent--
	case s.generation - 1:
		s.earlier--
	}
}

// forgetOvertaken is called when a round has ended in good time. Calls that are
// older than that round and still run are not in a queue, or they would have
// been served too. They are long polls or are stuck, and give up their slots.
func (s *slots) forgetOvertaken(now clock.Time) {
	s.generationAt = now
	s.generation++
	s.recent, s.earlier = 0, s.recent
}

// freeAt returns when a slot is free, if no call ends before then. A call lasts
// latency seconds on average.
func (s *slots) freeAt(limit, latency float64) clock.Time {
	room := limit - float64(s.used())
	switch {
	case room >= 1:
		return 0
	case room <= 0:
		return never
	}
	rest := min(latency*(1/room-1), clock.Forever.Seconds())
	return s.restingSince.Add(time.Duration(rest * float64(time.Second)))
}

const never = clock.Time(math.MaxInt64)
