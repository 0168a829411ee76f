package limit

import (
	"fmt"
	"testing"
	"time"
)

// harmless runs a scenario on a healthy origin over several seeds, and fails if
// any run refuses as much as 0.1% of its requests.
func harmless(t *testing.T, instances, connections int, scenario func(*sim) []*flow) {
	t.Helper()
	var most float64
	var slowest time.Duration
	for seed := range pick[uint64](1, 20) {
		s := newSim(seed, instances, connections, []discipline{random, fifo}[seed%2])
		flows := scenario(s)
		s.run()
		var all results
		for _, f := range flows {
			all = append(all, f.results...)
		}
		if all.refused() >= 0.001 {
			t.Errorf("seed %d: %.2f%% refused", seed, 100*all.refused())
		}
		most, slowest = max(most, all.refused()), max(slowest, flows[0].results.quantile(0.99))
	}
	t.Logf("at most %.3f%% refused, and a P99 of %v", 100*most, slowest.Round(ms))
}

// eachSetting runs a test with steady and noisy latencies, on one instance and
// on several, for a class that an open route limits and one that it doesn't.
func eachSetting(t *testing.T, test func(t *testing.T, instances int, sigma float64, class Class)) {
	type setting struct {
		instances int
		sigma     float64
		class     Class
	}
	short := []setting{{1, 0, Unknown}, {4, 1, Uncacheable}}
	for _, s := range pick(short, append(short, setting{1, 1, Unknown}, setting{4, 1, Unknown}, setting{8, 0, Uncacheable})) {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) { test(t, s.instances, s.sigma, s.class) })
	}
}

func TestNoHarmAtSeventyPercent(t *testing.T) {
	for _, connections := range []int{5, 50} {
		t.Run(fmt.Sprint("pool of ", connections), func(t *testing.T) {
			eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
				harmless(t, instances, connections, func(s *sim) []*flow {
					f := &flow{route: "products", class: class, handler: s.queries(query, sigma)}
					return []*flow{s.send(f, 0.7*float64(connections)/query.Seconds(), 0, 10*second+600*second/time.Duration(connections))}
				})
			})
		})
	}
}

func TestNoHarmToASlowRouteFromCold(t *testing.T) {
	eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
		harmless(t, instances, 2143, func(s *sim) []*flow {
			return []*flow{s.send(&flow{route: "reports", class: class, handler: s.queries(1500*ms, sigma)}, 1000, 0, 20*second)}
		})
	})
}

func TestNoHarmToManySlowMissesAtOnce(t *testing.T) {
	eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
		harmless(t, instances, 0, func(s *sim) []*flow {
			return []*flow{s.burst(&flow{route: "reports", class: class, handler: s.sleeps(1500*ms, sigma)}, 500, 0)}
		})
	})
}

// The route was last seen under a scan, and with a low limit.
func TestNoHarmToABurstAfterAnIdleHour(t *testing.T) {
	eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
		harmless(t, instances, 5, func(s *sim) []*flow {
			h := s.queries(query, sigma)
			s.send(&flow{route: "products", class: class, handler: h}, 20, 0, 5*second)
			s.send(&flow{route: "products", class: class, handler: h}, 750, 5*second, 10*second)
			s.at(time.Hour/2, func() { s.pools[0].resize(100) })
			f := &flow{route: "products", class: class, handler: h}
			s.burst(f, 1000, time.Hour)
			return []*flow{s.send(f, 1750, time.Hour, time.Hour+5*second)}
		})
	})
}

func TestNoHarmToARouteThatBecomesSlower(t *testing.T) {
	for _, tt := range []struct {
		from      time.Duration
		times     int
		perSecond float64
	}{{query, 2, 200}, {query, 3, 20}, {query, 3, 200}, {query, 10, 200}, {query, 50, 200}, {1500 * ms, 3, 200}} {
		t.Run(fmt.Sprintf("%v times %d at %v a second", tt.from, tt.times, tt.perSecond), func(t *testing.T) {
			eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
				slower := tt.from * time.Duration(tt.times)
				harmless(t, instances, int(tt.perSecond*slower.Seconds()/0.7)+1, func(s *sim) []*flow {
					h := s.switches(15*second, s.queries(tt.from, sigma), s.queries(slower, sigma))
					return []*flow{s.send(&flow{route: "products", class: class, handler: h}, tt.perSecond, 0, 40*second)}
				})
			})
		})
	}
}

