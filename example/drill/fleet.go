package main

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/example/drill/internal/backend"
	"github.com/seawall/seawall/ginmw"
)

// A fleet is the instances of one row.
type fleet struct {
	workload
	defence *defence
	shop    *shop
	redis   *backend.Backend
	log     *slog.Logger

	instances []instance
	unwarmed  int // pages that Redis did not take from Warm
}

type instance struct {
	router http.Handler
	cache  *core.Cache // nil under the plain cache
}

// start brings up the instances, with nothing cached.
func (f *fleet) start(ctx context.Context) error {
	shared := new(mapStore)
	for range f.workload.instances {
		if f.defence == nil {
			var s store = shared
			if len(f.faults) > 0 {
				s = redisStore{f.redis.Client(), f.redis.Prefix()}
			}
			f.instances = append(f.instances, instance{router: f.shop.router(plain(s, f.ttl), plain(s, f.ttl))})
			continue
		}
		in, err := f.newInstance(ctx, f.defence)
		if err != nil {
			return err
		}
		f.instances = append(f.instances, in)
	}
	return nil
}

func (f *fleet) newInstance(ctx context.Context, d *defence) (instance, error) {
	options := d.options()
	options.Redis, options.Namespace, options.Logger = f.redis.Client(), f.redis.Namespace, f.log
	cache, err := core.New(options)
	if err != nil {
		return instance{}, err
	}
	products, sale := d.policy(f.ttl), d.policy(f.ttl)
	if d.filter {
		if products.Exists, err = f.newFilter(ctx, cache); err != nil {
			cache.Close()
			return instance{}, err
		}
	}
	router := f.shop.router(ginmw.New(cache, products), ginmw.New(cache, sale))
	cache.Attach(router)
	return instance{router, cache}, nil
}

// paths returns every page that visitors will ask for.
func (f *fleet) paths() iter.Seq[string] {
	return func(yield func(string) bool) {
		for id := range f.keys {
			if !yield(pathOf(page, id)) {
				return
			}
		}
		if f.rates[hot] > 0 {
			yield(pathOf(hot, 0))
		}
	}
}

// warmers is how many requests a warm-up makes at once.
const warmers = 16

// warm caches every page at once, in Redis and in each instance's memory.
func (f *fleet) warm(ctx context.Context) error {
	if f.defence == nil {
		return f.visitAll(ctx, f.instances[0])
	}
	if f.defence.warm {
		if err := f.runWarmJob(ctx); err != nil {
			return err
		}
	}
	for _, in := range f.instances {
		if err := f.visitAll(ctx, in); err != nil || f.defence.noMemory {
			return err
		}
	}
	return nil
}

// runWarmJob calls Warm on an instance of its own, as a deploy job would. That
// has no Origin.Rate, which would spread the keys out and spare the row its avalanche.
func (f *fleet) runWarmJob(ctx context.Context) error {
	job, err := f.newInstance(ctx, &defence{jitter: f.defence.jitter, maxStale: f.defence.maxStale})
	if err != nil {
		return err
	}
	defer job.cache.Close()
	report, err := job.cache.Warm(ctx, f.paths(), core.WarmOptions{Site: core.Site{Base: "http://" + host}, Concurrency: warmers})
	if f.unwarmed = report.LocalOnly; f.unwarmed > 0 && report.Failed+report.Mismatched == 0 {
		return ctx.Err() // a slow Redis earns the row a warning, and need not end the run
	}
	return err
}

func (f *fleet) visitAll(ctx context.Context, in instance) error {
	visits, ctx := errgroup.WithContext(ctx)
	visits.SetLimit(warmers)
	for path := range f.paths() {
		if ctx.Err() != nil {
			break
		}
		visits.Go(func() error { return visit(ctx, in.router, path) })
	}
	return visits.Wait()
}

// visit asks until it gets the page. While Redis is slow, Origin.Rate may turn it away.
func visit(ctx context.Context, router http.Handler, path string) error {
	for deadline := time.Now().Add(patience); ; {
		status := get(ctx, router, path).status
		if status == http.StatusOK {
			return nil
		}
		if time.Now().After(deadline) || !sleepUntil(ctx, time.Now().Add(100*time.Millisecond)) {
			return fmt.Errorf("GET %s: status %d", path, status)
		}
	}
}

// redisErrors returns how many calls to Redis have failed or taken too long.
func (f *fleet) redisErrors() (n uint64) {
	for _, in := range f.instances {
		if in.cache != nil {
			n += in.cache.Stats().Redis.Errors
		}
	}
	return n
}

func (f *fleet) close() error {
	for _, in := range f.instances {
		if in.cache != nil {
			in.cache.Close()
		}
	}
	return f.redis.Close()
}
