package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	"github.com/seawall/seawall/core/bloom"
	"github.com/seawall/seawall/core/metrics"
	"github.com/seawall/seawall/core/values"
)

// IgnoreHost lets two copies of the shop, on different ports, share their entries.
var (
	// A description may be a little old, so nobody waits for its refresh.
	productPolicy = core.Policy{TTL: 30 * time.Minute, Refresh: core.Logical, StaleIfError: time.Hour, Public: true, IgnoreHost: true}
	// A price must never be stale, so clients wait for the one query that renews it.
	pricePolicy = core.Policy{TTL: 10 * time.Second, Public: true, IgnoreHost: true}
	// Without Public, a request with a cookie is never cached.
	reviewsPolicy = core.Policy{TTL: time.Minute, IgnoreHost: true}
)

type shop struct {
	db    *database
	cache *core.Cache
	ids   *bloom.Filter // guards products; prices go without, to show the difference
	log   *slog.Logger

	users    *values.Group[string] // by session
	products *values.Group[product]

	admin, metrics http.Handler
}

// newShop returns a shop whose cache the caller closes. Rdb may be nil.
func newShop(db *database, rdb redis.UniversalClient, log *slog.Logger) (*shop, error) {
	cache, err := core.New(core.Options{
		Redis:     rdb,
		MaxMemory: 16 << 20, // small, so that the reviews don't fit
		MaxRedis:  16 << 20,
		Origin:    core.Origin{MaxConcurrent: poolSize},
		Logger:    log,
	})
	if err != nil {
		return nil, err
	}
	s := &shop{db: db, cache: cache, log: log}
	if err := s.equip(); err != nil {
		cache.Close()
		return nil, err
	}
	return s, nil
}

// equip adds what is built on the cache.
func (s *shop) equip() (err error) {
	if s.ids, err = bloom.New(s.cache, bloom.Options{Name: "products", Capacity: maxProducts, Load: s.db.ids}); err != nil {
		return err
	}
	if s.users, err = values.New(s.cache, values.Options{Name: "sessions", TTL: 5 * time.Minute}, s.db.user); err != nil {
		return err
	}
	if s.products, err = values.New(s.cache, values.Options{Name: "products", TTL: time.Hour}, s.db.product); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(s.cache))
	s.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	s.admin, err = admin.New(s.cache, admin.Options{Authorize: local})
	return err
}

// local stands in for a real app's check of who is signed in. The shop listens
// on loopback, and the host's name keeps out a site that points its DNS there.
func local(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	return host == "127.0.0.1" || host == "localhost"
}

// prepare does what a shop does before a sale: it pins the page that everyone
// will ask for, and warms the rest.
func (s *shop) prepare(ctx context.Context) (core.WarmReport, error) {
	if err := s.cache.Pin(ctx, "/products/1", core.PinOptions{Every: 30 * time.Second}); err != nil {
		return core.WarmReport{}, err
	}
	return s.cache.Warm(ctx, func(yield func(string) bool) {
		for id := range firstProducts {
			if !yield(fmt.Sprint("/products/", id+1)) {
				return
			}
		}
	}, core.WarmOptions{Concurrency: poolSize})
}
