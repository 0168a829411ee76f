package core

import (
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/why"
)

// Stats are this instance's figures since New, except for those in Fleet.
type Stats struct {
	Routes []RouteStats // by name

	Gate    GateStats
	Refresh RefreshStats
	Memory  MemoryStats
	Redis   RedisStats
	Fleet   FleetStats
}

// GateStats describe the limits on fills, over all routes.
type GateStats struct {
	InFlight, Queued    int // fills under way, and requests that wait for their turn
	MaxConcurrent, Rate int // as in Origin, or 0 for no limit
}

// RefreshStats describe the queue of background refreshes.
type RefreshStats struct {
	Queued, Running int
	Dropped         uint64 // for want of room in the queue
}

// MemoryStats describe the entries in this process.
type MemoryStats struct {
	Entries              int
	Bytes, NotFoundBytes int64 // the first includes the second
	Limit                int64
	Evictions            uint64
}

// RedisStats describe this instance's use of Redis.
type RedisStats struct {
	Configured, Healthy bool
	Errors              uint64 // calls that failed or took too long
	Undelivered         int    // invalidations and filter ids that wait for it
	// InvalidationLag is the time from the start of an invalidation, on any
	// instance, to its effect on this one.
	InvalidationLag Histogram
	// Refusals are what Redis doesn't allow at present. Each was logged when it began.
	Refusals []RedisRefusal
}

// A RedisRefusal is a command that an ACL forbids, a write to a full server, or
// the like. Its texts are for people, and may change.
type RedisRefusal struct {
	What           string // completes "Redis refuses"
	Effect, Remedy string
	Total          bool // this instance can't use Redis at all
}

// FleetStats are as Redis last told them. Without Redis, this instance is the fleet.
type FleetStats struct {
	Namespace              string // Options.Namespace, or its default
	Instances              int
	Members                []Member    // up to 1,024 of the instances, by version and host
	Share                  float64     // see Cache.SetShare
	Ramp                   *RampStatus // the one that is running, on any instance, or nil
	Hits, Lookups          uint64      // cacheable requests without an origin call of their own, and all of them
	RedisBytes, RedisLimit int64       // the estimate that Options.MaxRedis limits, and that limit, or 0 for none
}

// A RampStatus says how far a running Cache.Ramp has come.
type RampStatus struct {
	Host string // of the instance that runs it
	Self bool   // that is this instance

	Step, Steps   int       // it is at step 2 of 5, say
	Share, Target float64   // of this step, and of the last
	Deadline      time.Time // zero if it has none
	Waiting       string    // completes "It is waiting for". It is for people, and may change.
}

// A Member is one instance of a fleet.
type Member struct {
	Host    string // empty if it runs a release of seawall that doesn't tell
	Version string // its Options.Version
	Self    bool   // it is this instance
}

// RouteStats are the figures of the routes with one name: Policy.Name, else the
// matched pattern, else "*".
type RouteStats struct {
	Name string

	// Each client request counts in one of these.
	Memory, Redis uint64            // a fresh copy from that layer
	Joined        uint64            // the response to another request's call
	Stale         uint64            // an expired copy
	NotFound      uint64            // a stored 404 or 410
	Miss          uint64            // a call of its own, through the gate
	Filtered      uint64            // 404 by Policy.Exists
	Limited       uint64            // 429 by Origin.ClientBudget
	Shed          uint64            // Policy.Fallback or 503
	Abandoned     uint64            // its client left while it waited
	Bypassed      map[string]uint64 // not cacheable, by the reason in Cache-Status

	SwitchedOff uint64 // of the Shed, those that Cache.SetShare kept from the origin

	// Latency is the time in and behind the cache. One memory hit in 64 is
	// timed, and counts 64 times.
	Latency Histogram

	Origin OriginStats
	Limit  LimitStats
	Audit  AuditStats
	Shadow *ShadowStats // nil unless its policy has Shadow
}

// LimitStats describe the limit that a route has found for itself. Where a mount
// can't see routes, they are summed over the shapes of its paths.
type LimitStats struct {
	Calls    int           // the most at once, or 0 while there is no sign of overload
	Queued   int           // requests that wait for their turn
	Wait     time.Duration // what the last of them can expect
	HeldBack bool          // the route overloads the origin, and the limit has lately made requests wait or refused them
}

// OriginStats describe a route's reads that reached the handler, uncacheable ones included.
type OriginStats struct {
	Calls            uint64 // that have ended
	Errors, NotFound uint64 // of those: 5xx, panics, timeouts and Fail; 404 and 410
	Background       uint64 // of those: refreshes, warm-ups and pins
	InFlight         int
	Latency          Histogram
}

