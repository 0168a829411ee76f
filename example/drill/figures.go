package main

import (
	"fmt"
	"time"

	"github.com/seawall/seawall/example/drill/internal/load"
)

// loadStep is the time between the points of Result.Load.
const loadStep = 250 * time.Millisecond

// figures reads the meters and tallies of a trial that has been played.
func (t *trial) figures() *Result {
	shop, db := t.fleet.shop, t.fleet.shop.origin
	calls := db.Waiting.Calls()
	r := &Result{
		Setup: t.row.setup, Tuning: t.row.tuning.String(),

		Bystanders: t.bystanders.figures(), Pages: t.pages.figures(), Uncached: t.byKind[rare].figures(),
		OtherRoute: t.byKind[browse].figures(), SignedIn: t.byKind[account].figures(), Writers: t.byKind[order].figures(),

		PeakCalls: calls.Peak(), PeakActive: db.Active.Most(), PeakWaiting: db.Waiting.Most(),
		PeakFills: shop.fills.Calls().Peak(), PeakRebuilds: shop.rebuilds.Calls().Peak(),
		CallsPerExpiry: shop.callsPerExpiry(t.start, firstExpiry(t.drill.ttl)),
		Scans:          int(t.scans.Load()), ScanCalls: int(shop.scanCalls.Load()),
	}
	for at := time.Duration(0); at <= t.drill.length; at += loadStep {
		r.Load = append(r.Load, calls.Rate(at))
	}
	return r
}

// doubts says where the machine, and not the cache, may have made the figures.
func (t *trial) doubts(pace *load.Pace, redisErrors uint64) (doubts []string) {
	add := func(set bool, format string, args ...any) {
		if set {
			doubts = append(doubts, fmt.Sprintf(format, args...))
		}
	}
	failures, warmup := t.fleet.shop.origin.Failures(), t.start.Sub(t.warming)
	add(!pace.KeptUp(), "the load fell behind: 1%% of requests started %v late or more, and %d were dropped", seconds(pace.Lag.Quantile(0.99)), pace.Dropped)
	add(redisErrors > 0 && len(t.drill.faults) == 0, "Redis fell behind: %d calls failed or took too long", redisErrors)
	add(failures > 0, "the database failed %d queries", failures)
	add(warmup > t.drill.ttl/2, "the warm-up took %v, so pages expired early in the run", seconds(warmup))
	return doubts
}
