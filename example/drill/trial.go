package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/example/drill/internal/backend"
	"github.com/seawall/seawall/example/drill/internal/load"
	"github.com/seawall/seawall/example/drill/internal/origin"
)

// maxInFlight bounds a row's goroutines. No workload has this many within its visitors' patience.
const maxInFlight = 200_000

// A trial is one row of one drill, as it runs: open, warm, play, close.
type trial struct {
	drill *drill
	row   *row
	fleet *fleet

	warming time.Time
	turn    atomic.Uint64 // a round-robin balancer
	scans   atomic.Int64
	tally   tally
	result  *Result // nil until it has been played
}

func (t *trial) String() string { return t.drill.name + ": " + t.row.name }

func (t *trial) open(ctx context.Context, s settings) error {
	d := t.row.defence
	redis, err := backend.Open(ctx, backend.Config{
		Server: s.redis, Breakable: len(t.drill.faults) > 0, Punctual: d != nil && d.rate > 0,
	})
	if err != nil {
		return err
	}
	t.fleet = &fleet{
		workload: t.drill.workload, defence: d, redis: redis, log: s.log.With("row", t.String()),
		shop: &shop{origin: origin.New(), products: t.drill.keys},
	}
	return t.fleet.start(ctx)
}

func (t *trial) warm(ctx context.Context) error {
	t.warming = time.Now()
	return t.fleet.warm(ctx)
}

func (t *trial) play(ctx context.Context, seed uint64) error {
	w, start, earlierErrors := t.drill.workload, time.Now(), t.fleet.redisErrors()
	t.fleet.shop.origin.Open(start, w.length)

	var (
		beside  errgroup.Group
		samples []Sample
	)
	beside.Go(func() error { return t.breakThings(ctx, start) })
	if t.row.sampled {
		beside.Go(func() error { samples = sample(ctx, start, w.length); return nil })
	}
	pace := load.Play(ctx, start, load.Schedule(seed, w.length, w.streams()), maxInFlight, func(a load.Arrival) {
		t.send(ctx, a, start.Add(a.At))
	})
	if err := beside.Wait(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	r := t.figures(start)
	r.Samples, r.RedisErrors = samples, t.fleet.redisErrors()-earlierErrors
	r.KeptUp, r.LagP99 = pace.KeptUp(), seconds(pace.Lag.Quantile(0.99))
	r.Warnings = t.doubts(r, pace)
	for _, judge := range t.row.targets {
		r.Verdicts = append(r.Verdicts, judge(r))
	}
	t.result = r
	return nil
}

// close lets go of the fleet too, so that later rows don't pay for its heap.
func (t *trial) close() error {
	f := t.fleet
	if t.fleet = nil; f == nil {
		return nil
	}
	return f.close()
}

func (t *trial) send(ctx context.Context, a load.Arrival, planned time.Time) {
	in := t.fleet.instances[t.turn.Add(1)%uint64(len(t.fleet.instances))]
	k, sent := kind(a.Stream), time.Now()
	switch path := pathOf(k, a.ID); k {
	case scan:
		t.scans.Add(1)
		get(ctx, in.router, path)
	case write:
		_ = in.cache.Invalidate(ctx, path) // while Redis is away it fails, and is delivered later
	default:
		r := get(ctx, in.router, path)
		t.tally.add(r, a.ID, planned, sent, time.Now())
	}
}

// breakThings plays the workload's faults, which don't overlap.
func (t *trial) breakThings(ctx context.Context, start time.Time) error {
	redis, db := t.fleet.redis, t.fleet.shop.origin
	for _, f := range t.drill.faults {
		if !sleepUntil(ctx, start.Add(f.from)) {
			break
		}
		switch f.what {
		case redisKilled:
			redis.Proxy.Kill()
			if err := redis.Wipe(ctx); err != nil { // a killed Redis comes back empty
				return err
			}
		case redisFrozen:
			redis.Proxy.Freeze()
		case originDown:
			db.SetDown(true)
		}
		sleepUntil(ctx, start.Add(f.to))
		redis.Proxy.Restore()
		db.SetDown(false)
	}
	return nil
}

func (t *trial) figures(start time.Time) *Result {
	const step = 250 * time.Millisecond
	shop, seen := t.fleet.shop, &t.tally
	calls, atOnce := shop.origin.Load()
	r := &Result{
		Name: t.row.name, Settings: t.row.defence.String(), Warmup: seconds(start.Sub(t.warming)),
		Peak: calls.Peak(), Limit: t.row.limit, Calls: calls.Total(), AtOnce: atOnce,
		CallsPerExpiry: shop.callsPerExpiry(start, t.drill.ttl),
		Scans:          int(t.scans.Load()), ScanCalls: int(shop.scanCalls.Load()),
		Requests: seen.requests, Answered: seen.answered,
		AnsweredShare: float64(seen.answered) / float64(max(seen.requests, 1)),
		P50:           seconds(seen.latency.Quantile(0.5)),
		P99:           seconds(seen.latency.Quantile(0.99)),
		Slowest:       seconds(seen.latency.Quantile(1)),
		Oldest:        seconds(seen.oldest),
		Step:          seconds(step),
	}
	if r.Limit > 0 {
		r.OverLimit = float64(r.Peak) / r.Limit
	}
	for at := time.Duration(0); at <= t.drill.length; at += step {
		r.Load = append(r.Load, calls.Rate(at))
	}
	return r
}

// doubts says where the machine, and not the cache, may have made the figures.
func (t *trial) doubts(r *Result, pace *load.Pace) (doubts []string) {
	if !r.KeptUp {
		doubts = append(doubts, fmt.Sprintf("the generator could not keep up: 1%% of requests started %v late or more; %d were dropped", r.LagP99, pace.Dropped))
	}
	if r.RedisErrors > 0 && len(t.drill.faults) == 0 {
		doubts = append(doubts, fmt.Sprintf("Redis could not keep up: %d calls failed or took too long", r.RedisErrors))
	}
	if n := t.fleet.unwarmed; n > 0 {
		doubts = append(doubts, fmt.Sprintf("Redis did not take %d pages from Warm, so visits cached them", n))
	}
	if r.Warmup > seconds(t.drill.ttl)*(1-jitter) {
		doubts = append(doubts, fmt.Sprintf("the warm-up took %v, so keys may have expired before the run", r.Warmup))
	}
	return doubts
}

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return true
	case <-ctx.Done():
		return false
	}
}
