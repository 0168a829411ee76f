package core

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/why"
)

// An Inspection says what the cache holds for a request. It has nothing of the
// response but its status and size.
type Inspection struct {
	Route  string // empty if the request reached no cached route
	Layer  string // "memory" or "redis"; empty if nothing is stored
	Reason string // why nothing is stored

	Status, Size int
	Pinned       bool
	Stored       time.Time
	FreshUntil   time.Time
	StaleUntil   time.Time // the end of its use as a stale copy or a backup

	// Headers are the request headers in the key. A request with other values
	// has another entry.
	Headers []string
}

// Inspect sends a background request for url, which has the given header, as
// far as the cache. A cached route's handler is not called. Any other's is.
// The URL must be absolute, unless the route's policy has IgnoreHost.
func (c *Cache) Inspect(ctx context.Context, url string, header http.Header) (Inspection, error) {
	j, err := c.newJob(inspectJob, Site{Header: header}, url)
	if err != nil {
		return Inspection{}, err
	}
	r := c.send(ctx, j)
	if r.err != nil {
		return Inspection{}, fmt.Errorf("seawall: inspect: %w", r.err)
	}
	var in Inspection
	if x := r.exchange; x != nil {
		in.Route = x.route.label
		in.Headers = x.keyedHeaders()
	}
	if err := r.failure(); err != nil {
		in.Reason = err.Error()
	} else if e := r.entry; e == nil {
		in.Reason = r.exchange.absence()
	} else {
		in.Layer, in.Status, in.Size, in.Pinned = "memory", e.Status, len(e.Body), e.Is(entry.Pinned) && c.pins.has([]byte(r.key))
		if r.exchange.copy.source == meter.Redis {
			in.Layer = "redis"
		}
		in.Stored = c.clock.Wall(e.Born)
		in.FreshUntil = in.Stored.Add(e.Expires.Sub(e.Born))
		in.StaleUntil = in.FreshUntil.Add(max(e.Stale, e.Backup))
	}
	return in, nil
}

func (x *exchange) inspect() Result {
	if !x.current() {
		x.load()
	}
	x.job.report(jobResult{entry: x.copy.Entry, key: x.key, exchange: x})
	return Result{}
}

func (x *exchange) keyedHeaders() (names []string) {
	if x.key != "" {
		for name := range x.key.Headers() {
			names = append(names, name)
		}
	}
	return names
}

// absence says why a key has no entry, as far as is known.
func (x *exchange) absence() string {
	mem := x.cache.memory
	if !mem.Noted(x.key, memory.Unshareable) && !mem.Noted(x.key, memory.Solitary) {
		if missing := x.missingHeaders(x.key); len(missing) > 0 {
			return fmt.Sprintf("no entry for these headers; this route's keys also depend on %v", missing)
		}
		return "no entry: not asked for yet, expired, evicted or invalidated"
	}
	reason := "its last response could not be shared"
	for r := range why.Count {
		if x.route.explained[r].Load() {
			reason += "; seen on this route: " + r.Advice()
		}
	}
	return reason
}
