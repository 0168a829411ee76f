package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/example/drill/internal/load"
)

// A drill is one outage: a workload, and the caches that each face it.
type drill struct {
	name, title string
	workload
	rows []row
}

// A workload is what every row of a drill gets. Each starts with every page
// just cached.
type workload struct {
	instances int
	keys      int // product pages
	ttl       time.Duration
	length    time.Duration
	zipf      bool // the pages' popularity; otherwise uniform
	rates     rates
	faults    []fault
}

// A kind is a kind of request.
type kind int

const (
	page  kind = iota // a product that exists
	hot               // the sale page, which is slow to rebuild
	scan              // a product that doesn't exist, and is never asked for again
	write             // a change to a product, which invalidates its page
	kinds
)

// rates are requests a second, by kind.
type rates [kinds]int

// A fault is a time for which something is broken.
type fault struct {
	what     trouble
	from, to time.Duration
}

type trouble string

const (
	redisKilled trouble = "Redis killed"
	redisFrozen trouble = "Redis frozen"
	originDown  trouble = "origin down"
)

// A row is one way to cache a workload.
type row struct {
	name    string
	defence *defence // nil: a plain TTL cache
	limit   float64  // the lowest peak that arithmetic allows this defence; 0 if it doesn't say
	targets []target

	// Rows of one wave run at the same time, each with its own origin, instances
	// and keys. Without a wave, a row runs alone.
	wave string
	// sampled rows report the process's heap and goroutines over time.
	sampled bool
}

// A defence is how seawall is set up. The TTL is the workload's.
type defence struct {
	jitter   float64       // 0: none
	maxStale time.Duration // over 0: Logical, otherwise Mutex
	noMemory bool          // every hit comes from Redis
	warm     bool          // the pages come from Cache.Warm, not from visitors
	rate     int           // Origin.Rate
	filter   bool          // a Bloom filter feeds Policy.Exists
}

// slots is each instance's Origin.MaxConcurrent. Four instances fit the origin's pool.
const slots = 12

func (w workload) streams() []load.Stream {
	popular := load.Uniform(w.keys)
	if w.zipf {
		popular = load.Zipf(w.keys)
	}
	return []load.Stream{
		page:  {Rate: w.rates[page], Pick: popular},
		hot:   {Rate: w.rates[hot], Pick: load.Uniform(1)},
		scan:  {Rate: w.rates[scan], Pick: load.Unique(w.keys)},
		write: {Rate: w.rates[write], Pick: load.Uniform(w.keys)},
	}
}

func (w workload) String() string {
	parts := []string{fmt.Sprintf("%g s on %d instances, TTL %g s", w.length.Seconds(), w.instances, w.ttl.Seconds())}
	popularity := "uniform"
	if w.zipf {
		popularity = "Zipf"
	}
	for k, what := range [kinds]string{
		page:  fmt.Sprintf("requests/s for %d keys, %s", w.keys, popularity),
		hot:   fmt.Sprintf("requests/s for one key with a %g s rebuild", rebuild.Seconds()),
		scan:  "requests/s for missing ids that never repeat",
		write: "invalidations/s",
	} {
		if w.rates[k] > 0 {
			parts = append(parts, fmt.Sprint(w.rates[k], " ", what))
		}
	}
	const listed = 3
	for _, f := range w.faults[:min(len(w.faults), listed)] {
		parts = append(parts, fmt.Sprintf("%s %g-%g s", f.what, f.from.Seconds(), f.to.Seconds()))
	}
	if more := len(w.faults) - listed; more > 0 {
		parts = append(parts, fmt.Sprint(more, " more faults"))
	}
	return strings.Join(parts, "; ")
}

func (d *defence) policy(ttl time.Duration) core.Policy {
	p := core.Policy{TTL: ttl, Public: true, Jitter: -1}
	if d.jitter > 0 {
		p.Jitter = d.jitter
	}
	if d.maxStale > 0 {
		p.Refresh, p.MaxStale = core.Logical, d.maxStale
	}
	return p
}

func (d *defence) options() core.Options {
	o := core.Options{Origin: core.Origin{MaxConcurrent: slots, Rate: d.rate}}
	if d.noMemory {
		o.MaxMemory = -1
	}
	return o
}

func (d *defence) String() string {
	if d == nil {
		return "a plain TTL cache that the instances share"
	}
	parts := []string{"Mutex"}
	if d.maxStale > 0 {
		parts[0] = fmt.Sprintf("Logical, MaxStale %g s", d.maxStale.Seconds())
	}
	add := func(set bool, format string, args ...any) {
		if set {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(d.jitter > 0, "Jitter %g", d.jitter)
	add(d.jitter == 0, "no jitter")
	add(d.noMemory, "no local cache")
	add(d.warm, "Warm")
	add(d.filter, "Bloom filter at %g%%", 100*filterError)
	add(d.rate > 0, "Rate %d", d.rate)
	return fmt.Sprintf("%s, MaxConcurrent %d", strings.Join(parts, ", "), slots)
}
