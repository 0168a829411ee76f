package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// SetShare sets, for the whole fleet, the share of clients whose misses may
// reach the origin, from 0 to 1. The others get a cached copy or the degraded
// answer. At 0, the emergency switch, refreshes stop too; Warm still works.
// Writes and uncacheable reads are never affected.
//
// It holds on this instance at once. If Redis is away it returns an error, and
// the others follow when Redis returns.
func (c *Cache) SetShare(ctx context.Context, share float64) error {
	if !(0 <= share && share <= 1) {
		return fmt.Errorf("seawall: the share is %v; want 0 to 1", share)
	}
	if c.fleet == nil {
		c.applyShare(share)
	} else if err := c.fleet.Share(ctx, share); err != nil {
		return fmt.Errorf("seawall: the share is set on this instance only, until Redis is back: %w", err)
	}
	return nil
}

// swapShare sets the share unless it is no longer old, so that a ramp never
// undoes an emergency switch that it hasn't heard of yet.
func (c *Cache) swapShare(ctx context.Context, old, share float64) error {
	if c.fleet == nil {
		if c.origin.share.CompareAndSwap(math.Float64bits(old), math.Float64bits(share)) {
			c.logShare(old, share)
		}
	} else if err := c.fleet.SwapShare(context.WithoutCancel(ctx), old, share); err != nil {
		return fmt.Errorf("the share is set on this instance only, until Redis is back: %w", err)
	}
	return nil
}

func (c *Cache) applyShare(share float64) {
	c.logShare(math.Float64frombits(c.origin.share.Swap(math.Float64bits(share))), share)
}

func (c *Cache) logShare(old, share float64) {
	if old != share {
		c.log.Warn("seawall: the share of clients whose misses reach the origin has changed", "from", old, "to", share)
	}
}

// RampOptions configure Ramp.
type RampOptions struct {
	// Steps are the shares to go through, rising. Default: 0.01, 0.05, 0.25, 0.5, 1.
	Steps []float64

	// HitRate is what the fleet must hold over a step. Default: 0.9.
	HitRate float64

	// Hold is how long each step is watched, or longer until it has seen 20
	// cacheable requests. Default: 10 s.
	Hold time.Duration

	// Deadline is how long the whole ramp may take. Default: 10 min. Negative: no limit.
	Deadline time.Duration
}

// A RampReport says how a ramp went.
type RampReport struct {
	Share  float64 // in force at the end
	Reason string  // why it stopped short; empty if it didn't
	Steps  []RampStep
}

// A RampStep is the last measurement at one share.
type RampStep struct {
	Share, HitRate float64
	Requests       uint64
}

// Ramp opens the origin to more and more clients, with SetShare. It stays at
// the first step until the hit rate is reached, and then steps up while it
// holds. If it doesn't, or the deadline passes or ctx ends, Ramp goes back to
// the last step that held, or else no further open than it began or the first
// step, and returns an error. It stops at once if someone else sets the share.
func (c *Cache) Ramp(ctx context.Context, o RampOptions) (RampReport, error) {
	if err := o.complete(); err != nil {
		return RampReport{Share: c.origin.currentShare()}, err
	}
	ctx, stop := context.WithTimeoutCause(ctx, o.Deadline, errors.New("the deadline passed"))
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.tasks.ctx, func() { cancel(errClosed) })()

	var report RampReport
	var err error
	last := c.origin.currentShare()
	safe := min(last, o.Steps[0])
	for i, share := range o.Steps {
		// If Redis is away the step waits for it, since the counts come from there.
		_ = c.swapShare(ctx, last, share)
		last = share
		var step RampStep
		step, err = c.holdStep(ctx, o, share, i == 0)
		if report.Steps = append(report.Steps, step); err != nil {
			break
		}
		safe = share
	}
	if err != nil {
		if !errors.Is(err, errOverruled) {
			err = errors.Join(err, c.swapShare(ctx, last, safe))
		}
		report.Reason = err.Error()
		err = fmt.Errorf("seawall: the ramp stopped: %w", err)
	}
	report.Share = c.origin.currentShare()
	return report, err
}

var errOverruled = errors.New("someone else set the share")

func (o *RampOptions) complete() error {
	if len(o.Steps) == 0 {
		o.Steps = []float64{0.01, 0.05, 0.25, 0.5, 1}
	}
	o.HitRate, o.Hold = cmp.Or(o.HitRate, 0.9), cmp.Or(o.Hold, 10*time.Second)
	o.Deadline = limit(o.Deadline, 10*time.Minute, math.MaxInt64)
	switch {
	case !slices.IsSorted(o.Steps) || !(o.Steps[0] > 0) || o.Steps[len(o.Steps)-1] > 1:
		return fmt.Errorf("seawall: RampOptions.Steps is %v; want rising shares above 0 and up to 1", o.Steps)
	case !(o.HitRate <= 1):
		return fmt.Errorf("seawall: RampOptions.HitRate is %v; want a share of at most 1", o.HitRate)
	case o.Hold < 0:
		return errors.New("seawall: RampOptions.Hold is negative")
	}
	return nil
}

// holdStep watches one step. On the first, a low hit rate only means that the cache is still filling.
func (c *Cache) holdStep(ctx context.Context, o RampOptions, share float64, first bool) (RampStep, error) {
	const enough = 20
	step := RampStep{Share: share}
	hits, lookups := c.tally()
	for {
		if !c.shareLasts(ctx, share, o.Hold) {
			return step, errOverruled
		}
		h, l := c.tally()
		if h < hits || l < lookups { // Redis has lost the counts
			hits, lookups = h, l
		}
		measured := l-lookups >= enough
		if measured {
			step.Requests, step.HitRate = l-lookups, float64(h-hits)/float64(l-lookups)
			hits, lookups = h, l
		}
		switch {
		case ctx.Err() != nil && step.Requests == 0:
			return step, fmt.Errorf("%w with too few requests to judge by", context.Cause(ctx))
		case ctx.Err() != nil:
			return step, fmt.Errorf("%w with a hit rate of %.1f%%", context.Cause(ctx), 100*step.HitRate)
		case measured && step.HitRate >= o.HitRate:
			return step, nil
		case measured && !first:
			return step, fmt.Errorf("the hit rate fell to %.1f%% at a share of %g%%", 100*step.HitRate, 100*share)
		}
	}
}

// shareLasts waits for d, or until ctx ends. It reports false as soon as the share is another.
func (c *Cache) shareLasts(ctx context.Context, share float64, d time.Duration) bool {
	for end := time.Now().Add(d); ; {
		waiting := sleep(ctx, min(time.Until(end), 100*time.Millisecond)) && time.Now().Before(end)
		if same := math.Abs(c.origin.currentShare()-share) < 1e-5; !same || !waiting { // Redis rounds it
			return same
		}
	}
}

// tally returns the fleet's running totals of hits and cacheable requests.
func (c *Cache) tally() (hits, lookups uint64) {
	if c.fleet == nil {
		return c.registry.tally()
	}
	status := c.fleet.Status()
	return status.Hits, status.Lookups
}
