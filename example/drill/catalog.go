package main

import "time"

// catalog returns every drill, scaled to a database.
func catalog(c capacity) []drill {
	return []drill{
		avalanche(c), expiries(c, false), expiries(c, true), breakdown(c),
		penetration(c), disguised(c), redisLost(c), deploy(c), everything(c), soak(c),
	}
}

const (
	// lead is the calm before an outage that needn't wait for an expiry.
	lead = 3 * time.Second
	// tail is the rate of requests for products that aren't cached.
	tail = 0.05
	// wideJitter is that of the tuned rows.
	wideJitter = 0.4
)

// firstExpiry is when the default jitter may end a page that was cached at the start.
func firstExpiry(ttl time.Duration) time.Duration {
	return time.Duration(float64(ttl) * (1 - defaultJitter))
}

// avalanche lets pages that were cached together expire.
func avalanche(c capacity) drill {
	const ttl = 20 * time.Second
	w := workload{
		capacity: c, instances: 4, keys: c.times(6), ttl: ttl, onset: firstExpiry(ttl), length: 28 * time.Second,
		rates: rates{popular: 10, rare: tail},
	}
	even := float64(w.keys) / (wideJitter * ttl.Seconds())
	return drill{name: "avalanche", title: "Pages cached together expire", workload: w, wave: 1, rows: []row{
		plainRow,
		defaultsRow(w),
		tunedRow(w, tuning{jitter: wideJitter, warm: true}, rebuildsWithin(1.25, even, "keys ÷ spread"), pagesAnswered(1)),
	}}
}

// expiries goes on for several TTLs. Its tuned row has all the defences that the
// post-mortems list, and buys a low load with old answers.
func expiries(c capacity, zipf bool) drill {
	const ttl, maxStale = 6 * time.Second, 30 * time.Second
	w := workload{
		capacity: c, instances: 4, keys: c.times(1.5), zipf: zipf, ttl: ttl, onset: firstExpiry(ttl), length: 40 * time.Second,
		rates: rates{popular: 2.5},
	}
	// No refresh is due before the first expiry, and the last must be done by
	// TTL + MaxStale. That alone takes 1.11 times the even rate. Rate is for all
	// routes, and the bystanders' misses come at random, so they get the same margin.
	even := float64(w.keys) / (ttl + maxStale).Seconds()
	all := tuning{jitter: wideJitter, maxStale: maxStale, warm: true, rate: int(1.35 * (even + float64(w.rate(browse))/2))}

	d := drill{name: "expiries", title: "Pages expire again and again", workload: w, wave: 1, rows: []row{
		plainRow,
		defaultsRow(w),
		tunedRow(w, all, fillsWithinRate(all.rate), pagesAnswered(1), p99Under(10*time.Millisecond)),
	}}
	if zipf {
		d.name, d.title, d.repeat = d.name+"-zipf", d.title+", Zipf", true
	}
	return d
}

// breakdown lets one hot page expire.
func breakdown(c capacity) drill {
	const ttl = 4 * time.Second
	w := workload{capacity: c, instances: 8, ttl: ttl, onset: firstExpiry(ttl), length: 15 * time.Second, rates: rates{hot: 5}}
	return drill{name: "breakdown", title: "One hot page expires", workload: w, wave: 1, rows: []row{
		plainRow,
		defaultsRow(w, oneCallPerExpiry, pagesAnswered(1)),
		tunedRow(w, tuning{maxStale: 6 * time.Second}, oneCallPerExpiry, pagesAnswered(1), nobodyWaits),
	}}
}

// scanned is a site on which no popular page expires, under a scan of one kind.
func scanned(c capacity, k kind) workload {
	w := workload{
		capacity: c, instances: 4, keys: c.times(2.5), ttl: 5 * time.Minute, onset: lead, length: lead + 15*time.Second,
		rates: rates{popular: 2.5, rare: tail},
	}
	w.rates[k] = 5
	return w
}

