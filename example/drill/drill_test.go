package main

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/example/drill/internal/origin"
)

func init() { gin.SetMode(gin.ReleaseMode) }

// A ratio mostly measures its workload, so the published ones must not drift.
func TestFullWorkloadsAreFixed(t *testing.T) {
	var all strings.Builder
	for _, d := range catalog(full) {
		last := d.rows[len(d.rows)-1]
		all.WriteString(d.String() + " | " + last.defence.String())
		for _, judge := range last.targets {
			all.WriteString(" | " + judge(&Result{}).Target)
		}
	}
	for _, want := range []string{
		"TTL 60 s; 10000 requests/s for 10000 keys, uniform | Mutex, Jitter 0.4, Warm",
		"TTL 60 s; 10000 requests/s for 10000 keys, Zipf | Mutex, Jitter 0.4, Warm",
		"peak at most 1.25 × keys ÷ spread = 520.8/s",
		"200 s on 4 instances, TTL 30 s; 7800 requests/s for 10000 keys, uniform | Logical, MaxStale 150 s",
		"200 s on 4 instances, TTL 30 s; 7800 requests/s for 10000 keys, Zipf | Logical, MaxStale 150 s",
		"= 83.3/s | 100% of requests for real pages answered 200 | P99 under 10 ms",
		"8 instances, TTL 5 s; 10000 requests/s for one key with a 3 s rebuild",
		"at most 0.02% of missing ids",
		"P99 under 150 ms | at most 48 origin calls at once",
		"99% of requests for real pages",
		"600 s on 4 instances",
	} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("no drill has %q", want)
		}
	}
}

func TestChoose(t *testing.T) {
	all := catalog(short)
	if got, _ := choose(all, ""); len(got) != len(all)-1 || slices.Contains(names(got), "soak") {
		t.Errorf("by default: %v", names(got))
	}
	if got, _ := choose(all, "soak, avalanche"); !slices.Equal(names(got), []string{"avalanche", "soak"}) {
		t.Errorf("by name: %v", names(got))
	}
	if _, err := choose(all, "avalanch"); err == nil || !strings.Contains(err.Error(), "penetration") {
		t.Errorf("a wrong name: %v, want the right ones", err)
	}
}

func TestWavesHaveEveryRowOnce(t *testing.T) {
	for _, alone := range []bool{false, true} {
		trials, waves := plan(catalog(full), alone)
		if got := slices.Concat(waves...); len(got) != len(trials) || alone != (len(waves) == len(trials)) {
			t.Errorf("alone %v: %d rows became %d in %d waves", alone, len(trials), len(got), len(waves))
		}
		for _, w := range waves {
			if w[0].row.wave == "" && len(w) > 1 {
				t.Errorf("%v has company", w[0])
			}
		}
	}
}

func TestTargetsAtTheirEdges(t *testing.T) {
	heap := func(mib ...float64) (r Result) {
		for _, v := range mib {
			r.Samples = append(r.Samples, Sample{HeapMiB: v})
		}
		return r
	}
	for _, tc := range []struct {
		target      target
		met, missed Result
	}{
		{peakWithin(1.25, 400, ""), Result{Peak: 500}, Result{Peak: 501}},
		{rateWithin(500), Result{Peak: 550}, Result{Peak: 551}},
		{atOnceWithin(48), Result{AtOnce: 48}, Result{AtOnce: 49}},
		{answered(1), Result{Requests: 1, AnsweredShare: 1}, Result{Requests: 1, AnsweredShare: 0.999999}},
		{p99Under(time.Second), Result{P99: 0.999}, Result{P99: 1}},
		{noOlderThan(time.Second), Result{Oldest: 1.09}, Result{Oldest: 1.11}},
		{nobodyWaits, Result{Slowest: 0.09}, Result{Slowest: 0.1}},
		{oneCallPerExpiry, Result{CallsPerExpiry: []int{1, 1}}, Result{CallsPerExpiry: []int{1, 2}}},
		{oneCallPerExpiry, Result{CallsPerExpiry: []int{1}}, Result{}},
		{scanReachesAtMost(0.0002), Result{Scans: 10_000, ScanCalls: 2}, Result{Scans: 10_000, ScanCalls: 3}},
		{scanReachesAtMost(0.0002), Result{Scans: 1}, Result{}},
		{flatHeap, heap(1, 50, 90, 50, 54), heap(48, 50, 52, 54, 56)},
	} {
		if v := tc.target(&tc.met); !v.Met {
			t.Errorf("%+v, want it met", v)
		}
		if v := tc.target(&tc.missed); v.Met {
			t.Errorf("%+v, want it missed", v)
		}
	}
}

