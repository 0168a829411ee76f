package admit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/fleet"
)

// A Ramp opens the switch step by step. core.RampOptions describes its fields.
type Ramp struct {
	Steps    []float64
	HitRate  float64
	Hold     time.Duration
	Deadline time.Time // that the context has, to show; zero for none
}

// A run is a Ramp under way.
type run struct {
	Ramp
	of       *Switch
	settings uint64 // the fleet's count at the start
}

// A Step is the last measurement at one share.
type Step struct {
	Share, HitRate  float64
	Requests        uint64
	Calls, Troubled uint64
}

var errOverruled = errors.New("someone else set the share")

// Ramp goes through r's steps. After an error it has gone back to the last one
// that held, unless someone else has set the share.
func (s *Switch) Ramp(ctx context.Context, r Ramp) (steps []Step, err error) {
	last := s.Share()
	safe := min(last, r.Steps[0])
	run := &run{Ramp: r, of: s, settings: s.fleet.Settings()}
	s.latest.Store(run)
	defer func() {
		if s.latest.CompareAndSwap(run, nil) {
			s.fleet.ShowRamp(nil)
		}
	}()
	for i, share := range r.Steps {
		// If Redis is away the step waits for it, since the counts come from there.
		_ = s.swap(ctx, last, share)
		last = share
		var step Step
		step, err = run.hold(ctx, i)
		steps = append(steps, step)
		if err != nil {
			break
		}
		if step.Calls > 0 { // one that let nobody in has shown nothing
			safe = share
		}
	}
	if err != nil && !errors.Is(err, errOverruled) {
		err = errors.Join(err, s.swap(ctx, last, safe))
	}
	return steps, err
}

// swap sets the share unless it is no longer old, so that a ramp never undoes
// an emergency switch that it hasn't heard of yet.
func (s *Switch) swap(ctx context.Context, old, share float64) error {
	if err := s.fleet.SwapShare(context.WithoutCancel(ctx), old, share); err != nil {
		return fmt.Errorf("the share is set on this instance only, until Redis is back: %w", err)
	}
	return nil
}

// The origin is unwell if over a tenth of its calls meet trouble. Fewer than
// three prove nothing, and nor do fewer than 20 requests.
const (
	tolerableTrouble = 0.1
	enoughTroubles   = 3
	enoughRequests   = 20
)

// hold watches one step. On the first, trouble only means that it must go on waiting.
func (r *run) hold(ctx context.Context, i int) (Step, error) {
	share, first := r.Steps[i], i == 0
	step, before := Step{Share: share}, r.of.fleet.Status().Tally
	var objection error
	r.show(i, fmt.Sprintf("the origin to stay well for %v at this share", r.Hold))
	for {
		if !r.lasts(ctx, share) {
			return step, errOverruled
		}
		status := r.of.fleet.Status()
		now := status.Tally
		d, ok := now.Since(before)
		next, conclusive, verdict := r.judge(share, d)
		if conclusive {
			step, objection = next, verdict
		}
		if conclusive || !ok { // if not ok, Redis has lost the counts
			before = now
		}
		switch {
		case ctx.Err() != nil && objection != nil:
			return step, fmt.Errorf("%w while %w", context.Cause(ctx), objection)
		case ctx.Err() != nil && step.Requests+step.Calls == 0:
			return step, fmt.Errorf("%w with too few requests to judge by", context.Cause(ctx))
		case ctx.Err() != nil:
			return step, context.Cause(ctx)
		case conclusive && (objection == nil || !first):
			return step, objection
		case status.Configured && !status.Healthy:
			r.show(i, "Redis, which has the fleet's counts")
		case conclusive:
			r.show(i, "better figures: "+objection.Error())
		default:
			r.show(i, fmt.Sprintf("more requests to judge by: it has seen %d, and %d origin calls", d.Lookups, d.Calls))
		}
	}
}

// show tells the fleet what a step is waiting for.
func (r *run) show(i int, waiting string) {
	r.of.fleet.ShowRamp(&fleet.Ramp{
		Step: i + 1, Steps: len(r.Steps), Share: r.Steps[i], Target: r.Steps[len(r.Steps)-1], Deadline: r.Deadline, Waiting: waiting,
	})
}

// judge returns whether the counts at one share are enough to tell, and what they say against going on.
func (r Ramp) judge(share float64, d fleet.Tally) (step Step, conclusive bool, objection error) {
	// What the switch itself turns away says nothing of the cache or the origin.
	step = Step{Share: share, Requests: d.Lookups - min(d.SwitchedOff, d.Lookups), Calls: d.Calls, Troubled: d.Troubles}
	step.HitRate = float64(d.Hits) / float64(max(step.Requests, 1))
	switch unwell := float64(d.Troubles) > tolerableTrouble*float64(d.Calls); {
	case unwell:
		return step, d.Troubles >= enoughTroubles, fmt.Errorf("%d of %d origin calls failed, queued or found no room at a share of %g%%", d.Troubles, d.Calls, 100*share)
	case step.HitRate < r.HitRate:
		return step, step.Requests >= enoughRequests, fmt.Errorf("the hit rate was %.1f%% at a share of %g%%", 100*step.HitRate, 100*share)
	}
	return step, d.Lookups+d.Calls >= enoughRequests, nil
}

// lasts waits for one Hold, or until ctx ends. It reports false as soon as someone else has set the share.
func (r *run) lasts(ctx context.Context, share float64) bool {
	for end := time.Now().Add(r.Hold); ; {
		waiting := clock.Sleep(ctx, min(time.Until(end), 100*time.Millisecond)) && time.Now().Before(end)
		same := math.Abs(r.of.Share()-share) < 1e-5 // Redis rounds it
		if ours := same && r.of.latest.Load() == r && r.of.fleet.Settings() == r.settings; !ours || !waiting {
			return ours
		}
	}
}
