package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// maxWorkers bounds the workers of all lanes, counting those stuck on a frozen server.
const maxWorkers = 32

type laneConfig struct {
	workers int
	batch   int // the most ops in one pipeline
	queue   int // the most ops that wait
	// paced spreads the workers' pipelines over a round trip. If they all left
	// together, the next op would wait for their return, and so for two round trips.
	paced bool
}

// A lane is a queue of commands and a few workers. Commands that are queued
// together share a pipeline, so a burst costs few round trips and few of the
// app's connections.
type lane struct {
	laneConfig
	conn *conn
	ops  chan *op
	turn chan clock.Time // has when the last pipeline left, unless a worker is gathering the next
}

func newLane(c *conn, cfg laneConfig) *lane {
	l := &lane{cfg, c, make(chan *op, cfg.queue), make(chan clock.Time, 1)}
	l.turn <- 0
	return l
}

// An op is some commands. Its caller may read them only once it is done without an error.
type op struct {
	queue     func(redis.Pipeliner)
	then      func() error // if set, the worker calls it with the replies in
	abandoned atomic.Bool
	end       int // of its commands in the pipeline
	err       error
	done      chan struct{}
}

func newOp(queue func(redis.Pipeliner)) *op { return &op{queue: queue, done: make(chan struct{})} }

// do runs the commands that queue adds. A command that times out may still
// land later, and go-redis may send one twice, so all must be safe for that.
// After nil, a command may yet have an error that isn't [fatal].
func (l *lane) do(timeout time.Duration, queue func(redis.Pipeliner)) error {
	_, err := l.timed(timeout, queue)
	return err
}

// timed is do, and also returns how long Redis kept it waiting.
func (l *lane) timed(timeout time.Duration, queue func(redis.Pipeliner)) (time.Duration, error) {
	o := newOp(queue)
	if !l.submit(o) {
		return 0, ErrAway
	}
	defer o.abandoned.Store(true)
	return l.await(o, timeout)
}

func (l *lane) submit(o *op) bool {
	select {
	case l.ops <- o:
		return true
	default:
		return false
	}
}

func (l *lane) await(o *op, timeout time.Duration) (time.Duration, error) {
	switch d := l.conn.wait(l.conn.ctx, o.done, timeout); {
	case d.ended && (o.err == nil || !d.paused):
		return d.charged, o.err
	case d.paused:
		return d.charged, errPaused
	default:
		return d.charged, ErrAway
	}
}

func (l *lane) start() {
	for range l.workers {
		l.addWorker()
	}
}

func (l *lane) addWorker() bool {
	c := l.conn
	if c.workers.Add(1) > maxWorkers || c.ctx.Err() != nil {
		c.workers.Add(-1)
		return false
	}
	c.running.Go(func() {
		defer c.workers.Add(-1)
		l.work()
	})
	return true
}

// work runs pipelines until one takes so long that another worker takes its place.
func (l *lane) work() {
	batch := make([]*op, 0, l.batch)
	for {
		ctx, cancel := context.WithCancel(l.conn.ctx)
		replaced := make(chan bool, 1)
		overdue := time.AfterFunc(clock.Forever, func() { cancel(); replaced <- l.addWorker() })
		for inTime := true; inTime; inTime = overdue.Stop() {
			if batch = l.gather(batch[:0]); len(batch) == 0 {
				overdue.Stop()
				cancel()
				return
			}
			overdue.Reset(backgroundTimeout)
			l.exec(ctx, batch)
			clear(batch)
		}
		if <-replaced {
			return
		}
	}
}

// gather waits for an op, and adds those queued behind it. It returns none after Close.
func (l *lane) gather(batch []*op) []*op {
	c, last := l.conn, <-l.turn
	defer func() { l.turn <- c.Clock.Now() }()
	select {
	case o := <-l.ops:
		if early := last.Add(l.spacing()).Sub(c.Clock.Now()); early > 0 {
			clock.Sleep(c.ctx, early)
		}
		return more(append(batch, o), l.ops, func(batch []*op) bool { return len(batch) < l.batch })
	case <-c.ctx.Done():
		return nil
	}
}

// spacing returns the least time between two pipelines.
func (l *lane) spacing() time.Duration {
	if !l.paced || !l.conn.distance.far() {
		return 0
	}
	return min(l.conn.distance.roundTrip(), allowance) / time.Duration(l.workers)
}

// more moves what is ready in queue to batch, while there is room.
func more[T any](batch []T, queue <-chan T, room func([]T) bool) []T {
	for room(batch) {
		select {
		case next := <-queue:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

func (l *lane) exec(ctx context.Context, batch []*op) {
	pipe := l.conn.Client.Pipeline()
	for _, o := range batch {
		if !o.abandoned.Load() {
			o.queue(pipe)
		}
		o.end = pipe.Len()
	}
	cmds, err := pipe.Exec(ctx)
	if firstFatal(cmds) != nil || !fatal(err) {
		err = nil // each op has its own, since on Cluster one node may be the only one away
	}
	start := 0
	for _, o := range batch {
		switch {
		case start == o.end:
			o.err = ErrAway
		case err != nil:
			o.err = err // a hook's error is not always set on the commands
		default:
			o.err = firstFatal(cmds[start:o.end])
		}
		if o.err == nil && o.then != nil {
			o.err = o.then()
		}
		start = o.end
		close(o.done)
	}
}
