package limit

import (
	"fmt"
	"testing"
	"time"
)

const (
	scanStart = 10 * second
	scanHeld  = scanStart + 2*second // the scan's third second, from when the targets apply
)

// A disguise is how a scan looks to the limiter.
type disguise struct {
	name    string
	class   Class
	clients int
}

var disguises = []disguise{
	{"plain from one", Unknown, 1},
	{"plain from many", Unknown, 0},
	{"uncacheable from one", Uncacheable, 1},
	{"uncacheable from many", Uncacheable, 0},
}

// A shop has steady traffic at a fifth of its database's capacity.
type shop struct {
	*sim
	connections          int
	capacity, sigma      float64
	query, end           time.Duration
	misses, writes, real *flow
}

func newShop(s *sim, query time.Duration, sigma float64, end time.Duration) *shop {
	sh := &shop{sim: s, connections: len(s.pools) * s.pools[0].size, query: query, sigma: sigma, end: end}
	sh.capacity = float64(sh.connections) / query.Seconds()
	h := s.queries(query, sigma)
	sh.misses = s.send(&flow{route: "articles", class: Unknown, handler: h}, 0.10*sh.capacity, 0, end)
	sh.writes = s.send(&flow{route: "orders", class: Exempt, handler: h}, 0.05*sh.capacity, 0, end)
	sh.real = s.send(&flow{route: "products", class: Known, handler: h}, 0.05*sh.capacity, 0, end)
	return sh
}

// scan scans the products at six times the database's capacity.
func (sh *shop) scan(d disguise, from, until time.Duration) *flow {
	f := &flow{route: "products", class: d.class, clients: d.clients, handler: sh.queries(sh.query, sh.sigma)}
	return sh.send(f, 6*sh.capacity, from, until)
}

// figures are how a shop's own traffic fared, or the worst of several such.
type figures struct {
	answered          float64 // the least of the three flows
	bystanders, pages time.Duration
	work              float64
}

func (f figures) String() string {
	return fmt.Sprintf("answered %.2f%%, bystanders' P99 %v, real pages' P99 %v, work %.1f%%",
		100*f.answered, f.bystanders.Round(ms), f.pages.Round(ms), 100*f.work)
}

func (sh *shop) figures(from time.Duration) figures {
	misses, writes := sh.misses.results.between(from, sh.end), sh.writes.results.between(from, sh.end)
	pages := sh.real.results.between(from, sh.end)
	return figures{
		answered:   min(misses.answered(), writes.answered(), pages.answered()),
		bystanders: max(misses.quantile(0.99), writes.quantile(0.99)),
		pages:      pages.quantile(0.99),
		work:       sh.busy(from, sh.end) / float64(sh.connections),
	}
}

// worst returns a function that takes figures. The worst are logged when t ends.
func worst(t *testing.T) func(figures) figures {
	w, runs := figures{answered: 1, work: 1}, 0
	t.Cleanup(func() { t.Logf("the worst of %d runs: %v", runs, w) })
	return func(f figures) figures {
		runs++
		w = figures{min(w.answered, f.answered), max(w.bystanders, f.bystanders), max(w.pages, f.pages), min(w.work, f.work)}
		return f
	}
}

// onTarget reports whether the figures meet every target for a scan. The calm
// P99 is taken to be one query, which is the least that it can be.
func (f figures) onTarget(query time.Duration) bool {
	return f.answered >= 0.99 && f.bystanders <= 4*query && f.pages <= max(second, 4*query) && f.work >= 0.85
}

// scanEnd makes a scan of a small pool last longer, so that its P99 rests on
// hundreds of requests.
func scanEnd(connections int) time.Duration {
	return scanHeld + max(6*second, 300*second/time.Duration(connections))
}

func TestScanLeavesOthersUnharmed(t *testing.T) {
	note, seed := worst(t), uint64(0)
	for _, connections := range pick([]int{5, 20}, []int{5, 10, 20, 50, 100, 500}) {
		for _, instances := range []int{1, 8} {
			for _, pool := range []discipline{fifo, random} {
				for _, d := range pick(disguises[1+connections/20%2:][:1], disguises) {
					seed++
					sh := newShop(newSim(seed, instances, connections, pool), query, 0, scanEnd(connections))
					sh.scan(d, scanStart, sh.end)
					sh.run()
					if f := note(sh.figures(scanHeld)); !f.onTarget(query) {
						t.Errorf("%s pool of %d, %d instances, %s, seed %d: %v", pool, connections, instances, d.name, seed, f)
					}
				}
			}
		}
	}
}