func TestNoHarmToLongPollsAmongFastReads(t *testing.T) {
	for _, tt := range []struct {
		name         string
		reads, polls float64
		from, length time.Duration
	}{
		{"a few", 200, 10, 0, 30 * second},
		{"as many", 50, 50, 0, 30 * second},
		{"a sudden flood", 5, 100, 15 * second, 30 * second},
		{"a sudden flood of short ones", 5, 100, 15 * second, 3 * second},
	} {
		t.Run(tt.name, func(t *testing.T) {
			eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
				harmless(t, instances, 20, func(s *sim) []*flow {
					return []*flow{
						s.send(&flow{route: "events", class: class, handler: s.queries(query, sigma)}, tt.reads, 0, 60*second),
						s.send(&flow{route: "events", class: class, handler: s.sleeps(tt.length, sigma)}, tt.polls, tt.from, 60*second),
					}
				})
			})
		})
	}
}

func TestNoHarmFromMixedLatencies(t *testing.T) {
	eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
		harmless(t, instances, 38, func(s *sim) []*flow {
			return []*flow{
				s.send(&flow{route: "search", class: class, handler: s.queries(5*ms, sigma)}, 200, 0, 30*second),
				s.send(&flow{route: "search", class: class, handler: s.queries(500*ms, sigma)}, 50, 0, 30*second),
			}
		})
	})
}

func TestNoHarmFromFailuresThatLoadDoesNotCause(t *testing.T) {
	for _, share := range []float64{0.02, 0.2, 1} {
		t.Run(fmt.Sprint(share), func(t *testing.T) {
			eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
				harmless(t, instances, 20, func(s *sim) []*flow {
					well := s.queries(query, sigma)
					buggy := func(instance int, done func(Outcome)) {
						if s.rand.Float64() < share {
							s.after(5*ms, func() { done(Failed) })
						} else {
							well(instance, done)
						}
					}
					return []*flow{s.send(&flow{route: "products", class: class, handler: s.switches(5*second, well, buggy)}, 350, 0, 25*second)}
				})
			})
		})
	}
}

// Each page fetches a part of itself from its own server, and keeps its ticket
// while it waits.
func TestNoHarmToNestedRequests(t *testing.T) {
	for _, inner := range []string{"api", "page"} {
		t.Run(inner, func(t *testing.T) {
			harmless(t, 1, 20, func(s *sim) []*flow {
				api := &flow{route: inner, class: Unknown, handler: s.queries(query, 0.5)}
				page := &flow{route: "page", class: Unknown, handler: func(instance int, done func(Outcome)) { s.request(api, instance, done) }}
				return []*flow{s.burst(page, 400, 0), api}
			})
		})
	}
}

func TestStuckRouteGoesUnnoticedByOthers(t *testing.T) {
	s := newSim(1, 1, 10, random)
	stuck := s.switches(5*second, s.queries(query, 0), func(int, func(Outcome)) {})
	s.send(&flow{route: "stuck", class: Unknown, handler: stuck}, 100, 0, 30*second)
	others := s.send(&flow{route: "articles", class: Unknown, handler: s.queries(query, 0)}, 50, 0, 30*second)
	s.run()
	if rs := others.results; rs.answered() < 1 || rs.quantile(0.99) > 2*query {
		t.Errorf("%.1f%% answered, at a P99 of %v", 100*rs.answered(), rs.quantile(0.99))
	}
}

// A route's first answers are its fastest, and at first they lag the demand.
func TestNoHarmToABusyRouteFromCold(t *testing.T) {
	eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
		harmless(t, instances, 100, func(s *sim) []*flow {
			return []*flow{s.send(&flow{route: "products", class: class, handler: s.queries(query, sigma)}, 1500, 0, 7*second)}
		})
	})
}

