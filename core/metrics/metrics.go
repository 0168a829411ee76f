// Package metrics exports a cache's figures to Prometheus:
//
//	prometheus.MustRegister(metrics.New(cache))
//
// docs/operations.md lists them, with alert rules and a Grafana board.
package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/memo"
)

const (
	forecastAge  = 30 * time.Second
	forecastWait = 250 * time.Millisecond // after this a scrape takes the forecast before
)

type collector struct {
	cache    *core.Cache
	forecast memo.Memo[core.Forecast]
}

// New returns a collector of the cache's Stats and Forecast. Scrapes renew the
// forecast at most every 30 s, and wait for that no longer than 250 ms.
//
// To register two caches, give each a label with prometheus.WrapRegistererWith.
func New(cache *core.Cache) prometheus.Collector {
	if cache == nil {
		panic("seawall: the cache is nil")
	}
	return &collector{cache, memo.Memo[core.Forecast]{Work: cache.Forecast, MaxAge: forecastAge, Go: link.Of(cache).Go}}
}

func (*collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range families {
		descs <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats := c.cache.Stats()
	for i := range stats.Routes {
		collectRoute(out, &stats.Routes[i])
	}
	collectInstance(out, &stats)
	if stats.Redis.Configured {
		collectRedis(out, &stats)
	}

	ctx, cancel := context.WithTimeout(context.Background(), forecastWait)
	defer cancel()
	// Without a forecast its series are absent: failing the scrape would lose the rest too.
	if f, err := c.forecast.Get(ctx); err == nil {
		collectForecast(out, f)
	}
}
