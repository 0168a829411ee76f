package fleet

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// A breaker keeps requests away from a Redis that has stopped working.
//
// A request's failure doesn't open it, since the request may have been short
// of time, or behind a large reply. It casts doubt on the request's keys, and
// the breaker opens if a probe of those fails too, or if a round of the log
// does. The log's follower closes it after a round that began later, has
// delivered every invalidation, and got a prompt answer for the keys that failed.
type breaker struct {
	open    atomic.Bool
	errors  atomic.Uint64 // calls that failed or took too long
	trips   atomic.Uint64
	opened  chan struct{} // wakes the follower
	doubted chan struct{} // wakes watch

	mu       sync.Mutex
	doubts   []string // keys that are yet to be probed
	suspects []string // on Cluster, the node of one of these keys may be the only one away
}

func newBreaker() *breaker {
	b := &breaker{opened: make(chan struct{}, 1), doubted: make(chan struct{}, 1)}
	b.open.Store(true)
	return b
}

func (b *breaker) closed() bool { return !b.open.Load() }

// doubt notes that a command on the given keys has failed.
func (b *breaker) doubt(keys []string) {
	const maxDoubts = 64
	b.errors.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doubts = append(b.doubts, keys[:min(len(keys), maxDoubts-len(b.doubts))]...)
	signal(b.doubted)
}

func (b *breaker) takeDoubts() (keys []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	keys, b.doubts = b.doubts, nil
	return keys
}

// trip opens the breaker, until the suspects answer if any are given.
func (b *breaker) trip(suspects ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.errors.Add(1)
	b.trips.Add(1)
	if suspects != nil {
		b.suspects = suspects
	}
	if !b.open.Swap(true) {
		signal(b.opened)
	}
}

func (b *breaker) suspectKeys() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.suspects
}

// close closes the breaker, unless it has tripped since its count of trips was seen.
func (b *breaker) close(seen uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.trips.Load() != seen {
		return false
	}
	b.suspects = nil
	b.open.Store(false)
	return true
}

// watch settles the breaker's doubts, and calls tripped when one has opened it.
func (c *conn) watch(tripped func()) {
	const rest = 20 * time.Millisecond
	for {
		select {
		case <-c.breaker.doubted:
		case <-c.ctx.Done():
			return
		}
		if keys := c.breaker.takeDoubts(); keys != nil && c.breaker.closed() {
			if err := c.probe(keys); err != nil && !errors.Is(err, errPaused) {
				tripped()
				c.breaker.trip(keys...)
			}
		}
		clock.Sleep(c.ctx, rest)
	}
}

// probe asks for one byte of each key, which must be a string or absent.
// It leaves time for a new connection's handshake.
func (c *conn) probe(keys []string) error {
	return c.control.do(allowance+3*c.distance.roundTrip(), func(p redis.Pipeliner) {
		for _, key := range keys {
			p.GetRange(c.ctx, key, 0, 0)
		}
	})
}
