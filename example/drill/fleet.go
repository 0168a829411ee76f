package main

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/example/drill/internal/backend"
	"github.com/seawall/seawall/example/drill/internal/origin"
	"github.com/seawall/seawall/ginmw"
)

// A fleet is the instances of one row.
type fleet struct {
	workload
	row   *row
	shop  *shop
	redis *backend.Backend
	log   *slog.Logger

	pools   []*origin.Pool // one for each instance, which its next version takes over
	pages   mapStore       // of the plain cache
	caches  []*core.Cache  // all that were started
	serving atomic.Pointer[[]instance]
}

type instance struct {
	router http.Handler
	cache  *core.Cache // nil under the plain cache
}

// start brings up the instances, with nothing cached.
func (f *fleet) start(ctx context.Context) error {
	for range f.instances {
		pool, err := f.shop.origin.NewPool(ctx)
		if err != nil {
			return err
		}
		f.pools = append(f.pools, pool)
	}
	instances, err := f.newInstances(ctx, "")
	f.serving.Store(&instances)
	return err
}

// instance returns the one that a round-robin balancer gives the nth request.
func (f *fleet) instance(n uint64) instance { return (*f.serving.Load())[n%uint64(f.instances)] }

// deployNewVersion moves all traffic to new instances. The old ones finish what they have.
func (f *fleet) deployNewVersion(ctx context.Context) error {
	instances, err := f.newInstances(ctx, "next")
	if err != nil {
		return err
	}
	if f.row.tuning.warmDeploy {
		if err := warmHotList(ctx, f.instance(0).cache, instances[0].cache); err != nil {
			return err
		}
	}
	f.serving.Store(&instances)
	return nil
}

func (f *fleet) newInstances(ctx context.Context, version string) (instances []instance, err error) {
	for _, pool := range f.pools {
		var in instance
		if f.row.setup == plainCache {
			in = f.newPlain(pool, version)
		} else if in, err = f.newSeawall(ctx, pool, version, f.row.tuning); err != nil {
			return nil, err
		}
		instances = append(instances, in)
	}
	return instances, nil
}

func (f *fleet) newPlain(pool *origin.Pool, version string) instance {
	var s store = &f.pages
	if len(f.faults) > 0 {
		s = redisStore{f.redis.Client(), f.redis.Prefix()}
	}
	cached := plain(s, version, f.ttl)
	return instance{router: f.shop.router(pool, mounts{products: cached, public: cached, private: func(*gin.Context) {}})}
}

func (f *fleet) newSeawall(ctx context.Context, pool *origin.Pool, version string, t tuning) (instance, error) {
	options := t.options()
	options.Redis, options.Namespace, options.Logger, options.Version = f.redis.Client(), f.redis.Namespace, f.log, version
	cache, err := core.New(options)
	if err != nil {
		return instance{}, err
	}
	f.caches = append(f.caches, cache)

	products := t.policy(f.ttl)
	if t.filter {
		if products.Exists, err = newFilter(ctx, cache); err != nil {
			return instance{}, err
		}
	}
	router := f.shop.router(pool, mounts{
		products: ginmw.New(cache, products),
		public:   ginmw.New(cache, t.policy(f.ttl)),
		private:  ginmw.New(cache, core.Policy{TTL: f.ttl}), // not Public, so signed-in reads pass through
	})
	cache.Attach(router)
	return instance{router, cache}, nil
}

// redisErrors returns how many calls to Redis have failed or taken too long.
func (f *fleet) redisErrors() (n uint64) {
	for _, cache := range f.caches {
		n += cache.Stats().Redis.Errors
	}
	return n
}

func (f *fleet) close() error {
	for _, cache := range f.caches {
		cache.Close()
	}
	f.shop.origin.Close()
	return f.redis.Close()
}