// The route's first answers lag, and its queue must hold all that arrives in a trial.
func TestNoHarmToThousandsOfSlowMissesASecond(t *testing.T) {
	for _, tt := range []struct {
		mean      time.Duration
		perSecond float64
	}{{400 * ms, 2500}, {1500 * ms, 2500}, {400 * ms, 6000}}[:pick(2, 3)] {
		t.Run(fmt.Sprintf("%v at %v a second", tt.mean, tt.perSecond), func(t *testing.T) {
			harmless(t, 1, 0, func(s *sim) []*flow {
				return []*flow{s.send(&flow{route: "reports", class: Unknown, handler: s.sleeps(tt.mean, 0.5)}, tt.perSecond, 0, 8*second)}
			})
		})
	}
}

// With these seeds the route fails its audit, and the calls after the cut happen
// to be faster than those before it, by three to four and a half standard errors.
func TestNoHarmFromALuckyTrialOfANewRoute(t *testing.T) {
	for _, tt := range []struct {
		seed      uint64
		instances int
		mean      time.Duration
		perSecond float64
	}{{6, 1, 700 * ms, 200}, {10, 1, 500 * ms, 200}, {27, 4, 300 * ms, 500}} {
		s := newSim(tt.seed, tt.instances, 0, fifo)
		f := s.send(&flow{route: "reports", class: Uncacheable, handler: s.sleeps(tt.mean, 1)}, tt.perSecond, 0, 20*second)
		s.run()
		if refused := f.results.refused(); refused >= 0.001 {
			t.Errorf("seed %d: %.2f%% refused", tt.seed, 100*refused)
		}
	}
}

// Routes that are slow at the same time look like routes behind one queue.
func TestNoHarmToRoutesThatAreSlowTogether(t *testing.T) {
	for _, tt := range []struct {
		name          string
		before, after time.Duration
	}{{"from cold", 1500 * ms, 1500 * ms}, {"behind one dependency", query, 10 * query}} {
		t.Run(tt.name, func(t *testing.T) {
			eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
				harmless(t, instances, 0, func(s *sim) []*flow {
					h := s.switches(10*second, s.sleeps(tt.before, sigma), s.sleeps(tt.after, sigma))
					return []*flow{
						s.send(&flow{route: "products", class: class, handler: h}, 200, 0, 25*second),
						s.send(&flow{route: "search", class: class, handler: h}, 50, 0, 25*second),
						s.send(&flow{route: "reports", class: class, handler: h}, 10, 0, 25*second),
					}
				})
			})
		})
	}
}

// The database stops for a second, so a cut seems to have helped.
func TestNoHarmFromAStall(t *testing.T) {
	eachSetting(t, func(t *testing.T, instances int, sigma float64, class Class) {
		harmless(t, instances, 20, func(s *sim) []*flow {
			s.at(5*second, func() { s.pools[0].resize(0) })
			s.at(6*second, func() { s.pools[0].resize(20) })
			h := s.queries(query, sigma)
			return []*flow{
				s.send(&flow{route: "products", class: class, handler: h}, 300, 0, 20*second),
				s.send(&flow{route: "articles", class: class, handler: h}, 50, 0, 20*second),
			}
		})
	})
}

// A new route's answers lag each burst until it ends, though no call is late.
func TestBurstsOnANewRouteDoNotWait(t *testing.T) {
	for _, latency := range []time.Duration{20 * ms, 100 * ms, 400 * ms} {
		s := newSim(1, 1, 0, fifo)
		f := s.burst(&flow{route: "account", class: Uncacheable, handler: s.sleeps(latency, 0)}, 1, 0)
		for i := range time.Duration(8) {
			s.burst(f, 50, (i+1)*(latency+ms))
		}
		s.run()
		if slowest := f.results.quantile(1); slowest > latency {
			t.Errorf("a call of %v was answered after %v", latency, slowest)
		}
	}
}

// Its calls outlast the pace that is assumed until there is a baseline.
func TestSlowRouteWithLittleTrafficLearnsItsBaseline(t *testing.T) {
	s := newSim(1, 1, 0, fifo)
	s.send(&flow{route: "reports", class: Uncacheable, handler: s.sleeps(1500*ms, 0)}, 20, 0, 15*second)
	s.run()
	if base := s.instances[0].Route("reports").gate.control.base; base.cold() || base.typical().Round(ms) != 1500*ms {
		t.Errorf("a baseline of %v, cold: %v", base.typical(), base.cold())
	}
}
