package fleet

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// A distance is the round trip to Redis: the quickest of the follower's last
// calls, since any one may have met a large reply or a new connection.
type distance struct {
	least  atomic.Int64
	recent []time.Duration // only the follower uses it
}

func (d *distance) observe(took time.Duration) {
	const calls = 4
	d.recent = append(d.recent[max(len(d.recent)+1-calls, 0):], took)
	if len(d.recent) > 1 { // the first call had to connect
		d.least.Store(int64(slices.Min(d.recent)))
	}
}

func (d *distance) roundTrip() time.Duration { return time.Duration(d.least.Load()) }

// far reports whether a few round trips are much of a request's allowance.
func (d *distance) far() bool { return d.roundTrip() > allowance/10 }

// connect has every worker make a call at about the same time, which leaves
// that many connections in the client's pool. When Redis is far, a request that
// had to open one would spend its allowance on the handshake.
func (c *conn) connect() {
	probe := c.keys.fixed("scratch")[0]
	for _, l := range slices.Backward(c.lanes()) { // the paced one last
		for range l.workers {
			l.submit(newOp(func(p redis.Pipeliner) { p.GetRange(c.ctx, probe, 0, 0) }))
			clock.Sleep(c.ctx, l.spacing()*9/8)
		}
	}
}
