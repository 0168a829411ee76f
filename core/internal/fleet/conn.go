package fleet

import (
	"context"
	"crypto/rand"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A conn carries every command to Redis. A go-redis call may ignore its
// context, so callers never make one: they queue commands in a lane, and wait
// no longer than they like.
type conn struct {
	Config
	id       string // of this instance
	keys     keyspace
	breaker  *breaker
	refusals *refusals
	distance distance

	// What is small and urgent never queues behind what is large.
	requests   *lane // small commands, most of which a request waits for
	control    *lane // the log, and the breaker's probes
	largeReads *lane
	writes     *lane

	ctx     context.Context // ends with the fleet
	stop    context.CancelFunc
	running sync.WaitGroup
	workers atomic.Int32 // of all lanes
}

func newConn(cfg Config) *conn {
	c := &conn{Config: cfg, id: rand.Text()[:12], keys: newKeyspace(cfg.Namespace), breaker: newBreaker(), refusals: newRefusals(cfg)}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.requests = newLane(c, laneConfig{workers: 4, batch: 128, queue: 1 << 14, paced: true})
	c.control = newLane(c, laneConfig{workers: 2, batch: 1, queue: 16})
	c.largeReads = newLane(c, laneConfig{workers: 2, batch: 8, queue: 1 << 10})
	c.writes = newLane(c, laneConfig{workers: 1, batch: 1, queue: 16})
	return c
}

func (c *conn) lanes() []*lane { return []*lane{c.requests, c.control, c.largeReads, c.writes} }

// An Allowance is the time that one request may spend on Redis, over all its
// calls. The zero value is a full one.
type Allowance struct{ spent time.Duration }

func (a *Allowance) left() time.Duration { return allowance - a.spent }

// ask runs a request's commands, which use the given keys.
func (c *conn) ask(a *Allowance, keys []string, queue func(redis.Pipeliner)) error {
	return c.spend(a, keys, func(left time.Duration) (time.Duration, error) { return c.requests.timed(left, queue) })
}

// spend gives a call what is left of an allowance, and takes off what it waited.
// If the call fails, the breaker has its keys probed. Without keys, a failure says nothing of Redis.
func (c *conn) spend(a *Allowance, keys []string, call func(left time.Duration) (time.Duration, error)) error {
	left := a.left()
	if !c.breaker.closed() || left <= 0 {
		return ErrAway
	}
	waited, err := call(left)
	a.spent += waited
	if hadTime := left >= min(c.distance.roundTrip()*3/2, allowance); fatal(err) && hadTime && keys != nil {
		c.breaker.doubt(keys)
	}
	return err
}

// A delay is what came of waiting for Redis.
type delay struct {
	charged time.Duration // the part that Redis is to blame for
	ended   bool          // in time
	paused  bool          // this process stood still meanwhile
}

// wait waits for done to be closed, within the timeout.
//
// Time in which this process could not have taken the answer isn't charged, up
// to backgroundTimeout. A stampede or a CPU limit would otherwise look like a slow
// Redis, and take the fleet's lock away just when it is needed.
func (c *conn) wait(ctx context.Context, done <-chan struct{}, timeout time.Duration) (d delay) {
	const slice, late = 15 * time.Millisecond, 3 * time.Millisecond
	start := c.Clock.Now()
	timer := time.NewTimer(min(slice, timeout))
	defer timer.Stop()
	for from := start; ; {
		select {
		case <-done:
		case <-ctx.Done():
		case <-timer.C:
			runtime.Gosched() // a timer jumps the queue in which the worker may be waiting
		}
		now := c.Clock.Now()
		d = delay{d.charged + min(now.Sub(from), slice+late), isClosed(done), d.paused || now.Sub(from) > heartbeat}
		if d.ended || d.charged >= timeout || now.Sub(start) >= timeout+backgroundTimeout || ctx.Err() != nil {
			return d
		}
		from = now
		timer.Reset(min(slice, timeout-d.charged))
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// signal leaves a token in a channel of capacity one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
