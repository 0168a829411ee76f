package fleet

import (
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// The breaker opens at the first failure. No request probes it: the log's
// follower closes it after a round that began later, has delivered every
// invalidation, and got a prompt answer for the keys that failed.
type breaker struct {
	open   atomic.Bool
	errors atomic.Uint64

	// Guarded by log.mu.
	round    uint64   // the first that may close it
	suspects []string // on Cluster, the node of one of these keys may be the only one away

	// The follower's own.
	reported bool // the last log line said that Redis is away
	quiet    clock.Time
}

// Usable reports whether requests are using Redis.
func (f *Fleet) Usable() bool { return !f.breaker.open.Load() }

func (f *Fleet) trip(suspects ...string) {
	f.breaker.errors.Add(1)
	f.log.mu.Lock()
	f.breaker.round = f.log.next.number
	if suspects != nil {
		f.breaker.suspects = suspects
	}
	wasOpen := f.breaker.open.Swap(true)
	f.log.mu.Unlock()
	if !wasOpen {
		f.kick()
	}
}

// mend tries to close the breaker after a good round.
func (f *Fleet) mend(r *round) error {
	f.log.mu.Lock()
	suspects := f.breaker.suspects
	f.log.mu.Unlock()
	if suspects != nil {
		if err := f.do(allowance, func(p redis.Pipeliner) {
			for _, key := range suspects {
				p.Exists(f.ctx, key)
			}
		}); err != nil {
			return err
		}
	}
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	if r.number >= f.breaker.round {
		f.breaker.suspects = nil
		f.breaker.open.Store(false)
	} else {
		f.kick()
	}
	return nil
}

// report logs a change in Redis's health, and an outage at most every 10 s.
func (f *Fleet) report(err error) {
	b, now := &f.breaker, f.Clock.Now()
	switch {
	case f.ctx.Err() != nil:
	case err != nil && !b.reported && now >= b.quiet:
		b.reported, b.quiet = true, now.Add(10*time.Second)
		f.Logger.Warn("seawall: Redis is away; serving from memory and the origin", "error", err)
	case err == nil && b.reported:
		b.reported = false
		f.Logger.Info("seawall: Redis is back")
	}
}

// An Allowance is the time that one request may spend on Redis, over all its
// calls. The zero value is a full one.
type Allowance struct{ spent time.Duration }

// ask is do for a request. Keys are those that the commands use.
func (f *Fleet) ask(a *Allowance, keys []string, queue func(redis.Pipeliner)) error {
	if !f.Usable() || a.spent >= allowance {
		return ErrAway
	}
	waited, err := f.timed(allowance-a.spent, queue)
	a.spent += waited
	if err != nil {
		f.trip(keys...)
	}
	return err
}
