package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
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
	if err := c.fleet.SetShare(ctx, share); err != nil {
		return fmt.Errorf("seawall: the share is set on this instance only, until Redis is back: %w", err)
	}
	return nil
}

// RampOptions configure Ramp.
type RampOptions struct {
	// Steps are the shares to go through, rising. Default: 0.01, 0.05, 0.25, 0.5, 1.
	Steps []float64

	// HitRate is what the fleet must hold over a step, among the requests that
	// the switch doesn't shed. Default: any, while the origin is well.
	HitRate float64

	// Hold is how long each step is watched, or longer until it has seen 20
	// requests. Default: 10 s.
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
	Requests       uint64 // that the hit rate is taken over
	// Calls are those that the fleet asked of the origin. The Troubled failed,
	// met an overloaded origin, or found no room.
	Calls, Troubled uint64
}

// Ramp opens the origin to more and more clients, with SetShare. It stays at
// the first step until the origin is well, and then steps up while it stays so:
// at most a tenth of its calls fail, queue or find no room. If it doesn't, or the deadline passes or ctx ends, Ramp goes back to
// the last step that held, or else no further open than it began or the first
// step, and returns an error. It stops at once if someone else sets the share.
// Every instance shows its progress in FleetStats.Ramp.
func (c *Cache) Ramp(ctx context.Context, o RampOptions) (RampReport, error) {
	if err := o.complete(); err != nil {
		return RampReport{Share: c.origin.Switch.Share()}, err
	}
	ctx, stop := context.WithTimeoutCause(ctx, o.Deadline, errors.New("the deadline passed"))
	defer stop()
	ctx, unbind := c.tasks.Bind(ctx)
	defer unbind()

	ramp := admit.Ramp{Steps: o.Steps, HitRate: o.HitRate, Hold: o.Hold}
	if deadline, _ := ctx.Deadline(); time.Until(deadline) < noDeadline/2 {
		ramp.Deadline = deadline
	}
	steps, err := c.origin.Switch.Ramp(ctx, ramp)
	report := RampReport{Share: c.origin.Switch.Share()}
	for _, step := range steps {
		report.Steps = append(report.Steps, RampStep(step))
	}
	if err != nil {
		report.Reason, err = err.Error(), fmt.Errorf("seawall: the ramp stopped: %w", err)
	}
	return report, err
}

const noDeadline time.Duration = math.MaxInt64

func (o *RampOptions) complete() error {
	if len(o.Steps) == 0 {
		o.Steps = []float64{0.01, 0.05, 0.25, 0.5, 1}
	}
	o.Hold = cmp.Or(o.Hold, 10*time.Second)
	o.Deadline = orDefault(o.Deadline, 10*time.Minute, noDeadline)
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
