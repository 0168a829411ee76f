package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// Package admin stages each failure against the real cache. These are the edges that are hard to stage.

// ticks returns n seconds of one route on an instance that has long been serving.
func ticks(n int, c Counts, changes ...func(*Tick)) []Tick {
	t := Tick{Routes: map[string]Counts{"r": c}, Serving: time.Hour, Share: 1}
	for _, change := range changes {
		change(&t)
	}
	return slices.Repeat([]Tick{t}, n)
}

func TestEdges(t *testing.T) {
	var (
		steady = Counts{Fresh: 990, Miss: 10, Calls: 10}
		empty  = Counts{Fresh: 100, Miss: 900, Calls: 900}
		slow   = Counts{Fresh: 990, Miss: 10, Calls: 10, Slow: 10, CallSeconds: 20}
		past   = ticks(60, steady)

		away     = func(t *Tick) { t.Redis, t.RedisAway = true, true }
		full     = func(t *Tick) { t.Redis, t.RedisFull = true, true }
		evicting = func(t *Tick) { t.Evictions = 900 }
		stalling = func(t *Tick) { t.Redis, t.RedisErrors = true, 50 }
		closed   = func(t *Tick) { t.Share, t.Switched = 0, true }
		roomy    = func(t *Tick) { t.Redis = true }
	)
	for name, c := range map[string]struct {
		ticks        [][]Tick
		want, advice string
	}{
		"no ticks":                             {},
		"a few misses":                         {ticks: [][]Tick{ticks(60, Counts{Fresh: 3}), ticks(90, Counts{Miss: 3, Calls: 3})}},
		"a route that was always slow":         {ticks: [][]Tick{ticks(60, slow)}},
		"one slow reply from Redis":            {ticks: [][]Tick{past, ticks(1, steady, away, stalling)}},
		"a Redis that keeps stalling":          {[][]Tick{past, ticks(5, steady, stalling)}, "redis-away", "network"},
		"an avalanche that is over":            {ticks: [][]Tick{past, ticks(10, empty), ticks(15, steady)}},
		"an avalanche that goes on":            {[][]Tick{past, ticks(50, empty)}, "avalanche", "Policy.Jitter"},
		"an avalanche that never ends":         {[][]Tick{past, ticks(70, empty)}, "capacity", "Policy.TTL"},
		"a refill after the origin was closed": {ticks: [][]Tick{past, ticks(70, Counts{Shed: 1000}, closed), ticks(70, empty)}},
		"pages that were pushed out":           {[][]Tick{past, ticks(20, empty, evicting)}, "capacity", "Options.MaxMemory"},
		"a full Redis":                         {[][]Tick{ticks(20, empty, full)}, "capacity", "Options.MaxRedis"},
		"a full memory before a roomy Redis":   {ticks: [][]Tick{ticks(20, empty, evicting, roomy)}},
		"pages that went with Redis":           {[][]Tick{past, ticks(5, empty, away)}, "avalanche redis-away", "went with Redis"},
		"a scan whose ids repeat":              {[][]Tick{past, ticks(10, Counts{Fresh: 990, NotFound: 900})}, "penetration", "spared"},
		"a small scan that is most of the load": {
			[][]Tick{past, ticks(10, Counts{Fresh: 990, Miss: 110, Calls: 110, Missing: 100})}, "penetration", "Policy.Exists",
		},
	} {
		var kinds []string
		found := Diagnose(slices.Concat(c.ticks...))
		for _, f := range found {
			kinds = append(kinds, string(f.Kind))
		}
		if strings.Join(kinds, " ") != c.want || len(found) > 0 && !strings.Contains(found[0].Advice, c.advice) {
			t.Errorf("%s: %+v; want %q with %q", name, found, c.want, c.advice)
		}
	}
}

func TestWaveIsLargeAndNew(t *testing.T) {
	for _, c := range []struct {
		minutes []int
		calls   float64
		want    string
	}{
		{nil, 0, "0 false"},
		{[]int{10, 5000}, 1, "1 false"},
		{[]int{10, 60_000, 10}, 10, "1 true"},
		{[]int{60_000, 60_000}, 1000, "0 false"},
	} {
		if got := fmt.Sprint(Wave(c.minutes, c.calls)); got != c.want {
			t.Errorf("Wave(%v, %v) = %s; want %s", c.minutes, c.calls, got, c.want)
		}
	}
}
