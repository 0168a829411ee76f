package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A size is the full set or the shortened one. The latter has fewer keys,
// shorter lifetimes and less traffic, to suit the embedded Redis, and the same
// formulas for its targets. Its ratios to the plain cache are smaller, since
// they grow with the TTL.
type size bool

const (
	full  size = true
	short size = false
)

// by returns the value for a size.
func by[T any](s size, inFull, inShort T) T {
	if s == full {
		return inFull
	}
	return inShort
}

// jitter is the avalanche's. The other drills with a mass expiry use it too.
const jitter = 0.4

// catalog returns every drill.
func catalog(s size) []drill {
	return []drill{
		avalanche(s, false), avalanche(s, true),
		defences(s, false), defences(s, true),
		breakdown(s), penetration(s), redisLost(s), everything(s), soak(s),
	}
}

// choose returns the drills in a comma-separated list. An empty list means all but the soak.
func choose(all []drill, list string) ([]drill, error) {
	if list == "" {
		return slices.DeleteFunc(slices.Clone(all), func(d drill) bool { return d.name == "soak" }), nil
	}
	wanted := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	for _, name := range wanted {
		if !slices.Contains(names(all), name) {
			return nil, fmt.Errorf("there is no drill %q; choose from %s", name, strings.Join(names(all), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(d drill) bool { return !slices.Contains(wanted, d.name) }), nil
}

func names(drills []drill) (names []string) {
	for _, d := range drills {
		names = append(names, d.name)
	}
	return names
}

// newDrill names the Zipf repeat of a drill apart from the original.
func newDrill(name, title string, w workload, rows ...row) drill {
	if w.zipf {
		name, title = name+"-zipf", title+", Zipf"
	}
	return drill{name, title, w, rows}
}

// avalanche lets keys that were warmed together expire. It ends before any key
// can expire a second time.
func avalanche(s size, zipf bool) drill {
	w := workload{
		instances: 4, keys: by(s, 10_000, 1200), zipf: zipf,
		ttl:    by(s, 60*time.Second, 20*time.Second),
		length: by(s, 70*time.Second, 23*time.Second),
		rates:  rates{page: by(s, 10_000, 2000)},
	}
	limit := float64(w.keys) / (jitter * w.ttl.Seconds())
	return newDrill("avalanche", "Avalanche after a warm-up", w,
		row{name: "none", wave: by(s, "avalanche, none", "avalanche")},
		row{
			name: "seawall", wave: "avalanche",
			defence: &defence{jitter: jitter, warm: true}, limit: limit,
			targets: []target{peakWithin(1.25, limit, "keys ÷ spread"), answered(1), noOlderThan(w.ttl)},
		})
}

// defences adds the post-mortem's defences one by one. Its backup copy is Logical here.
func defences(s size, zipf bool) drill {
	w := workload{
		instances: 4, keys: by(s, 10_000, 300), zipf: zipf,
		ttl:    by(s, 30*time.Second, 6*time.Second),
		length: by(s, 200*time.Second, 40*time.Second),
		rates:  rates{page: by(s, 7800, 500)},
	}
	maxStale := 5 * w.ttl
	spread := float64(w.keys) / (jitter * w.ttl.Seconds())
	limit := float64(w.keys) / (w.ttl + maxStale).Seconds()
	// No refresh is due before the first expiry, and the last must be done by
	// TTL + MaxStale. That alone takes a rate of 1.11 × limit.
	rate := int(1.35 * limit)

	// The rows with a latency target run apart from those that load the machine.
	others := by(s, fmt.Sprint("defences ", zipf), "all defences")
	d := newDrill("defences", "The five defences compared", w,
		row{name: "none", wave: others},
		row{name: "jitter", wave: others, limit: spread, defence: &defence{jitter: jitter, noMemory: true}},
		row{name: "jitter + local cache", wave: others, limit: spread, defence: &defence{jitter: jitter}},
		row{name: "jitter + backup copy", wave: others, limit: limit, defence: &defence{jitter: jitter, noMemory: true, maxStale: maxStale}},
		row{
			name: "all defences", wave: by(s, "", "all defences"), limit: limit,
			defence: &defence{jitter: jitter, maxStale: maxStale, warm: true, rate: rate},
			targets: []target{
				peakWithin(1.5, limit, "keys ÷ (TTL + MaxStale)"), answered(1),
				p99Under(10 * time.Millisecond), noOlderThan(w.ttl + maxStale),
			},
		})
	if s == short && zipf { // the embedded Redis can't take all ten rows at once
		d.rows = slices.Delete(d.rows, 1, len(d.rows)-1)
	}
	return d
}

// breakdown lets one hot key expire, again and again.
func breakdown(s size) drill {
	w := workload{
		instances: 8,
		ttl:       by(s, 5*time.Second, 2*time.Second),
		length:    by(s, 25*time.Second, 11*time.Second),
		rates:     rates{hot: by(s, 10_000, 1000)},
	}
	maxStale := 2 * rebuild
	return newDrill("breakdown", "Breakdown of one hot key", w,
		row{name: "none", wave: by(s, "", "breakdown")},
		row{
			name: "Mutex", wave: by(s, "", "breakdown"), defence: &defence{},
			targets: []target{oneCallPerExpiry, answered(1), noOlderThan(w.ttl)},
		},
		row{
			name: "Logical", wave: by(s, "", "breakdown"), defence: &defence{maxStale: maxStale},
			targets: []target{oneCallPerExpiry, nobodyWaits, answered(1), noOlderThan(w.ttl + maxStale)},
		})
}

// penetration scans for ids that don't exist, while no real page expires.
func penetration(s size) drill {
	w := workload{
		instances: 4, keys: by(s, 10_000, 500), ttl: 5 * time.Minute,
		length: by(s, 30*time.Second, 6*time.Second),
		rates:  rates{page: by(s, 2000, 500), scan: 10_000},
	}
	return newDrill("penetration", "Penetration by missing ids", w,
		row{name: "none"},
		row{
			name: "seawall", defence: &defence{jitter: jitter, warm: true, filter: true},
			targets: []target{scanReachesAtMost(0.0002), answered(1)},
		})
}

// redisLost takes Redis away twice, each time while pages expire.
func redisLost(s size) drill {
	beat := by(s, 5*time.Second, time.Second)
	w := workload{
		instances: 4, keys: by(s, 10_000, 200), ttl: 4 * beat, length: 10 * beat,
		rates:  rates{page: by(s, 5000, 1000)},
		faults: []fault{{redisKilled, 2 * beat, 4 * beat}, {redisFrozen, 6 * beat, 8 * beat}},
	}
	return newDrill("redis", "Redis killed, then frozen", w,
		row{name: "none", wave: by(s, "", "redis")},
		row{
			name: "seawall", wave: by(s, "", "redis"), defence: &defence{jitter: jitter, warm: true},
			targets: []target{p99Under(150 * time.Millisecond), atOnceWithin(w.instances * slots), noOlderThan(w.ttl)},
		})
}

// everything kills Redis as the avalanche starts, under a scan and a sale.
func everything(s size) drill {
	beat := by(s, 5*time.Second, time.Second)
	w := workload{
		instances: 4, keys: by(s, 10_000, 200), ttl: 4 * beat, length: 12 * beat,
		rates:  by(s, rates{page: 5000, hot: 2000, scan: 3000}, rates{page: 1000, hot: 400, scan: 600}),
		faults: []fault{{redisKilled, 3 * beat, 5 * beat}, {redisFrozen, 8 * beat, 10 * beat}},
	}
	d := &defence{jitter: jitter, maxStale: 5 * w.ttl, warm: true, filter: true, rate: by(s, 500, 200)}
	return newDrill("everything", "All of them at once", w,
		row{name: "none", wave: by(s, "", "everything")},
		row{
			name: "seawall", wave: by(s, "", "everything"), defence: d,
			targets: []target{atOnceWithin(w.instances * slots), rateWithin(d.rate), answered(0.99), noOlderThan(w.ttl + d.maxStale)},
		})
}

// soak repeats one round of faults ten times, so that the heap and goroutines
// of a late round can be compared with those of an early one. It takes ten
// minutes in either size, because what the cache remembers for a minute or two
// would look like a leak in less.
func soak(s size) drill {
	const beat = 5 * time.Second
	const round = 12 * beat
	w := workload{
		instances: 4, keys: by(s, 10_000, 200), ttl: 4 * beat, length: 10 * round,
		rates: by(s, rates{page: 3000, hot: 500, scan: 1000, write: 20}, rates{page: 600, hot: 100, scan: 200, write: 10}),
	}
	for at := time.Duration(0); at < w.length; at += round {
		w.faults = append(w.faults,
			fault{redisKilled, at + 1*beat, at + 2*beat},
			fault{redisFrozen, at + 5*beat, at + 6*beat},
			fault{originDown, at + 9*beat, at + 10*beat})
	}
	d := &defence{jitter: jitter, maxStale: 5 * w.ttl, warm: true, filter: true, rate: by(s, 1000, 300)}
	return newDrill("soak", "Soak", w, row{
		name: "seawall", defence: d, sampled: true,
		targets: []target{flatHeap, flatGoroutines, atOnceWithin(w.instances * slots), noOlderThan(w.ttl + d.maxStale)},
	})
}
