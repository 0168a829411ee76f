package admit

import (
	"log/slog"
	"math"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/fleet"
)

// A Switch holds the share of clients whose misses may reach the origin.
type Switch struct {
	fleet  fleet.Fleet
	log    *slog.Logger
	share  atomic.Uint64       // a float64
	latest atomic.Pointer[run] // the ramp that overrules any other on this instance
}

func (s *Switch) init(f fleet.Fleet, log *slog.Logger) {
	s.fleet, s.log = f, log
	s.share.Store(math.Float64bits(1))
}

// Share returns the share in force, from 0 to 1.
func (s *Switch) Share() float64 { return math.Float64frombits(s.share.Load()) }

// Follow takes the fleet's setting.
func (s *Switch) Follow(share float64) {
	if old := math.Float64frombits(s.share.Swap(math.Float64bits(share))); old != share {
		s.log.Warn("seawall: the share of clients whose misses reach the origin has changed", "from", old, "to", share)
	}
}

// Allows reports whether the switch lets a call through.
func (s *Switch) Allows(c Call) bool {
	switch share := s.Share(); {
	case share == 1, c.Class == Bypass, c.Class == Other, c.Class == Write, c.Class == WarmUp:
		return true
	case c.Class == Background:
		return share > 0
	default:
		return float64(c.Client().hash()>>32) < share*(1<<32)
	}
}