// Until the limit is proven, requests can only wait. From then on, and well before
// the first of them has waited for MaxWait, one that has no hope is told so at once.
func TestScanIsRefusedAtOnce(t *testing.T) {
	for seed := range pick[uint64](1, 8) {
		s := newSim(seed, []int{8, 1}[seed%2], 20, []discipline{fifo, random}[seed/2%2])
		sh := newShop(s, query, 0, scanStart+defaultWait)
		scan := sh.scan(disguises[seed/2%4], scanStart, sh.end)
		s.run()
		timedOut := scan.results.between(scanStart+3*second, sh.end).share(func(r result) bool { return r.refused && r.latency > 0 })
		t.Logf("seed %d: %.1f%% waited in vain", seed, 100*timedOut)
		if timedOut > 0.1 {
			t.Fail()
		}
	}
}

func TestScanOfInstancesWithTheirOwnPools(t *testing.T) {
	note := worst(t)
	for seed, d := range disguises {
		s := newSim(uint64(seed), 4, 5, random)
		for range 3 {
			s.pools = append(s.pools, &pool{sim: s, size: 5, discipline: random})
		}
		sh := newShop(s, query, 0, scanEnd(20))
		s.send(&flow{route: "products", class: d.class, clients: d.clients, handler: s.queries(query, 0)}, 2500, scanStart, sh.end)
		s.run()
		if f := note(sh.figures(scanHeld)); !f.onTarget(query) {
			t.Errorf("%s: %v", d.name, f)
		}
	}
}

func TestScanWithNoisyLatency(t *testing.T) {
	note := worst(t)
	for _, connections := range pick([]int{5, 20}, []int{5, 20, 100, 500}) {
		for _, instances := range []int{1, 8} {
			for seed := range pick[uint64](2, 20) {
				pool, d := []discipline{fifo, random}[seed%2], disguises[seed/2%4]
				sh := newShop(newSim(seed, instances, connections, pool), query, 1, scanEnd(connections))
				sh.scan(d, scanStart, sh.end)
				sh.run()
				if f := note(sh.figures(scanHeld)); f.answered < 0.99 {
					t.Errorf("%s pool of %d, %d instances, %s, seed %d: %v", pool, connections, instances, d.name, seed, f)
				}
			}
		}
	}
}

func TestScanOfSlowQueries(t *testing.T) {
	const slow = 400 * ms
	note := worst(t)
	for seed := range pick[uint64](2, 12) {
		s := newSim(seed, []int{1, 8}[seed%2], 40, []discipline{fifo, random}[seed/2%2])
		sh := newShop(s, slow, 0, 100*second)
		sh.scan(disguises[seed/4%4], 30*second, sh.end)
		s.run()
		if f := note(sh.figures(45 * second)); !f.onTarget(slow) {
			t.Errorf("seed %d: %v", seed, f)
		}
	}
}

// A scan's queries need not cost what the route's real ones do.
func TestScanThatChangesTheRoutesLatency(t *testing.T) {
	for _, cost := range pick([]time.Duration{10 * ms, 120 * ms}, []time.Duration{10 * ms, 60 * ms, 120 * ms}) {
		t.Run(cost.String(), func(t *testing.T) {
			note := worst(t)
			for seed := range pick[uint64](1, 8) {
				s := newSim(seed, []int{1, 8}[seed%2], 20, []discipline{fifo, random}[seed/2%2])
				sh := newShop(s, query, 0, pick(24*second, 30*second))
				f := &flow{route: "products", class: disguises[seed/2%4].class, handler: s.queries(cost, 0)}
				s.send(f, 6*20/cost.Seconds(), scanStart, sh.end)
				s.run()
				if f := note(sh.figures(scanStart + 10*second)); !f.onTarget(max(cost, query)) {
					t.Errorf("seed %d: %v", seed, f)
				}
			}
		})
	}
}

