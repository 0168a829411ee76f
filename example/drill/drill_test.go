package main

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/example/drill/internal/origin"
)

func init() { gin.SetMode(gin.ReleaseMode) }

func TestEveryOutageHasAPlainRowAndAnUntunedOne(t *testing.T) {
	drills, _ := choose(catalog(200), "", false)
	for _, d := range drills {
		untuned := d.rows[1]
		if d.rows[0].setup != plainCache || untuned.setup != defaults {
			t.Errorf("%s starts with %q and %q", d.name, d.rows[0].setup, untuned.setup)
		}
		if !reflect.DeepEqual(untuned.tuning.options(), core.Options{}) || untuned.tuning != (tuning{}) ||
			!reflect.DeepEqual(untuned.tuning.policy(d.ttl), core.Policy{TTL: d.ttl, Public: true}) {
			t.Errorf("%s has tuned its defaults: %+v", d.name, untuned.tuning)
		}
		if got := untuned.targets[0](&Result{}).Target; got != "99% of bystanders answered" {
			t.Errorf("%s: the first target is %q", d.name, got)
		}
		for _, r := range d.rows[2:] {
			if r.setup != tuned || r.tuning.String() == "" {
				t.Errorf("%s: a row %q doesn't say what was tuned", d.name, r.setup)
			}
		}
	}
}

func TestChoose(t *testing.T) {
	all := catalog(200)
	if got, _ := choose(all, "", false); len(got) != len(all)-1 || slices.Contains(names(got), "soak") {
		t.Errorf("by default: %v", names(got))
	}
	if got, _ := choose(all, "", true); len(got) != len(all)-2 {
		t.Errorf("on PostgreSQL: %v", names(got))
	}
	if got, _ := choose(all, "soak, avalanche", true); !slices.Equal(names(got), []string{"avalanche", "soak"}) {
		t.Errorf("by name: %v", names(got))
	}
	if _, err := choose(all, "avalanch", false); err == nil || !strings.Contains(err.Error(), "deploy") {
		t.Errorf("a wrong name: %v, want the right ones", err)
	}
}

