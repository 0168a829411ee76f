package core

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A Forecast says how many entries will stop being fresh, which is when they
// call on the origin again. "Not found" entries are left out.
type Forecast struct {
	At      time.Time // when it was made
	Fleet   bool      // it is of Redis; otherwise of this instance's memory
	Entries int       // how many were fresh then
	Minutes []int     // of those, how many expire in each of the next 60 minutes
}

// Forecast estimates the coming expiries from a sample of at most 20,000 keys
// on each Redis server, or of memory if there is no Redis or it is away. It is
// too costly to call for each request or scrape.
func (c *Cache) Forecast(ctx context.Context) (Forecast, error) {
	var entries float64
	var minutes [60]float64
	now := c.clock.Now()
	count := func(expires clock.Time, weight float64) {
		if left := expires.Sub(now); left > 0 {
			entries += weight
			if minute := left / time.Minute; minute < 60 {
				minutes[minute] += weight
			}
		}
	}

	f := Forecast{At: c.clock.Wall(now), Fleet: c.fleet != nil && c.fleet.Usable()}
	if f.Fleet {
		sample, err := c.fleet.Sample(ctx)
		if err != nil {
			return Forecast{}, fmt.Errorf("seawall: forecast: %w", err)
		}
		for _, e := range sample {
			count(e.At, e.Weight)
		}
	} else {
		sample, weight := c.memory.Sample(20_000)
		for e := range sample {
			count(e.Expires, weight)
		}
	}
	f.Entries = int(math.Round(entries))
	for _, n := range minutes {
		f.Minutes = append(f.Minutes, int(math.Round(n)))
	}
	return f, nil
}