// A Histogram counts durations.
type Histogram struct {
	Bounds []time.Duration // rising
	Counts []uint64        // Counts[i] is of those over Bounds[i-1] and up to Bounds[i]; the last has no bound
	Sum    time.Duration
}

// Stats returns the current figures. It asks nothing of Redis.
func (c *Cache) Stats() Stats {
	usage, status, o := c.store.Memory.Usage(), c.fleet.Status(), c.options
	s := Stats{
		Gate: GateStats{MaxConcurrent: max(o.Origin.MaxConcurrent, 0), Rate: max(o.Origin.Rate, 0)},
		Memory: MemoryStats{
			Entries: usage.Entries, Bytes: usage.Bytes, NotFoundBytes: usage.NotFoundBytes,
			Limit: max(o.MaxMemory, 0), Evictions: usage.Evictions,
		},
		Redis: RedisStats{
			Configured: status.Configured, Healthy: status.Healthy, Errors: status.Errors, Undelivered: status.Undelivered,
			InvalidationLag: histogram(&c.figures.InvalidationLag),
		},
		Fleet: FleetStats{
			Namespace: o.Namespace, Instances: c.fleet.Instances(), Share: c.origin.Switch.Share(), Hits: status.Tally.Hits, Lookups: status.Tally.Lookups,
			RedisBytes: status.Bytes, RedisLimit: status.Budget, Ramp: (*RampStatus)(status.Ramp),
		},
	}
	for _, r := range status.Refusals {
		s.Redis.Refusals = append(s.Redis.Refusals, RedisRefusal(r))
	}
	for _, p := range status.Peers {
		s.Fleet.Members = append(s.Fleet.Members, Member(p))
	}
	s.Gate.InFlight, s.Gate.Queued = c.origin.Load()
	s.Refresh.Queued, s.Refresh.Running, s.Refresh.Dropped = c.pool.Load()
	for _, route := range c.figures.Routes() {
		stats, limit := routeStats(route), c.origin.Route(route.Name).Status()
		stats.Limit = LimitStats{Calls: limit.Limit, Queued: limit.Queued, Wait: limit.Wait, HeldBack: limit.HeldBack}
		stats.Audit, stats.Shadow = c.auditStats(route), (*ShadowStats)(c.shadows.Report(route.Name))
		s.Routes, s.Gate.Queued = append(s.Routes, stats), s.Gate.Queued+limit.Queued
	}
	return s
}

func routeStats(m *observe.Route) RouteStats {
	s := RouteStats{
		Name: m.Name, Memory: m.Total(observe.Memory), Redis: m.Total(observe.Redis), Joined: m.Total(observe.Joined),
		Stale: m.Total(observe.Stale), NotFound: m.Total(observe.NotFound), Miss: m.Total(observe.Miss),
		Filtered: m.Total(observe.Filtered), Limited: m.Total(observe.Limited), Shed: m.Total(observe.Shed),
		Abandoned: m.Total(observe.Abandoned), Bypassed: map[string]uint64{}, Latency: histogram(&m.Latency),
		SwitchedOff: m.SwitchedOff.Load(),
	}
	for reason := range why.Count {
		if n := m.Bypassed[reason].Load(); n > 0 {
			s.Bypassed[reason.String()] = n
		}
	}
	s.Origin.Errors, s.Origin.NotFound = m.OriginErrors.Load(), m.OriginNotFound.Load()
	s.Origin.Background, s.Origin.InFlight = m.Background.Load(), int(m.InFlight.Load())
	s.Origin.Latency = histogram(&m.OriginLatency)
	for _, n := range s.Origin.Latency.Counts {
		s.Origin.Calls += n
	}
	return s
}

func histogram(h *observe.Histogram) Histogram {
	out := Histogram{Bounds: slices.Clone(observe.Bounds[:]), Sum: time.Duration(h.Micros.Load()) * time.Microsecond}
	for i := range h.Buckets {
		out.Counts = append(out.Counts, h.Buckets[i].Load())
	}
	return out
}

// A HotURL is a URL, and about how often it was asked for.
type HotURL struct {
	URL      string
	Requests uint64
}

// Hot returns up to n of the cached URLs that this instance's clients ask for
// most, the hottest first, in a form that Warm takes. It visits every entry in memory.
//
// Counts are estimates, and those of entries that have left memory are halved every
// 30 min. It tracks some 16,000 URLs of up to 1 KiB, and leaves out "not found",
// those under a Scope and those with a token.
func (c *Cache) Hot(n int) []HotURL {
	counts := c.store.Memory.Hot(n)
	urls := make([]HotURL, len(counts))
	for i, count := range counts {
		urls[i] = HotURL{count.Text, count.N}
	}
	return urls
}
