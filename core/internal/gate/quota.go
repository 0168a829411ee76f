package gate

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/store/memory"
)

// Shared is the fleet's side of a quota.
type Shared interface {
	// Count adds n to a fleet-wide counter, or fails at once if there is none.
	Count(name string, n int64, rate limiter.Rate) (limiter.Context, error)
	// Instances returns how many instances divide a quota that they can't share.
	Instances() int
}

// A Window is a number of calls in a span of time.
type Window struct {
	Limit  int64
	Period time.Duration
}

// maxLocalNames bounds a Quota's memory. The limiter's store has no cap, so
// the counters start again when there would be more.
const maxLocalNames = 1 << 15

// A Quota counts calls by name: in the fleet while it can, else in this process.
type Quota struct {
	mu    sync.Mutex
	local limiter.Store
	names int
}

// NewQuota returns a Quota.
func NewQuota() *Quota { return &Quota{names: maxLocalNames} }

// A Grant is what Take allows.
type Grant struct {
	Calls int64
	Reset time.Time // about when the next window starts
	Local bool      // the fleet could not be asked
}

// Take asks for n calls.
func (q *Quota) Take(shared Shared, name string, n int64, fleet, local Window) Grant {
	// With no limit of its own, the limiter's Remaining tells the count.
	const unlimited = math.MaxInt64
	limit := fleet.Limit
	state, err := shared.Count(name, n, limiter.Rate{Limit: unlimited, Period: fleet.Period})
	if err != nil {
		limit, state = local.Limit, q.count(name, n, limiter.Rate{Limit: unlimited, Period: local.Period})
	}
	before := unlimited - state.Remaining - n
	return Grant{min(max(limit-before, 0), n), time.Unix(state.Reset+1, 0), err != nil}
}

func (q *Quota) count(name string, n int64, rate limiter.Rate) limiter.Context {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.names >= maxLocalNames {
		// With no interval there is no cleaner, whose goroutine could not be stopped.
		q.local, q.names = memory.NewStoreWithOptions(limiter.StoreOptions{}), 0
	}
	state, _ := q.local.Increment(context.Background(), name, n, rate) // the memory store never fails
	if rate.Limit-state.Remaining == n {
		q.names++
	}
	return state
}
