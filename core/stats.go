package core

import (
	"maps"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/why"
)

// Stats are this instance's figures since New, except for those in Fleet.
type Stats struct {
	Routes []RouteStats // by name

	Gate struct {
		InFlight, Queued    int // fills that hold a slot, and requests that wait for one
		MaxConcurrent, Rate int // as in Origin, or 0 for no limit
	}
	Refresh struct {
		Queued, Running int
		Dropped         uint64 // for want of room in the queue
	}
	Memory struct {
		Entries              int
		Bytes, NotFoundBytes int64 // the first includes the second
		Limit                int64
		Evictions            uint64
	}
	Redis struct {
		Configured, Healthy bool
		Errors              uint64 // calls that failed or took too long
		Undelivered         int    // invalidations and filter ids that wait for it
		// InvalidationLag is the time from the start of an invalidation, on
		// any instance, to its effect on this one.
		InvalidationLag Histogram
	}
	// Fleet is as Redis last told it. Without Redis, this instance is the fleet.
	Fleet struct {
		Instances              int
		Share                  float64 // see Cache.SetShare
		Hits, Lookups          uint64  // cacheable requests without an origin call of their own, and all of them
		RedisBytes, RedisLimit int64   // the estimate that Options.MaxRedis limits, and that limit, or 0 for none
	}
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
	Bypassed      map[string]uint64 // not cacheable, by the reason in Cache-Status

	// Latency is the time in and behind the cache. One memory hit in 64 is
	// timed, and counts 64 times.
	Latency Histogram

	// Origin is the reads that reached the handler, uncacheable ones included.
	Origin struct {
		Calls            uint64 // that have ended
		Errors, NotFound uint64 // of those: 5xx, panics and timeouts; 404 and 410
		Background       uint64 // of those: refreshes, warm-ups and pins
		InFlight         int
		Latency          Histogram
	}
}

// A Histogram counts durations.
type Histogram struct {
	Bounds []time.Duration // rising
	Counts []uint64        // Counts[i] is of those over Bounds[i-1] and up to Bounds[i]; the last has no bound
	Sum    time.Duration
}

// Stats returns the current figures. It asks nothing of Redis.
func (c *Cache) Stats() Stats {
	var s Stats
	meters := c.registry.allMeters()
	for _, name := range slices.Sorted(maps.Keys(meters)) {
		s.Routes = append(s.Routes, routeStats(name, meters[name]))
	}
	s.Gate.InFlight, s.Gate.Queued = c.origin.fills.Load()
	s.Gate.MaxConcurrent, s.Gate.Rate = max(c.origin.MaxConcurrent, 0), max(c.origin.Rate, 0)
	s.Refresh.Queued, s.Refresh.Running, s.Refresh.Dropped = c.background.queue.Load()

	usage := c.memory.Usage()
	s.Memory.Entries, s.Memory.Bytes, s.Memory.NotFoundBytes = usage.Entries, usage.Bytes, usage.NotFoundBytes
	s.Memory.Limit, s.Memory.Evictions = max(c.options.MaxMemory, 0), usage.Evictions

	s.Redis.InvalidationLag = histogram(&c.lag)
	s.Fleet.Instances, s.Fleet.Share = 1, c.origin.currentShare()
	s.Fleet.Hits, s.Fleet.Lookups = c.tally()
	if c.fleet != nil {
		status := c.fleet.Status()
		s.Redis.Configured, s.Redis.Healthy = true, status.Healthy
		s.Redis.Errors, s.Redis.Undelivered = status.Errors, status.Undelivered
		s.Fleet.Instances, s.Fleet.RedisBytes, s.Fleet.RedisLimit = status.Instances, status.Bytes, status.Budget
		if c.options.MaxRedis < 0 {
			s.Fleet.RedisLimit = 0
		}
	}
	return s
}

func routeStats(name string, m *meter.Route) RouteStats {
	s := RouteStats{
		Name: name, Memory: m.Total(meter.Memory), Redis: m.Total(meter.Redis), Joined: m.Total(meter.Joined),
		Stale: m.Total(meter.Stale), NotFound: m.Total(meter.NotFound), Miss: m.Total(meter.Miss),
		Filtered: m.Total(meter.Filtered), Limited: m.Total(meter.Limited), Shed: m.Total(meter.Shed),
		Bypassed: map[string]uint64{}, Latency: histogram(&m.Latency),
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

func histogram(h *meter.Histogram) Histogram {
	out := Histogram{Bounds: slices.Clone(meter.Bounds[:]), Sum: time.Duration(h.Micros.Load()) * time.Microsecond}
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
// most, the hottest first, in a form that Warm takes. Older traffic counts for
// less, and URLs under a Scope are left out. It visits every entry in memory.
func (c *Cache) Hot(n int) []HotURL {
	counts := c.memory.Hot(n)
	urls := make([]HotURL, len(counts))
	for i, count := range counts {
		urls[i] = HotURL{count.Text, count.N}
	}
	return urls
}
