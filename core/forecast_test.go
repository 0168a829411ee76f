package core_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
)

// opsOneTTL is Logical, so its keys outlive their freshness by another TTL.
var opsOneTTL = core.Policy{TTL: 30 * time.Minute, Jitter: -1, Refresh: core.Logical, Public: true}

// opsWarm returns once n URLs are in Redis, or in memory if there is none.
func opsWarm(a *instance, format string, n int) {
	a.shop.Helper()
	a.shop.atOnce("every URL is stored", func() bool {
		report, err := a.Warm(a.shop.Context(), func(yield func(string) bool) {
			for i := range n {
				if !yield(fmt.Sprintf(format, i)) {
					return
				}
			}
		}, core.WarmOptions{Site: core.Site{Base: shopSite.Base, Header: http.Header{"Accept-Language": {"en"}}}, Concurrency: 64})
		return err == nil && report.Warmed+report.Fresh == n
	})
}

func opsForecast(a *instance) (f core.Forecast) {
	a.shop.Helper()
	a.shop.atOnce("there is a forecast from the right source", func() bool {
		var err error
		f, err = a.Forecast(a.shop.Context())
		return err == nil && f.Fleet == a.Stats().Redis.Configured
	})
	return f
}

// opsWantWave checks that about want entries expire from the first minute to the last, and none at any other time.
func opsWantWave(t *testing.T, f core.Forecast, first, last, want int) {
	t.Helper()
	got := 0
	for _, n := range f.Minutes[first : last+1] {
		got += n
	}
	t.Logf("forecast %d of %d: %+.1f%%", got, want, 100*float64(got-want)/float64(want))
	if math.Abs(float64(got-want)) > .1*float64(want) || math.Abs(float64(f.Entries-got)) > 60 {
		t.Errorf("%d entries, of which %d in minutes %d to %d; want %d: %v", f.Entries, got, first, last, want, f.Minutes)
	}
}

func TestForecastShowsAWaveInMemory(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a := joinOps(t, core.Options{}, opsOneTTL)
		n := size(25_000, 100_000) // A forecast samples 20,000 of them.
		opsWarm(a, "/p/%d", n)
		time.Sleep(30 * time.Second)
		opsWantWave(t, opsForecast(a), 29, 29, n)
		time.Sleep(25 * time.Minute)
		opsWantWave(t, opsForecast(a), 4, 4, n)
		time.Sleep(5 * time.Minute)
		if f := opsForecast(a); f.Entries != 0 || !f.At.Equal(time.Now()) {
			t.Errorf("once all are stale: %+v", f)
		}
	})
}

func TestForecastShowsJitterAsASpread(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a := joinOps(t, core.Options{}, core.Policy{TTL: 30 * time.Minute, Public: true})
		opsWarm(a, "/p/%d", 3000)
		opsWarm(a, "/p/varies?%d", 600)
		for i := range 1000 {
			a.get(fmt.Sprint("/p/gone?", i))
		}
		f := opsForecast(a)
		opsWantWave(t, f, 24, 29, 3600)
		if slices.Max(f.Minutes) > 700 {
			t.Errorf("want about 600 in each of six minutes: %v", f.Minutes)
		}
	})
}

// opsRedisWave has one instance fill Redis, and another make the forecast.
func opsRedisWave(t *testing.T, client func() redis.UniversalClient, format string, n int) {
	t.Helper()
	a, start := joinOps(t, core.Options{Redis: client(), MaxMemory: -1}, opsOneTTL), time.Now()
	opsWarm(a, format, n)
	f := opsForecast(joinOps(t, core.Options{Redis: client()}, opsOneTTL))
	opsWantWave(t, f, 29-int(time.Since(start).Minutes()), 29, n)
}

func TestForecastShowsAWaveInRedis(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Real(t)
		// With the app's own keys, there are more than the 20,000 that a forecast samples.
		server.Do("EVAL", "for i = 1, 25000 do redis.call('SET', 'app:' .. i, 1) end return 1", 0)
		opsRedisWave(t, func() redis.UniversalClient { return server.Client() }, "/p/%d", size(4000, 100_000))
	})
}

func TestForecastShowsAWaveOnCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	opsRedisWave(t, func() redis.UniversalClient { return cluster.Client() }, "/p/%d", 1000)
}

func TestForecastCountsAVaryingPageOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := redistest.Real(t)
		opsRedisWave(t, func() redis.UniversalClient { return server.Client() }, "/p/varies?%d", 500)
	})
}

func TestForecastTurnsToMemoryWhileRedisIsAway(t *testing.T) {
	bubble(t, func(t *testing.T) {
		proxy := redistest.Start(t).Proxy()
		a := joinOps(t, core.Options{Redis: proxy.Client(), LocalTTL: time.Hour}, opsOneTTL)
		proxy.Cut()
		a.get("/p/1")
		time.Sleep(redisCost) // for the probe that opens the breaker
		a.shop.atOnce("the forecast is of memory", func() bool {
			f, err := a.Forecast(t.Context())
			return err == nil && !f.Fleet && f.Entries == 1
		})
	})
}
