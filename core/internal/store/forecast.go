package store

import (
	"context"
	"errors"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/fleet"
)

// A Forecast estimates how many entries are fresh, and when they stop being so.
type Forecast struct {
	FromRedis bool
	Entries   float64
	Minutes   [60]float64
}

// Forecast samples Redis, or memory if there is no Redis, it is away, or it refuses.
func (s *Store) Forecast(ctx context.Context) (Forecast, error) {
	f, now := Forecast{FromRedis: s.Fleet.Status().Healthy}, s.Clock.Now()
	count := func(expires clock.Time, weight float64) {
		if left := expires.Sub(now); left > 0 {
			f.Entries += weight
			if minute := left / time.Minute; minute < 60 {
				f.Minutes[minute] += weight
			}
		}
	}
	if f.FromRedis {
		sample, err := s.Fleet.Sample(ctx)
		if f.FromRedis = !errors.Is(err, fleet.ErrRefused); f.FromRedis {
			for _, e := range sample {
				count(e.At, e.Weight)
			}
			return f, err
		}
	}
	sample, weight := s.Memory.Sample(20_000)
	for e := range sample {
		count(e.Expires, weight)
	}
	return f, nil
}
