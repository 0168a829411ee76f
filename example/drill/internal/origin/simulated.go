package origin

import (
	"context"
	"fmt"
	"time"
)

const (
	cores = 8
	slice = 40 * time.Millisecond // the longest that a query keeps a core while others wait

	// SimulatedCapacity is the Product queries that a Simulated database runs in a second.
	SimulatedCapacity = int(cores * time.Second / slice)
)

var costs = [...]time.Duration{Product: slice, Category: slice, Sale: 3 * time.Second, Account: slice / 4, Order: slice / 4}

// Simulated is a database whose queries take turns on a few cores. It sleeps in
// place of working, so many can run on one machine.
type Simulated struct{ busy chan struct{} }

// NewSimulated returns an idle database.
func NewSimulated() *Simulated { return &Simulated{make(chan struct{}, cores)} }

// Connect returns s, which needs no state for a connection.
func (s *Simulated) Connect(context.Context) (Conn, error) { return s, nil }

// Close does nothing.
func (s *Simulated) Close() {}

// Run takes as long as q costs, plus its waits for a core. Only a query of
// several turns stops early when its caller has gone.
func (s *Simulated) Run(ctx context.Context, q Query) error {
	for left := costs[q.Kind]; left > 0; left -= slice {
		s.busy <- struct{}{}
		time.Sleep(min(left, slice))
		<-s.busy
		if left > slice && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if q.Kind == Product && q.ID >= Products {
		return ErrNotFound
	}
	return nil
}

func (s *Simulated) String() string {
	return fmt.Sprintf("a simulated database (%d cores, %v for a page, %v for the hot page)", cores, costs[Product], costs[Sale])
}
