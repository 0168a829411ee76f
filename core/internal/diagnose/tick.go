package diagnose

import (
	"slices"
	"time"
)

// A Tick is what happened on one instance in about a second.
type Tick struct {
	Routes    map[string]Counts // those that had anything to count
	Evictions float64           // from memory
	Capped    bool              // Origin.MaxConcurrent or Origin.Rate is set

	Serving  time.Duration // since the instance's first client request
	Share    float64       // of clients whose misses may reach the origin, at the end
	Switched bool          // the share was under 1 at some time in it

	Redis, RedisAway, RedisFull bool
	RedisErrors                 float64
	Undelivered                 int
	Refusals                    []Refusal

	Wrongs []Wrong
}

// A Refusal is something that Redis doesn't allow.
type Refusal struct {
	What, Effect, Remedy string
	Total                bool // Redis is of no use without it
}

// Counts are one route's figures over some ticks.
type Counts struct {
	// Each client's read counts in one of these.
	Fresh, Stale, NotFound float64 // a stored copy
	Waited                 float64 // for another request's call, on any instance
	Miss, Shed, Limited    float64
	Filtered, Bypassed     float64
	Shadowed               float64

	Reasons map[string]float64 // of the Bypassed

	// Calls are the origin calls that ended, and the next four are among them.
	Calls, Errors, Missing, Background, Slow float64

	CallSeconds float64
	HeldBack    float64 // the ticks in which the route's own limit was holding requests back

	// These are as they were at the end.
	InFlight, Limit, Queued float64
	Wait                    time.Duration
}

// Add adds d, which is the later of the two.
func (c *Counts) Add(d Counts) {
	c.Fresh += d.Fresh
	c.Stale += d.Stale
	c.NotFound += d.NotFound
	c.Waited += d.Waited
	c.Miss += d.Miss
	c.Shed += d.Shed
	c.Limited += d.Limited
	c.Filtered += d.Filtered
	c.Bypassed += d.Bypassed
	c.Shadowed += d.Shadowed
	c.Calls += d.Calls
	c.Errors += d.Errors
	c.Missing += d.Missing
	c.Background += d.Background
	c.Slow += d.Slow
	c.CallSeconds += d.CallSeconds
	c.HeldBack += d.HeldBack
	c.InFlight, c.Limit, c.Queued, c.Wait = d.InFlight, d.Limit, d.Queued, d.Wait
	for reason, n := range d.Reasons {
		if c.Reasons == nil {
			c.Reasons = map[string]float64{}
		}
		c.Reasons[reason] += n
	}
}

// Hits are the cacheable reads that needed no origin call of their own.
func (c *Counts) Hits() float64 { return c.Fresh + c.Stale + c.NotFound + c.Waited }

// Lookups are the reads that a hit rate is taken over.
func (c *Counts) Lookups() float64 { return c.Hits() + c.Miss + c.Shed }

// Reads are all of the clients' reads.
func (c *Counts) Reads() float64 {
	return c.Lookups() + c.Limited + c.Filtered + c.Bypassed + c.Shadowed
}

// absent estimates the reads of pages that exist but were not in the cache.
// Leaving out what was missing or failed keeps a scan and a broken origin from
// looking like an empty cache. The shed are taken to be like those that got in.
func (c *Counts) absent() float64 {
	return (c.Miss + c.Shed) * ratio(max(c.Calls-c.Errors-c.Missing, 0), c.Calls)
}

// refreshed estimates the expired pages that were rebuilt behind a stale copy.
// A warm-up has background calls too, but no stale answers.
func (c *Counts) refreshed() float64 { return min(c.Stale, max(c.Background-c.Errors, 0)) }

// pages are the reads of pages that exist.
func (c *Counts) pages() float64 { return c.Fresh + c.Stale + c.Waited + c.absent() }

// A span is some consecutive ticks, the oldest first.
type span []Tick

func (s span) last(n int) span   { return s[max(len(s)-n, 0):] }
func (s span) before(n int) span { return s[:max(len(s)-n, 0)] }
func (s span) now() *Tick        { return &s[len(s)-1] }

func (s span) rate(n float64) float64 { return ratio(n, float64(len(s))) }

func (s span) sum(route string) (c Counts) {
	for i := range s {
		d := s[i].Routes[route]
		if s[i].Switched {
			d.Shed = 0 // by the operator's choice, which says nothing of the load
		}
		c.Add(d)
	}
	return c
}

func (s span) total() (c Counts) {
	for i := range s {
		for _, d := range s[i].Routes {
			c.Add(d)
		}
	}
	return c
}

// cold reports whether the cache has not had long to fill, since the start or since the switch kept clients out.
func (s span) cold() bool {
	return s.now().Serving < coldStart || slices.ContainsFunc(s, func(t Tick) bool { return t.Switched })
}

// crowded reports whether new pages push others out, or find no room.
func (s span) crowded() bool {
	if s.now().Redis && !s.now().RedisAway {
		return s.now().RedisFull // what memory drops is still in Redis
	}
	var evictions float64
	for i := range s {
		evictions += s[i].Evictions
	}
	all := s.total()
	return evictions-all.Missing > all.absent()/2 // "not found" evicts only its own kind
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