// penetration scans for ids that don't exist.
func penetration(c capacity) drill {
	w := scanned(c, scan)
	return drill{name: "scan", title: "A scan of missing ids", workload: w, wave: 2, rows: []row{
		plainRow,
		defaultsRow(w),
		tunedRow(w, tuning{filter: true}, scanReachesAtMost(0.0002, w), pagesAnswered(1)),
	}}
}

// disguised is a scan that can't be told from visitors by its address, or be cached.
func disguised(c capacity) drill {
	w := scanned(c, disguisedScan)
	return drill{name: "disguised", title: "A disguised scan", workload: w, wave: 2, rows: []row{plainRow, defaultsRow(w)}}
}

// redisLost takes Redis away twice, each time while pages expire. Without it each
// instance fills for itself, which on average takes 0.4 of the capacity.
func redisLost(c capacity) drill {
	const beat = 2500 * time.Millisecond
	w := workload{
		capacity: c, instances: 4, keys: c.times(1), ttl: 4 * beat, onset: 2 * beat, length: 10 * beat,
		rates:  rates{popular: 5, rare: tail},
		faults: []fault{{redisKilled, 2 * beat, 4 * beat}, {redisFrozen, 6 * beat, 8 * beat}},
	}
	return drill{name: "redis", title: "Redis is killed, then frozen", workload: w, wave: 2, rows: []row{plainRow, defaultsRow(w)}}
}

// deploy replaces every instance at once, by a version that has nothing cached.
func deploy(c capacity) drill {
	w := workload{
		capacity: c, instances: 4, keys: c.times(10), zipf: true, ttl: 5 * time.Minute, onset: lead, length: lead + 17*time.Second,
		rates: rates{popular: 10, rare: tail}, deploy: true,
	}
	return drill{name: "deploy", title: "A cold start after a deploy", workload: w, wave: 2, rows: []row{
		plainRow,
		defaultsRow(w),
		tunedRow(w, tuning{warmDeploy: true}, pagesAnswered(0.99)),
	}}
}

// everything kills Redis as pages start to expire, under a scan and a sale.
func everything(c capacity) drill {
	const beat = 2 * time.Second
	w := workload{
		capacity: c, instances: 4, keys: c.times(1), ttl: 4 * beat, onset: lead, length: 12 * beat,
		rates:  rates{popular: 5, rare: tail, hot: 2, scan: 3},
		faults: []fault{{redisKilled, 3 * beat, 5 * beat}, {redisFrozen, 8 * beat, 10 * beat}},
	}
	all := tuning{jitter: wideJitter, maxStale: 5 * w.ttl, warm: true, filter: true}
	return drill{name: "everything", title: "Expiries, a hot page, a scan and no Redis", workload: w, wave: 2, rows: []row{
		plainRow,
		defaultsRow(w),
		tunedRow(w, all, pagesAnswered(0.99)),
	}}
}

// soak repeats one round of faults ten times, so that the heap and goroutines
// of a late round can be compared with those of an early one. In less time,
// what the cache remembers for a minute or two would look like a leak.
//
// It has no target for bystanders, since the origin is down for a twelfth of it.
func soak(c capacity) drill {
	const beat = 5 * time.Second
	const round = 12 * beat
	w := workload{
		capacity: c, instances: 4, keys: c.times(2), ttl: 4 * beat, length: 10 * round,
		rates: rates{popular: 5, rare: tail, hot: 1, scan: 2},
	}
	for at := time.Duration(0); at < w.length; at += round {
		w.faults = append(w.faults,
			fault{redisKilled, at + 1*beat, at + 2*beat},
			fault{redisFrozen, at + 5*beat, at + 6*beat},
			fault{originDown, at + 9*beat, at + 10*beat})
	}
	return drill{name: "soak", title: "Soak", workload: w, wave: 3, soak: true, rows: []row{
		{setup: defaults, targets: []target{flatHeap, flatGoroutines, noOlderThan(w.ttl)}},
	}}
}