func TestWavesHaveEveryRowOnce(t *testing.T) {
	for _, alone := range []bool{false, true} {
		trials, waves := plan(catalog(200), alone)
		if got := slices.Concat(waves...); len(got) != len(trials) || alone != (len(waves) == len(trials)) {
			t.Errorf("alone %v: %d rows became %d in %d waves", alone, len(trials), len(got), len(waves))
		}
		for _, w := range waves {
			for _, trial := range w {
				if (trial.row.setup == plainCache) != (w[0].row.setup == plainCache) {
					t.Errorf("%v runs beside %v", trial, w[0])
				}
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
	pages := func(v Visitors) Result { return Result{Pages: v} }
	scanTarget := scanReachesAtMost(0.0002, workload{instances: 4, length: 15 * time.Second})
	for _, tc := range []struct {
		target      target
		met, missed Result
	}{
		{bystandersAnswered(0.99), Result{Bystanders: Visitors{Requests: 100, Answered: 99}}, Result{Bystanders: Visitors{Requests: 99, Answered: 98}}},
		{pagesAnswered(1), pages(Visitors{Requests: 1, Answered: 1}), pages(Visitors{Requests: 1e6, Answered: 1e6 - 1})},
		{pagesAnswered(0), pages(Visitors{Requests: 1}), Result{}},
		{rebuildsWithin(1.25, 400, ""), Result{PeakRebuilds: 500}, Result{PeakRebuilds: 501}},
		{fillsWithinRate(500), Result{PeakFills: 550}, Result{PeakFills: 551}},
		{p99Under(time.Second), pages(Visitors{P99: 0.999}), pages(Visitors{P99: 1})},
		{noOlderThan(time.Second), pages(Visitors{Oldest: 1.09}), pages(Visitors{Oldest: 1.11})},
		{nobodyWaits, pages(Visitors{Slowest: 0.09}), pages(Visitors{Slowest: 0.1})},
		{oneCallPerExpiry, Result{CallsPerExpiry: []int{1, 1}}, Result{CallsPerExpiry: []int{1, 2}}},
		{oneCallPerExpiry, Result{CallsPerExpiry: []int{1}}, Result{}},
		{scanTarget, Result{Scans: 10_000, ScanCalls: 10}, Result{Scans: 10_000, ScanCalls: 11}},
		{scanTarget, Result{Scans: 1}, Result{}},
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
	sent, body := planned.Add(time.Second), render(7, planned.Add(-time.Minute))
	var seen tally
	add := func(status int, body []byte, wait time.Duration) {
		r := &reply{}
		r.WriteHeader(status)
		_, _ = r.Write(body[:5])
		_, _ = r.Write(body[5:])
		seen.add(visit{7, r, planned, sent, sent.Add(wait)})
	}
	add(http.StatusOK, body, 0)
	add(http.StatusOK, body, patience)
	add(http.StatusOK, body[:100], 0)
	add(http.StatusOK, render(8, planned), 0)
	add(http.StatusServiceUnavailable, body, 0)
	if got := seen.figures(); got.Requests != 5 || got.Answered != 1 || got.Oldest != 61 {
		t.Errorf("%#v, want 1 of 5 answered, and 61 s old", got)
	}
	if got := seen.latency.Quantile(0.2); got < time.Second {
		t.Errorf("latency %v leaves out the late start", got)
	}
	if got := (Visitors{Requests: 1e6, Answered: 1e6 - 1}).String(); got != "99.9%" {
		t.Errorf("nearly all is shown as %s", got)
	}
}

func TestEarlyRebuildIsNoNewExpiry(t *testing.T) {
	var s shop
	for _, second := range []time.Duration{-9, 30, 10, 11, 15, 18} {
		start := epoch.Add(second * time.Second)
		s.hotCalls = append(s.hotCalls, call{start, start.Add(3 * time.Second)})
	}
	if got := s.callsPerExpiry(epoch, 5*time.Second); !slices.Equal(got, []int{3, 1, 1}) {
		t.Errorf("calls per expiry = %v, want [3 1 1]", got)
	}
}

func TestPlainCacheKeepsPagesForTheTTLAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{
			workload: workload{instances: 1, ttl: time.Minute}, row: &plainRow,
			shop: &shop{origin: origin.New(origin.NewSimulated())},
		}
		if err := f.start(t.Context()); err != nil {
			t.Fatal(err)
		}
		f.shop.open(time.Now())
		for i, step := range []struct {
			wait      time.Duration
			deploy    bool
			kind      kind
			id, calls int
		}{
			{calls: 1}, {wait: 59 * time.Second, calls: 1}, {wait: time.Second, calls: 2}, {deploy: true, calls: 3}, {calls: 3},
			{kind: scan, id: origin.Products, calls: 4}, {kind: scan, id: origin.Products, calls: 5},
			{kind: account, id: 1, calls: 6}, {kind: account, id: 2, calls: 7},
			{kind: order, calls: 8}, {kind: order, calls: 9},
		} {
			time.Sleep(step.wait)
			if step.deploy {
				if err := f.deployNewVersion(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			r := send(t.Context(), f.instance(0).router, newRequest(step.kind, step.id, 0))
			if calls := f.shop.origin.Waiting.Calls().Total(); calls != step.calls || r.isPage(step.id) == (step.kind == scan) {
				t.Errorf("step %d: status %d after %d calls, want %d calls", i, r.status, calls, step.calls)
			}
		}
	})
}

// This runs in real time, so it asserts nothing that depends on the machine's speed.
func TestRunReportsAMissAndLeavesNoKeys(t *testing.T) {
	const beat = 200 * time.Millisecond
	server := miniredis.RunT(t)
	w := workload{
		capacity: 100, instances: 2, keys: 10, ttl: time.Minute, onset: beat, length: 4 * beat, deploy: true,
		rates:  rates{popular: 1, scan: 0.2, disguisedScan: 0.2},
		faults: []fault{{redisKilled, 2 * beat, 3 * beat}},
	}
	trials, waves := plan([]drill{{name: "tiny", title: "Tiny", workload: w, rows: []row{
		plainRow,
		{tuned, tuning{warm: true}, []target{pagesAnswered(0), pagesAnswered(2)}},
	}}}, false)
	for _, w := range waves {
		if err := w.run(t.Context(), &environment{redis: server.Addr(), log: slog.New(slog.DiscardHandler)}, 1, func() {}); err != nil {
			t.Fatal(err)
		}
	}
	if keys := server.Keys(); len(keys) > 0 {
		t.Errorf("left in Redis: %q", keys)
	}
	a, b := trials[0].result, trials[1].result
	if a.Pages.Requests != b.Pages.Requests || a.Bystanders.Requests != b.Bystanders.Requests || a.Scans != b.Scans || a.Scans == 0 {
		t.Errorf("the rows had different loads:\n%#v\n%#v", a, b)
	}

	folder := t.TempDir()
	s := settings{from: filepath.Join(folder, "results.json"), chart: filepath.Join(folder, "drills.png")}
	if err := (&Report{Capacity: 100, Drills: tables(trials)}).write(s.from); err != nil {
		t.Fatal(err)
	}
	var tables strings.Builder
	if missed, err := run(t.Context(), s, &tables); missed != 1 || err != nil {
		t.Errorf("run = %d missed, %v; want 1", missed, err)
	}
	for _, want := range []string{"| Tiny | plain TTL cache |", "| Tiny | `Warm` |", "MISSED", "1 met, 1 missed"} {
		if !strings.Contains(tables.String(), want) {
			t.Errorf("no %q in:\n%s", want, &tables)
		}
	}
	if data, err := os.ReadFile(s.chart); !strings.Contains(string(data), "PNG") {
		t.Errorf("the chart is no PNG (%v)", err)
	}
}
