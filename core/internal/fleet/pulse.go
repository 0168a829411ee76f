package fleet

import (
	"cmp"
	"errors"
	"math"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/clock"
)

// pulseGap is the longest that a running process goes between two beats. A pause
// that hides in it, the age of the last round and the next one make under a second.
const pulseGap = 2 * heartbeat

// A Pulse tells that this process has been paused, as by SIGSTOP or in a frozen
// container, and has yet to hear of the invalidations that it slept through.
// It beats whether or not Redis answers, so an outage is not taken for a pause.
type Pulse struct {
	until atomic.Int64                  // a clock.Time: the next beat comes before it
	beat  atomic.Pointer[chan struct{}] // closed by the next beat
	redis link

	suspended atomic.Pointer[chan struct{}] // see Suspend
}

// A link is a conn. As a field, that would have every package that can reach a
// Pulse compile go-redis's generic types again, which takes two seconds.
type link interface {
	inUse() bool
	waitFor(done <-chan struct{}, a *Allowance)
}

func (c *conn) inUse() bool { return c.breaker.closed() }

func (c *conn) waitFor(done <-chan struct{}, a *Allowance) {
	a.spent += c.wait(c.ctx, done, max(a.left(), 0)).charged
}

// newPulse returns a Pulse that is never missed until it runs.
func newPulse(redis link) *Pulse {
	p := &Pulse{redis: redis}
	p.until.Store(math.MaxInt64)
	p.beat.Store(new(make(chan struct{})))
	return p
}

// Missed reports whether the process has been paused, and is still catching up.
func (p *Pulse) Missed(now clock.Time) bool { return int64(now) > p.until.Load() }

// Behind is Missed, unless Redis is away and so has nothing to tell.
func (p *Pulse) Behind(now clock.Time) bool { return p.Missed(now) && p.redis.inUse() }

// Await waits for the catching up, if there is any, for as long as the allowance lasts.
// If it is still behind then, it returns a time within the pause. Otherwise it returns zero.
func (p *Pulse) Await(a *Allowance, now clock.Time) (paused clock.Time) {
	beat, until := *p.beat.Load(), clock.Time(p.until.Load())
	if now <= until {
		return 0
	}
	p.redis.waitFor(beat, cmp.Or(a, &Allowance{}))
	if p.Behind(now) {
		return until
	}
	return 0
}

// keepPulse has p beat until the conn is closed.
func (l *log) keepPulse(p *Pulse) {
	c := l.conn
	defer p.vouch(math.MaxInt64)
	for running := true; running; running = clock.Sleep(c.ctx, heartbeat) {
		p.obeySuspend()
		now := c.Clock.Now()
		for p.Missed(now) { // again, if it is paused while it catches up
			began, err := now, l.catchUpAfterPause()
			now = c.Clock.Now()
			if !errors.Is(err, errPaused) && (err != nil || now.Sub(began) <= pulseGap) {
				break
			}
		}
		p.vouch(now.Add(pulseGap))
	}
}

func (p *Pulse) vouch(until clock.Time) {
	p.until.Store(int64(until))
	close(*p.beat.Swap(new(make(chan struct{}))))
}

// catchUpAfterPause also tries a Redis that was away before the pause, but not for long.
func (l *log) catchUpAfterPause() error {
	c, timeout := l.conn, backgroundTimeout
	if !c.breaker.closed() {
		timeout = allowance
	}
	r, _ := l.enqueue(nil)
	return l.await(c.ctx, r, timeout)
}

// Suspend stops the pulse and the reading of the log until resume is called.
// It is for tests, which can't stop a process in simulated time.
func (p *Pulse) Suspend() (resume func()) {
	resumed := make(chan struct{})
	p.suspended.Store(&resumed)
	return func() { close(resumed) }
}

func (p *Pulse) obeySuspend() {
	if resumed := p.suspended.Load(); resumed != nil {
		<-*resumed
	}
}
