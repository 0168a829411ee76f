package limit

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// Every instance starts in the middle of the scan, with no baseline, and the
// database may already have a backlog.
func TestStartInMidOverload(t *testing.T) {
	for _, tt := range []struct {
		instances        int
		pool             discipline
		backlog, settled time.Duration
	}{
		{1, fifo, 0, 5 * second},
		{1, random, 0, 5 * second},
		{8, fifo, 0, time.Minute},
		{8, random, 0, time.Minute},
		{1, fifo, second, time.Minute},
		{1, random, second, time.Minute},
	}[:pick(3, 6)] {
		t.Run(fmt.Sprintf("%d on a %s pool with a backlog of %v", tt.instances, tt.pool, tt.backlog), func(t *testing.T) {
			note := worst(t)
			for seed := range pick[uint64](1, 8) {
				s := newSim(seed, tt.instances, []int{5, 20}[seed/4], tt.pool)
				sh := newShop(s, query, 0, tt.settled+20*second)
				for range int(sh.capacity * tt.backlog.Seconds()) {
					s.pools[0].query(query, func(Outcome) {})
				}
				sh.scan(disguises[seed%4], 0, sh.end)
				s.run()
				if f := note(sh.figures(tt.settled)); !f.onTarget(query) {
					t.Errorf("seed %d: %v", seed, f)
				}
			}
		})
	}
}

func TestLimitFollowsTheOriginsCapacity(t *testing.T) {
	const lost, back = 10 * second, 70 * second
	for seed := range pick[uint64](1, 12) {
		connections := []int{25, 50, 200}[seed/4]
		s := newSim(seed, []int{1, 8}[seed%2], connections, []discipline{fifo, random}[seed/2%2])
		capacity, h := float64(connections)/query.Seconds(), s.queries(query, 0)
		reads := s.send(&flow{route: "products", class: Uncacheable, handler: h}, 0.66*capacity, 0, back+15*second)
		writes := s.send(&flow{route: "orders", class: Exempt, handler: h}, 0.04*capacity, 0, back+15*second)
		s.at(lost, func() { s.pools[0].resize(connections / 5) })
		s.at(back, func() { s.pools[0].resize(connections) })
		var during, after Status
		s.at(lost+3*second, func() { during = s.status() })
		s.at(back+10*second, func() { after = s.status() })
		s.run()

		p99 := writes.results.between(lost+3*second, back).quantile(0.99)
		work := s.busy(lost+3*second, back) / float64(connections/5)
		recovered := reads.results.between(back+10*second, back+15*second)
		t.Logf("seed %d, pool of %d: at 3 s %d in flight, then writes' P99 %v and work %.0f%%; 10 s after recovery %+v, P99 %v",
			seed, connections, during.InFlight, p99.Round(ms), 100*work, after, recovered.quantile(0.99).Round(ms))
		if !during.HeldBack || p99 > 4*query || work < 0.85 {
			t.Errorf("seed %d: the limit didn't follow the loss", seed)
		}
		if recovered.answered() < 1 || recovered.quantile(0.99) > 4*query {
			t.Errorf("seed %d: the limit didn't follow the recovery", seed)
		}
	}
}

func TestInstanceThatJoinsDuringAScan(t *testing.T) {
	note := worst(t)
	for seed := range pick[uint64](1, 8) {
		s := newSim(seed, 8, 20, []discipline{random, fifo}[seed%2])
		all := s.instances
		s.instances = all[:6]
		s.at(15*second, func() { s.instances = all })
		sh := newShop(s, query, 0, 28*second)
		sh.scan(disguises[seed/2%4], scanStart, sh.end)
		s.run()
		if f := note(sh.figures(20 * second)); !f.onTarget(query) {
			t.Errorf("seed %d: %v", seed, f)
		}
	}
}

// The fleet's first calls are a backlog, which must drain before its trials end.
func TestColdStartInAHeavyFlood(t *testing.T) {
	const end = 20 * second
	for seed := range pick[uint64](1, 8) {
		instances := []int{4, 8}[seed/4]
		s := newSim(seed, instances, 2*instances, []discipline{fifo, random}[seed%2])
		capacity, h := float64(2*instances)/query.Seconds(), s.queries(query, 0.3)
		reads := s.send(&flow{route: "account", class: Uncacheable, handler: h}, 0.35*capacity, 0, end)
		writes := s.send(&flow{route: "orders", class: Exempt, handler: h}, 0.15*capacity, 0, end)
		s.send(&flow{route: "products", class: Unknown, handler: h}, 20*capacity, 0, end)
		s.run()
		if answered := slices.Concat(reads.results, writes.results).answered(); answered < 0.99 {
			t.Errorf("seed %d: %.1f%% of other requests answered", seed, 100*answered)
		}
	}
}
