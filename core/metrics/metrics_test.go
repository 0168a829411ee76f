package metrics_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	"github.com/seawall/seawall/core/metrics"
	"github.com/seawall/seawall/nethttpmw"
)

// An app has one cached route, on which a few requests have been made.
type app struct {
	t        *testing.T
	cache    *core.Cache
	mux      *http.ServeMux
	registry *prometheus.Registry
}

func newApp(t *testing.T, o core.Options) *app {
	t.Helper()
	o.Logger = slog.New(slog.DiscardHandler)
	cache, err := core.New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cache.Close() })
	a := &app{t, cache, http.NewServeMux(), prometheus.NewPedanticRegistry()}
	a.registry.MustRegister(metrics.New(cache))
	cached := nethttpmw.New(cache, core.Policy{TTL: 150 * time.Second, Jitter: -1})
	a.mux.Handle("/p/{id}", cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(20 * time.Millisecond)
		w.WriteHeader(map[string]int{"1": 200, "2": 200, "gone": 404, "broken": 500}[r.PathValue("id")])
	})))
	for _, id := range []string{"1", "1", "1", "gone", "gone", "broken"} {
		a.ask("GET", id)
	}
	a.ask("OPTIONS", "1")
	return a
}

func (a *app) ask(method, id string) {
	a.mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, "/p/"+id, nil))
}

func (a *app) scrape() string {
	a.t.Helper()
	w := httptest.NewRecorder()
	promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	if w.Code != http.StatusOK {
		a.t.Fatalf("the scrape failed: %s", w.Body)
	}
	return w.Body.String()
}

func (a *app) expect(samples ...string) {
	a.t.Helper()
	text := a.scrape()
	for _, sample := range samples {
		if !strings.Contains(text, "\nseawall_"+sample+"\n") {
			a.t.Errorf("no sample seawall_%s", sample)
		}
	}
}

func TestScrapeHasTheCachesFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, core.Options{})
		a.expect(
			`requests_total{outcome="memory",route="/p/{id}"} 2`,
			`requests_total{outcome="miss",route="/p/{id}"} 3`,
			`requests_total{outcome="not_found",route="/p/{id}"} 1`,
			`requests_total{outcome="bypassed",route="/p/{id}"} 1`,
			`requests_total{outcome="shed",route="/p/{id}"} 0`,
			`bypasses_total{reason="method",route="/p/{id}"} 1`,
			`origin_calls_total{route="/p/{id}"} 3`,
			`origin_errors_total{route="/p/{id}"} 1`,
			`origin_not_found_total{route="/p/{id}"} 1`,
			`origin_duration_seconds_bucket{route="/p/{id}",le="0.01"} 0`,
			`origin_duration_seconds_bucket{route="/p/{id}",le="0.025"} 3`,
			`origin_duration_seconds_bucket{route="/p/{id}",le="30"} 3`,
			`origin_duration_seconds_sum{route="/p/{id}"} 0.06`,
			`gate_slots 100`, `memory_entries 2`, `fleet_share_ratio 1`,
			`forecast_expiring_entries{minute="02",source="memory"} 1`,
		)
		if text := a.scrape(); strings.Contains(text, "seawall_redis_up") || strings.Contains(text, "/p/1") {
			t.Errorf("the scrape speaks of a Redis that was never given, or of a raw URL:\n%s", text)
		}
	})
}

func TestScrapesShareAForecast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, core.Options{})
		a.scrape()
		a.ask("GET", "2")
		a.expect(`forecast_fresh_entries{source="memory"} 1`)
		time.Sleep(30 * time.Second)
		a.expect(`forecast_fresh_entries{source="memory"} 2`)

		a.cache.Close()
		time.Sleep(30 * time.Second)
		if strings.Contains(a.scrape(), "seawall_forecast") {
			t.Error("a closed cache has a forecast")
		}
	})
}

func TestScrapeSurvivesASilentRedis(t *testing.T) {
	proxy := redistest.Start(t).Proxy()
	a := newApp(t, core.Options{Redis: proxy.Client()})
	up := func(n string) func() bool {
		return func() bool { return strings.Contains(a.scrape(), "\nseawall_redis_up "+n) }
	}
	proxy.Blackhole()
	redistest.Eventually(t, "the scrape says that Redis is away", up("0"))
	proxy.Heal()
	redistest.Eventually(t, "the scrape says that it is back", up("1"))
}