func TestOnlyTheRightPageInTimeIsAnAnswer(t *testing.T) {
	planned := time.Now()
	sent, page := planned.Add(time.Second), render(7, planned.Add(-time.Minute))
	var seen tally
	add := func(status int, body []byte, wait time.Duration) {
		r := &reply{}
		r.WriteHeader(status)
		_, _ = r.Write(body[:5])
		_, _ = r.Write(body[5:])
		seen.add(r, 7, planned, sent, sent.Add(wait))
	}
	add(http.StatusOK, page, 0)
	add(http.StatusOK, page, patience)
	add(http.StatusOK, page[:100], 0)
	add(http.StatusOK, render(8, planned), 0)
	add(http.StatusServiceUnavailable, page, 0)
	if seen.requests != 5 || seen.answered != 1 || seen.oldest != 61*time.Second {
		t.Errorf("%d of %d answered, oldest %v; want 1 of 5, 61 s", seen.answered, seen.requests, seen.oldest)
	}
	if got := seen.latency.Quantile(0.2); got < time.Second {
		t.Errorf("latency %v leaves out the late start", got)
	}
	if got := percent(0.999999); got != "99.99%" {
		t.Errorf("nearly all is shown as %s", got)
	}
}

func TestEarlyRebuildIsNoNewExpiry(t *testing.T) {
	var s shop
	for _, second := range []time.Duration{-9, 30, 10, 11, 15, 18} {
		start := epoch.Add(second * time.Second)
		s.rebuilds = append(s.rebuilds, call{start, start.Add(3 * time.Second)})
	}
	if got := s.callsPerExpiry(epoch, 5*time.Second); !slices.Equal(got, []int{3, 1, 1}) {
		t.Errorf("calls per expiry = %v, want [3 1 1]", got)
	}
}

func TestPlainCacheKeepsPagesForTheTTLAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, cache := &shop{origin: origin.New(), products: 1}, plain(new(mapStore), time.Minute)
		s.origin.Open(time.Now(), 0)
		router := s.router(cache, cache)
		for i, step := range []struct {
			wait      time.Duration
			id, calls int
		}{{0, 0, 1}, {59 * time.Second, 0, 1}, {time.Second, 0, 2}, {0, 1, 3}, {0, 1, 4}} {
			time.Sleep(step.wait)
			r := get(t.Context(), router, pathOf(page, step.id))
			if calls, _ := s.origin.Load(); calls.Total() != step.calls || r.isPage(step.id) != (step.id == 0) {
				t.Errorf("step %d: status %d after %d calls, want %d calls", i, r.status, calls.Total(), step.calls)
			}
		}
	})
}

func TestRunReportsAMissAndLeavesNoKeys(t *testing.T) {
	const beat = 200 * time.Millisecond
	server := miniredis.RunT(t)
	w := workload{
		instances: 2, keys: 10, ttl: time.Minute, length: 4 * beat, rates: rates{page: 100, scan: 50},
		faults: []fault{{redisKilled, 2 * beat, 3 * beat}},
	}
	trials, waves := plan([]drill{newDrill("tiny", "Tiny", w,
		row{name: "none", wave: "one"},
		row{name: "seawall", wave: "one", defence: &defence{warm: true, filter: true}, targets: []target{answered(0), answered(2)}},
	)}, false)
	if err := waves[0].run(t.Context(), settings{redis: server.Addr(), seed: 1, log: slog.New(slog.DiscardHandler)}, func() {}); err != nil {
		t.Fatal(err)
	}
	if keys := server.Keys(); len(keys) > 0 {
		t.Errorf("left in Redis: %q", keys)
	}

	folder := t.TempDir()
	var report Report
	if err := (&Report{Drills: tables(trials)}).write(folder); err != nil {
		t.Fatal(err)
	}
	if err := report.read(filepath.Join(folder, "results.json")); err != nil {
		t.Fatal(err)
	}
	none, seawall := report.Drills[0].Rows[0], report.Drills[0].Rows[1]
	if none.Requests != seawall.Requests || none.Scans != seawall.Scans || none.Scans == 0 {
		t.Errorf("the rows had different loads:\n%+v\n%+v", none, seawall)
	}
	if met, missed, _ := report.score(); met != 1 || missed != 1 {
		t.Errorf("%d met and %d missed, want one of each", met, missed)
	}
	for name, want := range map[string]string{"results.txt": "MISSED", "drills.png": "PNG"} {
		if data, err := os.ReadFile(filepath.Join(folder, name)); !strings.Contains(string(data), want) {
			t.Errorf("%s has no %q (%v)", name, want, err)
		}
	}
}
