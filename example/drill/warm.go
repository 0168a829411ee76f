package main

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/core"
)

// warmers is how many requests a warm-up makes at once.
const warmers = 16

var site = core.Site{Base: "http://" + host}

// warm caches the popular pages together, in Redis and in each instance's memory.
func (f *fleet) warm(ctx context.Context) error {
	if f.row.setup == plainCache {
		return f.visitAll(ctx, f.instance(0))
	}
	if err := f.fillRedis(ctx); err != nil {
		return err
	}
	for _, in := range *f.serving.Load() {
		if err := f.visitAll(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

// fillRedis uses an instance of its own. The origin answers a warm-up at once, and the
// serving instances must not learn that as its usual latency. This one has no limits,
// which would spread the pages out and spare the row its avalanche.
func (f *fleet) fillRedis(ctx context.Context) error {
	t := f.row.tuning
	job, err := f.newSeawall(ctx, f.pools[0], "", tuning{jitter: t.jitter, maxStale: t.maxStale, maxConcurrent: -1})
	if err != nil {
		return err
	}
	defer job.cache.Close()
	if !t.warm {
		return f.visitAll(ctx, job)
	}
	var paths []string
	for k, id := range f.cachedPages() {
		paths = append(paths, pathOf(k, id))
	}
	report, err := job.cache.Warm(ctx, slices.Values(paths), core.WarmOptions{Site: site, Concurrency: warmers})
	if report.LocalOnly > 0 && report.Failed+report.Mismatched == 0 {
		return ctx.Err() // the visits that follow cache what a slow Redis didn't take
	}
	return err
}

// cachedPages returns the kind and id of each page that a run starts with.
func (w workload) cachedPages() iter.Seq2[kind, int] {
	return func(yield func(kind, int) bool) {
		for id := range w.keys {
			if !yield(popular, id) {
				return
			}
		}
		if w.rates[hot] > 0 {
			yield(hot, 0)
		}
	}
}

func (f *fleet) visitAll(ctx context.Context, in instance) error {
	visits, ctx := errgroup.WithContext(ctx)
	visits.SetLimit(warmers)
	for k, id := range f.cachedPages() {
		if ctx.Err() != nil {
			break
		}
		visits.Go(func() error { return insist(ctx, in.router, k, id) })
	}
	return visits.Wait()
}

// insist asks until it gets the page. While Redis is slow, Origin.Rate may turn it away.
func insist(ctx context.Context, router http.Handler, k kind, id int) error {
	for deadline := time.Now().Add(patience); ; {
		status := send(ctx, router, newRequest(k, id, uint64(id))).status
		if status == http.StatusOK {
			return nil
		}
		if time.Now().After(deadline) || !sleepUntil(ctx, time.Now().Add(100*time.Millisecond)) {
			return fmt.Errorf("GET %s: status %d", pathOf(k, id), status)
		}
	}
}

// warmHotList is the manual's way to deploy. As there, pages that fail to warm don't stop it.
func warmHotList(ctx context.Context, old, next *core.Cache) error {
	var urls []string
	for _, hot := range old.Hot(10_000) {
		urls = append(urls, hot.URL)
	}
	if report, err := next.Warm(ctx, slices.Values(urls), core.WarmOptions{Site: site}); report.Warmed == 0 {
		return fmt.Errorf("the new version warmed none of %d pages: %w", len(urls), err)
	}
	return nil
}
