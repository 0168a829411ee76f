package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/metrics"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// A monitored is an App with one cached route, on which a few requests have been made.
type monitored struct {
	*App
	registry *prometheus.Registry
}

func monitor(a *App) monitored {
	m := monitored{a, prometheus.NewPedanticRegistry()}
	m.registry.MustRegister(metrics.New(a.Cache()))
	a.Route("/p/{id}", core.Policy{TTL: 150 * time.Second, Jitter: -1}, func(c Call) {
		time.Sleep(20 * time.Millisecond)
		c.W.WriteHeader(map[string]int{"1": 200, "2": 200, "gone": 404, "broken": 500}[c.R.PathValue("id")])
	})
	a.Route("/tried", core.Policy{TTL: time.Hour, NotFoundTTL: -1, Shadow: true}, Status(http.StatusNotFound))
	a.Get("/tried")
	for _, id := range []string{"1", "1", "1", "gone", "gone", "broken"} {
		a.Get("/p/" + id)
	}
	a.Do("OPTIONS", "/p/1")
	return m
}

func (a monitored) scrape() string {
	a.Helper()
	w := httptest.NewRecorder()
	promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	if w.Code != http.StatusOK {
		a.Fatalf("the scrape failed: %s", w.Body)
	}
	return w.Body.String()
}

func (a monitored) expect(samples ...string) {
	a.Helper()
	text := a.scrape()
	for _, sample := range samples {
		if !strings.Contains(text, "\nseawall_"+sample+"\n") {
			a.Errorf("no sample seawall_%s", sample)
		}
	}
}

func TestScrapeHasTheCachesFigures(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		a := monitor(New(t))
		a.expect(
			`requests_total{outcome="memory",route="/p/{id}"} 2`,
			`requests_total{outcome="miss",route="/p/{id}"} 3`,
			`requests_total{outcome="not_found",route="/p/{id}"} 1`,
			`requests_total{outcome="bypassed",route="/p/{id}"} 1`,
			`requests_total{outcome="shed",route="/p/{id}"} 0`,
			`bypasses_total{reason="method",route="/p/{id}"} 1`,
			`origin_calls_total{route="/p/{id}"} 4`,
			`origin_errors_total{route="/p/{id}"} 1`,
			`origin_not_found_total{route="/p/{id}"} 1`,
			`origin_duration_seconds_bucket{route="/p/{id}",le="0.01"} 0`,
			`origin_duration_seconds_bucket{route="/p/{id}",le="0.025"} 4`,
			`origin_duration_seconds_bucket{route="/p/{id}",le="30"} 4`,
			`origin_duration_seconds_sum{route="/p/{id}"} 0.08`,
			`route_limit_calls{route="/p/{id}"} 0`, `route_held_back{route="/p/{id}"} 0`,
			`shadow_reads_total{route="/tried"} 1`, `shadow_hits_total{route="/tried"} 0`,
			`gate_slots 0`, `memory_entries 2`, `fleet_share_ratio 1`,
			`forecast_expiring_entries{minute="02",source="memory"} 1`,
		)
		if text := a.scrape(); strings.Contains(text, "seawall_redis_up") || strings.Contains(text, "/p/1") {
			t.Errorf("the scrape speaks of a Redis that was never given, or of a raw URL:\n%s", text)
		}
	})
}

func TestScrapeShowsWhatAuditsFind(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		a := monitored{New(t), prometheus.NewPedanticRegistry()}
		a.registry.MustRegister(metrics.New(a.Cache()))
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, Sequence(Text("old", `Cache-Groups: "p"`), Text("new")))
		a.Get("/p")
		a.Get("/p")
		time.Sleep(time.Minute)
		a.expect(`audits_total{route="/p",verdict="missed"} 1`, `audit_findings{route="/p",verdict="missed"} 1`, `audit_findings{route="/p",verdict="per_client"} 0`)
	})
}

func TestScrapeShowsARouteThatIsHeldBack(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		a, pool := New(t), make(chan struct{}, 2)
		a.Route("/scanned/{id}", core.Policy{TTL: time.Minute}, func(Call) {
			pool <- struct{}{}
			time.Sleep(40 * time.Millisecond)
			<-pool
		})
		m := monitor(a)
		for i := range 1600 {
			go a.Fetch(fmt.Sprint("/scanned/", i))
			time.Sleep(5 * time.Millisecond)
		}
		synctest.Wait()
		limit := a.Cache().Stats().Routes[1].Limit
		if limit.Calls == 0 || limit.Queued == 0 || limit.Wait == 0 {
			t.Fatalf("the route is not held back: %+v", limit)
		}
		m.expect(
			fmt.Sprint(`route_limit_calls{route="/scanned/{id}"} `, limit.Calls),
			fmt.Sprint(`route_queued_requests{route="/scanned/{id}"} `, limit.Queued),
			fmt.Sprint(`route_wait_seconds{route="/scanned/{id}"} `, limit.Wait.Seconds()),
			`route_held_back{route="/scanned/{id}"} 1`, `route_held_back{route="/p/{id}"} 0`,
		)
		time.Sleep(time.Minute)
	})
}

func TestScrapesShareAForecast(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		a := monitor(New(t))
		a.scrape()
		a.Get("/p/2")
		a.expect(`forecast_fresh_entries{source="memory"} 1`)
		time.Sleep(30 * time.Second)
		a.expect(`forecast_fresh_entries{source="memory"} 2`)

		a.Cache().Close()
		time.Sleep(30 * time.Second)
		if strings.Contains(a.scrape(), "seawall_forecast") {
			t.Error("a closed cache has a forecast")
		}
	})
}

func TestScrapeSurvivesASilentRedis(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		a := monitor(New(t).WithRedis())
		a.Network().Blackhole()
		a.scrape() // It asks Redis for a forecast before the outage is known.
		time.Sleep(time.Second)
		a.expect("redis_up 0")
		a.Network().Heal()
		time.Sleep(time.Second)
		a.expect("redis_up 1")
	})
}
