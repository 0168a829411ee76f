package fleet

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A call is a script that rides with a round. A nil one does nothing.
type call struct {
	script string
	keys   []string
	args   []any
	then   func(reply []int64)
	cmd    *redis.Cmd
}

func (c *call) queue(ctx context.Context, p redis.Pipeliner) {
	if c != nil {
		c.cmd = p.Eval(ctx, c.script, c.keys, c.args...)
	}
}

func (c *call) finish() {
	if c == nil {
		return
	}
	if reply, err := c.cmd.Int64Slice(); err == nil {
		c.then(reply)
	}
}

// whole is a share of 1, as Redis stores it.
const whole = 1_000_000

// roll is what the instances tell each other with every heartbeat.
type roll struct {
	instances             atomic.Int64
	hits, lookups         atomic.Uint64 // the fleet's
	sentHits, sentLookups uint64        // ours; the follower's own

	mu             sync.Mutex
	share, version int64
	replaces       int64 // the share that the unsent change is meant for
	changes, sent  int   // how many changes were made here, and how many Redis has
}

// Instances returns how many instances there were when Redis last answered.
func (f *Fleet) Instances() int { return int(max(f.roll.instances.Load(), 1)) }

// Share changes the fleet's setting. It holds here at once; after an error, it
// reaches the others when Redis returns.
func (f *Fleet) Share(ctx context.Context, share float64) error { return f.share(ctx, anything, share) }

// SwapShare is Share, unless someone has changed the setting from old.
func (f *Fleet) SwapShare(ctx context.Context, old, share float64) error {
	return f.share(ctx, parts(old), share)
}

const anything = -1

func parts(share float64) int64 { return int64(math.Ceil(share*whole - 1e-6)) }

func (f *Fleet) share(ctx context.Context, old int64, share float64) error {
	r := &f.roll
	r.mu.Lock()
	if old == anything || old == r.share {
		if old == anything || r.changes == r.sent { // else Redis still has what the first change replaces
			r.replaces = old
		}
		r.share = parts(share)
		r.changes++
		f.SetShare(float64(r.share) / whole)
	}
	r.mu.Unlock()
	return f.catchUp(ctx, allowance)
}

func (f *Fleet) rollCall(due bool) *call {
	r := &f.roll
	r.mu.Lock()
	defer r.mu.Unlock()
	changes := r.changes
	if !due && changes == r.sent {
		return nil
	}
	hits, lookups := f.Tally()
	return &call{
		script: rollScript,
		keys:   f.fixedKeys("state", "members"),
		args: []any{f.id, longest.Milliseconds(), r.share, r.version, changes != r.sent,
			hits - r.sentHits, lookups - r.sentLookups, r.replaces},
		then: func(reply []int64) {
			r.instances.Store(reply[0])
			r.hits.Store(uint64(reply[3]))
			r.lookups.Store(uint64(reply[4]))
			r.sentHits, r.sentLookups = hits, lookups

			r.mu.Lock()
			defer r.mu.Unlock()
			if r.sent, r.version = changes, reply[2]; r.changes == changes {
				r.share = reply[1]
				f.SetShare(float64(r.share) / whole)
			}
		},
	}
}
