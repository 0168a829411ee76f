package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/diagnose"
	"github.com/seawall/seawall/core/internal/why"
)

// maxRoutes is how many routes a tick keeps, which bounds the history.
const maxRoutes = 100

// An interval is the time between two samples. A starved process samples late,
// so counts are scaled to one second.
type interval time.Duration

func (i interval) of(before, after uint64) float64 {
	return float64(after-before) / time.Duration(i).Seconds()
}

// over counts the durations above one of the histograms' bounds.
func (i interval) over(bound time.Duration, before, after core.Histogram) float64 {
	sum := func(h core.Histogram) (n uint64) {
		for b := range h.Bounds {
			if h.Bounds[b] >= bound {
				n += h.Counts[b+1]
			}
		}
		return n
	}
	return i.of(sum(before), sum(after))
}

// tick returns what happened between two samples, and its sum over all routes.
func (i interval) tick(before, after *core.Stats) (t diagnose.Tick, total diagnose.Counts) {
	t = diagnose.Tick{
		Evictions:   i.of(before.Memory.Evictions, after.Memory.Evictions),
		Capped:      after.Gate.MaxConcurrent > 0 || after.Gate.Rate > 0,
		Share:       after.Fleet.Share,
		Switched:    before.Fleet.Share < 1 || after.Fleet.Share < 1,
		Redis:       after.Redis.Configured,
		RedisAway:   after.Redis.Configured && !after.Redis.Healthy,
		RedisFull:   after.Fleet.RedisLimit > 0 && after.Fleet.RedisBytes >= after.Fleet.RedisLimit-after.Fleet.RedisLimit/20,
		RedisErrors: i.of(before.Redis.Errors, after.Redis.Errors),
		Undelivered: after.Redis.Undelivered,
	}
	for _, r := range after.Redis.Refusals {
		t.Refusals = append(t.Refusals, diagnose.Refusal(r))
	}
	active := map[string]diagnose.Counts{}
	for _, r := range after.Routes {
		var old core.RouteStats
		if at, ok := slices.BinarySearchFunc(before.Routes, r.Name, byName); ok {
			old = before.Routes[at]
		}
		if len(t.Wrongs) < maxRoutes {
			t.Wrongs = append(t.Wrongs, wrongsOf(&r)...)
		}
		t.Switched = t.Switched || r.SwitchedOff > old.SwitchedOff
		if c := i.counts(&old, &r); weight(c) > 0 {
			active[r.Name] = c
			total.Add(c)
		}
	}
	t.Routes = map[string]diagnose.Counts{}
	for _, name := range busiest(active) {
		t.Routes[name] = active[name]
	}
	return t, total
}

func byName(r core.RouteStats, name string) int { return cmp.Compare(r.Name, name) }

func (i interval) counts(a, b *core.RouteStats) diagnose.Counts {
	c := diagnose.Counts{
		Fresh:    i.of(a.Memory+a.Redis, b.Memory+b.Redis),
		Stale:    i.of(a.Stale, b.Stale),
		NotFound: i.of(a.NotFound, b.NotFound),
		Waited:   i.of(a.Joined, b.Joined),
		Miss:     i.of(a.Miss, b.Miss),
		Shed:     i.of(a.Shed, b.Shed),
		Limited:  i.of(a.Limited, b.Limited),
		Filtered: i.of(a.Filtered, b.Filtered),
		Shadowed: i.of(a.Bypassed[why.Shadow.String()], b.Bypassed[why.Shadow.String()]),

		Calls:       i.of(a.Origin.Calls, b.Origin.Calls),
		Errors:      i.of(a.Origin.Errors, b.Origin.Errors),
		Missing:     i.of(a.Origin.NotFound, b.Origin.NotFound),
		Background:  i.of(a.Origin.Background, b.Origin.Background),
		Slow:        i.over(time.Second, a.Origin.Latency, b.Origin.Latency),
		CallSeconds: (b.Origin.Latency.Sum - a.Origin.Latency.Sum).Seconds() / time.Duration(i).Seconds(),
	}
	for reason, n := range b.Bypassed {
		if d := i.of(a.Bypassed[reason], n); d > 0 && diagnose.Unintended(reason) {
			c.Add(diagnose.Counts{Bypassed: d, Reasons: map[string]float64{reason: d}})
		}
	}
	c.InFlight, c.Limit, c.Queued, c.Wait = float64(b.Origin.InFlight), float64(b.Limit.Calls), float64(b.Limit.Queued), b.Limit.Wait
	if b.Limit.HeldBack {
		c.HeldBack = 1
	}

	// Who waits for another instance's call is answered from Redis. No plain
	// hit there may take over 100 ms, so the slow ones have waited.
	slow := i.over(100*time.Millisecond, a.Latency, b.Latency) - c.Waited - c.Miss - c.Shed - c.Bypassed - c.Shadowed
	waited := max(min(slow, i.of(a.Redis, b.Redis)), 0)
	c.Fresh, c.Waited = c.Fresh-waited, c.Waited+waited
	return c
}

// weight ranks routes. Load on the origin counts for more than hits.
func weight(c diagnose.Counts) float64 { return c.Reads() + 10*(c.Calls+c.Shed+c.InFlight+c.Queued) }

func busiest(routes map[string]diagnose.Counts) []string {
	names := slices.SortedFunc(maps.Keys(routes), func(a, b string) int {
		return cmp.Or(cmp.Compare(weight(routes[b]), weight(routes[a])), cmp.Compare(a, b))
	})
	return names[:min(len(names), maxRoutes)]
}
