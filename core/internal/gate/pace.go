package gate

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ulule/limiter/v3"
	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/clock"
)

// pace spreads a rate over windows of about 50 ms. A fixed window can pass
// twice its limit at a boundary, so a short one keeps every second near the rate.
type pace struct {
	quota   *Quota
	rate    int
	waiting atomic.Int64
	refused atomic.Pointer[time.Time] // when the window was last found full

	glanced atomic.Pointer[sighting]
	spare   chan time.Time // when calls were refunded

	// One caller at a time asks, for itself and those behind it.
	turn      *semaphore.Weighted
	credit    int64
	granted   time.Time
	local     bool // the last grant came from this instance's own counter
	resume    time.Time
	announced time.Time // when the fleet was last told that clients wait here
}

const maxSpare = 64

func newPace(rate int) *pace {
	p := &pace{quota: NewQuota(), rate: rate, turn: semaphore.NewWeighted(1), spare: make(chan time.Time, maxSpare)}
	p.refused.Store(&time.Time{})
	p.glanced.Store(&sighting{})
	return p
}

// window returns the limit and length of a window, for one of n equal shares of the rate.
func (p *pace) window(n int) (limit int64, period time.Duration) {
	limit = int64(max((p.rate/(10*n)+1)/2, 1))
	return limit, time.Duration(limit) * time.Duration(n) * time.Second / time.Duration(p.rate)
}

// pause returns how long a full window is left alone. The next one starts only
// when somebody asks, so a longer pause would lower the rate.
func (p *pace) pause() time.Duration {
	_, period := p.window(1)
	return period / 25
}

// takes returns the least time in which that many calls can start, after a window's worth.
func (p *pace) takes(calls int64) time.Duration {
	limit, _ := p.window(1)
	return time.Duration(max(calls-limit, 0)) * time.Second / time.Duration(p.rate)
}

// wait takes a call from the rate, first come first served.
func (p *pace) wait(ctx context.Context, shared Shared) bool {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	began := time.Now()
	if p.turn.Acquire(ctx, 1) != nil {
		return false
	}
	defer p.turn.Release(1)
	for !p.take(shared) {
		if time.Since(began) > usualWait && time.Since(p.announced) > glance {
			p.announced = time.Now()
			_, _ = shared.Count("waiting", 1, waitingWindow) // alone, it has nobody to tell
		}
		if !clock.Sleep(ctx, p.pause()) {
			return false
		}
	}
	return true
}

// Instances tell each other, through a counter, that clients need the whole rate.
// A wait of a few windows doesn't show that: it is usual even when most of the rate goes unused.
const glance, usualWait = 25 * time.Millisecond, 200 * time.Millisecond

var waitingWindow = limiter.Rate{Limit: 1, Period: 400 * time.Millisecond}

type sighting struct {
	at      time.Time
	waiting bool
}

// wanted reports whether clients of some instance have lately queued for the rate.
func (p *pace) wanted(shared Shared) bool {
	s := p.glanced.Load()
	if time.Since(s.at) > 4*glance && p.glanced.CompareAndSwap(s, &sighting{time.Now(), s.waiting}) {
		state, err := shared.Count("waiting", 0, waitingWindow)
		s = &sighting{time.Now(), err == nil && state.Remaining == 0}
		p.glanced.Store(s)
	}
	return s.waiting
}

// try takes a call from the rate if it has room.
func (p *pace) try(ctx context.Context, shared Shared) bool {
	if p.takeSpare() {
		return true
	}
	if time.Since(*p.refused.Load()) < 4*p.pause() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	if p.turn.Acquire(ctx, 1) != nil {
		return false
	}
	defer p.turn.Release(1)
	return p.take(shared)
}

// refund gives back a call that was not made, for use within one window's time.
func (p *pace) refund() {
	select {
	case p.spare <- time.Now():
	default:
	}
}

func (p *pace) takeSpare() bool {
	for _, period := p.window(1); ; {
		select {
		case at := <-p.spare:
			if time.Since(at) <= period {
				return true
			}
		default:
			return false
		}
	}
}

func (p *pace) take(shared Shared) bool {
	limit, period := p.window(1)
	if p.credit == 0 || time.Since(p.granted) > period {
		local := Window{}
		local.Limit, local.Period = p.window(shared.Instances())
		g := p.quota.Take(shared, "rate", max(p.waiting.Load(), 1), Window{limit, period}, local)
		if g.Local != p.local && time.Since(p.granted) < period {
			p.resume = time.Now().Add(period) // the other counter's window is spent already
		}
		if p.credit, p.local, p.granted = g.Calls, g.Local, time.Now(); p.granted.Before(p.resume) {
			p.credit = 0
		}
	}
	if p.credit == 0 {
		now := p.granted
		p.refused.Store(&now)
		return false
	}
	p.credit--
	return true
}
