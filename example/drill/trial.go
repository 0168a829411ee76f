package main

import (
	"context"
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

	warming, start time.Time
	sent           atomic.Uint64
	scans          atomic.Int64

	pages, bystanders tally
	byKind            [kinds]tally

	result *Result // nil until it has been played
}

func (t *trial) String() string { return t.drill.name + ": " + string(t.row.setup) }

func (t *trial) open(ctx context.Context, e *environment) error {
	redis, err := backend.Open(ctx, backend.Config{
		Server: e.redis, Breakable: len(t.drill.faults) > 0, Punctual: t.row.tuning.rate > 0,
	})
	if err != nil {
		return err
	}
	t.fleet = &fleet{
		workload: t.drill.workload, row: t.row, redis: redis, log: e.log.With("row", t.String()),
		shop: &shop{origin: origin.New(e.database()), keys: t.drill.keys},
	}
	return t.fleet.start(ctx)
}

func (t *trial) warm(ctx context.Context) error {
	t.warming = time.Now()
	return t.fleet.warm(ctx)
}

func (t *trial) play(ctx context.Context, seed uint64) error {
	w, earlierErrors := t.drill.workload, t.fleet.redisErrors()
	t.start = time.Now()
	t.fleet.shop.open(t.start)

	var (
		beside  errgroup.Group
		samples []Sample
	)
	beside.Go(func() error { return t.breakThings(ctx) })
	if w.deploy {
		beside.Go(func() error {
			sleepUntil(ctx, t.start.Add(w.onset))
			return t.fleet.deployNewVersion(ctx)
		})
	}
	if t.drill.soak {
		beside.Go(func() error { samples = sample(ctx, t.start, w.length); return nil })
	}
	pace := load.Play(ctx, t.start, load.Schedule(seed, w.length, w.streams()), maxInFlight, func(a load.Arrival) { t.visit(ctx, a) })
	if err := beside.Wait(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	r := t.figures()
	r.Samples, r.Warnings = samples, t.doubts(pace, t.fleet.redisErrors()-earlierErrors)
	for _, judge := range t.row.targets {
		r.Verdicts = append(r.Verdicts, judge(r))
	}
	t.result = r
	return nil
}

// close lets go of the fleet too, so that later rows don't pay for its heap.
func (t *trial) close() error {
	f := t.fleet
	t.fleet = nil
	if f == nil {
		return nil
	}
	return f.close()
}

// visit sends one request, and counts what came of it.
func (t *trial) visit(ctx context.Context, a load.Arrival) {
	k, n := kind(a.Stream), t.sent.Add(1)
	v := visit{id: a.ID, planned: t.start.Add(a.At), sent: time.Now()}
	v.reply = send(ctx, t.fleet.instance(n).router, newRequest(k, a.ID, n))
	v.done = time.Now()

	switch {
	case a.At < t.drill.onset:
	case k == scan || k == disguisedScan:
		t.scans.Add(1)
	case bystanders[k] > 0:
		t.bystanders.add(v)
		t.byKind[k].add(v)
	default:
		t.pages.add(v)
		t.byKind[k].add(v)
	}
}

// breakThings plays the workload's faults, which don't overlap.
func (t *trial) breakThings(ctx context.Context) error {
	redis, db := t.fleet.redis, t.fleet.shop.origin
	for _, f := range t.drill.faults {
		if !sleepUntil(ctx, t.start.Add(f.from)) {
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
		sleepUntil(ctx, t.start.Add(f.to))
		redis.Proxy.Restore()
		db.SetDown(false)
	}
	return nil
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
