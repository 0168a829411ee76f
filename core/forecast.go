package core

import (
	"context"
	"fmt"
	"math"
	"time"
)

// A Forecast says how many entries will stop being fresh, which is when they
// call on the origin again. "Not found" entries are left out, as are those of routes in shadow.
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
	at := time.Now()
	estimate, err := c.store.Forecast(ctx)
	if err != nil {
		return Forecast{}, fmt.Errorf("seawall: forecast: %w", err)
	}
	f := Forecast{At: at, Fleet: estimate.FromRedis, Entries: int(math.Round(estimate.Entries))}
	for _, n := range estimate.Minutes {
		f.Minutes = append(f.Minutes, int(math.Round(n)))
	}
	return f, nil
}