func TestScanOfTwoRoutes(t *testing.T) {
	note := worst(t)
	for seed := range pick[uint64](2, 8) {
		s := newSim(seed, []int{1, 8}[seed%2], 20, []discipline{fifo, random}[seed/2%2])
		sh := newShop(s, query, 0, 25*second)
		other := &flow{route: "reviews", class: Uncacheable, handler: s.queries(query, 0)}
		s.send(other, 0.05*sh.capacity, 0, scanStart)
		s.send(other, 2*sh.capacity, scanStart, sh.end)
		sh.scan(disguises[seed/2%4], scanStart, sh.end)
		s.run()
		if f := note(sh.figures(scanStart + 5*second)); !f.onTarget(query) {
			t.Errorf("seed %d: %v", seed, f)
		}
	}
}

// Such a pool can't be kept full without refusing bystanders, so less work is
// asked of it.
func TestScanOfAPoolThatRefuses(t *testing.T) {
	note := worst(t)
	for seed := range pick[uint64](1, 8) {
		s := newSim(seed, []int{1, 8}[seed%2], []int{20, 100}[seed/4], refusing)
		sh := newShop(s, query, 0, 25*second)
		sh.scan(disguises[seed/2%4], scanStart, sh.end)
		s.run()
		if f := note(sh.figures(scanHeld)); f.answered < 0.99 || f.work < 0.5 {
			t.Errorf("seed %d: %v", seed, f)
		}
	}
}

func TestHealthCheckIsAnsweredThroughAScanOfAMount(t *testing.T) {
	for name, format := range map[string]string{"ids": "/products/%[1]d", "slugs": "/products/%[2]s", "random": "/%[2]s", "deep": "/%[2]s/x%[1]d/%[2]s"} {
		s := newSim(1, 4, 10, random)
		path := func() string {
			word := make([]byte, 10)
			for i := range word {
				word[i] = byte('a' + s.rand.IntN(26))
			}
			return fmt.Sprintf(format, s.rand.Int(), word)
		}
		h := s.queries(query, 0)
		s.send(&flow{route: "/", path: path, class: Unknown, handler: h}, 20, 0, 5*second)
		s.send(&flow{route: "/", path: path, class: Uncacheable, handler: h}, 1500, 5*second, 15*second)
		health := s.send(&flow{route: "/", path: func() string { return "/healthz" }, class: Uncacheable, handler: h}, 10, 0, 15*second)
		s.run()
		rs := health.results.between(7*second, 15*second)
		t.Logf("%s: answered %.0f%%, P99 %v", name, 100*health.results.answered(), rs.quantile(0.99).Round(ms))
		if health.results.answered() < 1 || rs.quantile(0.99) > 4*query {
			t.Errorf("%s: the health check was held up", name)
		}
	}
}

func TestOtherClientsAndBackgroundWorkGetThroughAScan(t *testing.T) {
	s := newSim(1, 1, 10, fifo)
	sh := newShop(s, query, 0, 20*second)
	sh.scan(disguises[0], scanStart, sh.end)
	clients := s.send(&flow{route: "products", class: Unknown, handler: s.queries(query, 0)}, 20, scanHeld, sh.end)
	background := s.send(&flow{route: "products", class: Background, handler: s.queries(query, 0)}, 5, scanHeld, sh.end)
	s.run()
	for name, rs := range map[string]results{"other clients": clients.results, "background work": background.results} {
		if rs.answered() < 1 || rs.quantile(0.99) > second {
			t.Errorf("%s: %.1f%% answered, at a P99 of %v", name, 100*rs.answered(), rs.quantile(0.99))
		}
	}
}

// Many entries expire together, or a page that can't be stored is in demand.
func TestBurstOfMissesDoesNotReachTheOriginAtOnce(t *testing.T) {
	s := newSim(1, 1, 20, fifo)
	sh := newShop(s, query, 0, 15*second)
	burst := s.burst(&flow{route: "products", class: Known, handler: s.queries(query, 0)}, 1200, scanStart)
	most := 0
	for at := scanStart; at < sh.end; at += 10 * ms {
		s.at(at, func() { most = max(most, s.status().InFlight) })
	}
	s.run()
	if most > 2*fullBurst || burst.results.answered() < 1 {
		t.Errorf("%d calls at once, and %.1f%% answered", most, 100*burst.results.answered())
	}
}
