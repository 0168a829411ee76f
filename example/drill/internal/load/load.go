// Package load plays a seeded, open-loop schedule of requests. Open-loop means
// that a slow answer delays no later request, as with real visitors.
package load

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync"
	"time"
)

// A Stream is one kind of traffic, with Poisson arrivals.
type Stream struct {
	Rate int // requests a second
	Pick Picker
	From time.Duration // when it begins
}

// An Arrival is one planned request.
type Arrival struct {
	At     time.Duration // since the start
	Stream int           // an index into the schedule's streams
	ID     int
}

// Schedule returns the arrivals of all streams in order of time. The same
// arguments give the same arrivals.
func Schedule(seed uint64, length time.Duration, streams []Stream) iter.Seq[Arrival] {
	total := 0
	for _, s := range streams {
		total += s.Rate
	}
	return func(yield func(Arrival) bool) {
		r := rand.New(rand.NewPCG(seed, 0))
		var at time.Duration
		for n := 0; total > 0; n++ {
			at += time.Duration(r.ExpFloat64() / float64(total) * float64(time.Second))
			i := 0
			for lot := r.IntN(total); lot >= streams[i].Rate; i++ {
				lot -= streams[i].Rate
			}
			if at >= length {
				return
			}
			if at >= streams[i].From && !yield(Arrival{at, i, streams[i].Pick(r, n)}) {
				return
			}
		}
	}
}

// Late is how far behind its plan a request may start and still be on time.
const Late = 10 * time.Millisecond

// Pace says how well a schedule was followed.
type Pace struct {
	Lag     Histogram // from a request's planned start to its real one
	Dropped int       // never sent, because too many were in flight
}

// KeptUp reports whether every request was sent, and 99% of them on time.
func (p *Pace) KeptUp() bool { return p.Dropped == 0 && p.Lag.Quantile(0.99) <= Late }

// Play calls send for each arrival at its time after start, each on its own
// goroutine and at most maxInFlight at once. It returns when all have returned.
func Play(ctx context.Context, start time.Time, arrivals iter.Seq[Arrival], maxInFlight int, send func(Arrival)) *Pace {
	var (
		pace    Pace
		running sync.WaitGroup
		slots   = make(chan struct{}, maxInFlight)
	)
	for a := range arrivals {
		time.Sleep(a.At - time.Since(start))
		if ctx.Err() != nil {
			break
		}
		select {
		case slots <- struct{}{}:
			running.Go(func() {
				pace.Lag.Add(time.Since(start) - a.At)
				send(a)
				<-slots
			})
		default:
			pace.Dropped++
		}
	}
	running.Wait()
	return &pace
}
