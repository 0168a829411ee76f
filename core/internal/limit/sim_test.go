package limit

import (
	"flag"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

var (
	long      = flag.Bool("long", false, "run the whole matrix of simulations")
	firstSeed = flag.Uint64("seed", 0, "the first seed, from which each test counts its own")
)

func TestMain(m *testing.M) {
	// The simulations make a lot of garbage and keep little.
	debug.SetGCPercent(800)
	m.Run()
}

const (
	ms     = time.Millisecond
	second = time.Second

	query       = 40 * ms     // what a query takes, unless a test says otherwise
	defaultWait = 5 * second  // the MaxWait of every request
	poolTimeout = 10 * second // a call that has waited this long for a connection fails
	clockSkew   = 100 * ms    // the instances' wall clocks differ by up to this
)

// pick returns the cases for the default run, or those for -long.
func pick[T any](short, all T) T {
	if *long {
		return all
	}
	return short
}

// A sim is a discrete-event simulation of some instances and their database.
// It drives each route's gate as Acquire, Done and the route's timer do.
type sim struct {
	rand             *rand.Rand
	now              time.Duration
	events           events
	sequence         int
	instances        []*Limiter
	pools            []*pool // one that all share, or one for each instance
	waits, poolWaits deadlines
	timers           map[*Route]clock.Time
}

func newSim(seed uint64, instances, connections int, d discipline) *sim {
	s := &sim{rand: rand.New(rand.NewPCG(*firstSeed+seed, 1)), timers: make(map[*Route]clock.Time)}
	s.waits.delay, s.poolWaits.delay = defaultWait, poolTimeout
	s.pools = []*pool{{sim: s, size: connections, discipline: d}}
	epoch := time.Unix(1_800_000_000, s.rand.Int64N(int64(time.Minute)))
	for range instances {
		l := New(clock.New(), 0, defaultWait)
		start := epoch.Add(time.Duration(s.rand.Int64N(int64(clockSkew))))
		l.wall = func(t clock.Time) time.Time { return start.Add(time.Duration(t)) }
		s.instances = append(s.instances, l)
	}
	return s
}

func (s *sim) clock() clock.Time { return clock.Time(s.now) }

func (s *sim) at(t time.Duration, do func()) {
	s.sequence++
	s.events.push(event{t, s.sequence, do})
}

func (s *sim) after(d time.Duration, do func()) { s.at(s.now+d, do) }

// run goes on until every request has had its answer.
func (s *sim) run() {
	for len(s.events) > 0 {
		e := s.events.pop()
		s.now = e.at
		e.do()
	}
}

func (s *sim) setTimer(r *Route) {
	at := r.gate.wakeAt()
	if set, ok := s.timers[r]; at == never || ok && set <= at {
		return
	}
	s.timers[r] = at
	s.at(time.Duration(at), func() {
		if s.timers[r] == at {
			delete(s.timers, r)
			r.gate.advance(s.clock())
			s.setTimer(r)
		}
	})
}

// status sums the status of the products route over the instances.
func (s *sim) status() (sum Status) {
	for _, l := range s.instances {
		r := l.Route("products")
		r.gate.advance(s.clock())
		st := r.gate.status(s.clock())
		sum.Limit += st.Limit
		sum.InFlight += st.InFlight
		sum.Queued += st.Queued
		sum.HeldBack = sum.HeldBack || st.HeldBack
	}
	return sum
}

// A handler does a request's work on an instance, and calls done when it ends.
type handler func(instance int, done func(Outcome))

// logNormal returns a duration with the given mean. Its logarithm has a
// standard deviation of sigma.
func (s *sim) logNormal(mean time.Duration, sigma float64) time.Duration {
	return time.Duration(float64(mean) * math.Exp(sigma*s.rand.NormFloat64()-sigma*sigma/2))
}

// queries returns a handler that makes one query.
func (s *sim) queries(mean time.Duration, sigma float64) handler {
	return func(instance int, done func(Outcome)) {
		s.pools[instance%len(s.pools)].query(s.logNormal(mean, sigma), done)
	}
}

// sleeps returns a handler that takes its time without using the database.
func (s *sim) sleeps(mean time.Duration, sigma float64) handler {
	return func(_ int, done func(Outcome)) { s.after(s.logNormal(mean, sigma), func() { done(OK) }) }
}

// switches returns a handler that is one handler until a moment, and then another.
func (s *sim) switches(at time.Duration, before, after handler) handler {
	return func(instance int, done func(Outcome)) {
		if s.now < at {
			before(instance, done)
		} else {
			after(instance, done)
		}
	}
}

// A flow is requests of one kind, and what became of them.
type flow struct {
	route   string
	path    func() string // if set, the route is split by Shape
	class   Class
	known   bool
	clients int // how many clients they come from; 0 means a new one each time
	handler handler
	results results
}

// send sends Poisson arrivals to random instances, between two moments.
func (s *sim) send(f *flow, perSecond float64, from, until time.Duration) *flow {
	var next func(after time.Duration)
	next = func(after time.Duration) {
		if at := after + time.Duration(s.rand.ExpFloat64()/perSecond*float64(second)); at < until {
			s.at(at, func() {
				s.request(f, s.rand.IntN(len(s.instances)), func(Outcome) {})
				next(at)
			})
		}
	}
	next(from)
	return f
}

// burst sends n requests at one moment.
func (s *sim) burst(f *flow, n int, at time.Duration) *flow {
	s.at(at, func() {
		for i := range n {
			s.request(f, i%len(s.instances), func(Outcome) {})
		}
	})
	return f
}

func (s *sim) request(f *flow, instance int, done func(Outcome)) {
	r := s.instances[instance].Route(f.route)
	if f.path != nil {
		r = r.shape(s.clock(), f.path())
	}
	t := &Ticket{route: r, request: Request{Class: f.class, Known: f.known, Client: s.rand.Uint64(), MaxWait: defaultWait}}
	if f.clients > 0 {
		t.request.Client %= uint64(f.clients)
	}
	arrived := s.now
	end := func(o Outcome) {
		f.results = append(f.results, result{arrived, s.now - arrived, o == OK, t.stage == refused})
		done(o)
	}
	proceed := func() {
		if t.stage == refused {
			end(Failed)
			return
		}
		r.gate.start(s.clock(), t)
		f.handler(instance, func(o Outcome) {
			r.gate.finish(s.clock(), t, o)
			s.setTimer(r)
			end(o)
		})
	}

	r.gate.arrive(s.clock(), t)
	s.setTimer(r)
	if t.stage != queued {
		proceed()
		return
	}
	t.wake = func() { s.after(0, proceed) }
	s.waits.add(s, func() {
		if t.stage == queued {
			r.gate.withdraw(t)
			proceed()
		}
	})
}

type result struct {
	arrived, latency  time.Duration
	answered, refused bool
}

type results []result

// between returns the results of the requests that arrived between two moments.
func (rs results) between(from, until time.Duration) results {
	return slices.DeleteFunc(slices.Clone(rs), func(r result) bool { return r.arrived < from || r.arrived >= until })
}

func (rs results) share(of func(result) bool) float64 {
	n := 0
	for _, r := range rs {
		if of(r) {
			n++
		}
	}
	return float64(n) / float64(len(rs))
}

func (rs results) answered() float64 { return rs.share(func(r result) bool { return r.answered }) }
func (rs results) refused() float64  { return rs.share(func(r result) bool { return r.refused }) }

// quantile returns a quantile of the latency of the answered requests.
func (rs results) quantile(q float64) time.Duration {
	var latencies []time.Duration
	for _, r := range rs {
		if r.answered {
			latencies = append(latencies, r.latency)
		}
	}
	if len(latencies) == 0 {
		return 0
	}
	slices.Sort(latencies)
	return latencies[int(math.Ceil(q*float64(len(latencies))))-1]
}
