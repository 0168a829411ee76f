package store

import (
	"context"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
)

// Invalidate removes the entries with any of the names or, if kind is Expire,
// ends their freshness. After an error it has taken effect on this instance,
// and reaches the others when Redis returns.
func (s *Store) Invalidate(ctx context.Context, kind fleet.Kind, names ...entry.Name) error {
	return s.send(ctx, s.records(kind, 0, names))
}

// Withdraw is Invalidate for entries that the cache itself has found to be wrong.
func (s *Store) Withdraw(ctx context.Context, kind fleet.Kind, names ...entry.Name) {
	_ = s.send(ctx, s.records(kind, fleet.ByCache, names)) // nobody could do more about an error
}

func (s *Store) records(kind fleet.Kind, topic uint64, names []entry.Name) []fleet.Record {
	records, now := make([]fleet.Record, len(names)), s.Clock.Now()
	for i, name := range names {
		records[i] = fleet.Record{Kind: kind, Name: name, Topic: topic, At: now}
	}
	return records
}

func (s *Store) send(ctx context.Context, records []fleet.Record) error {
	err := s.Fleet.Send(ctx, records)
	if err != nil { // otherwise they have come back through the log
		for _, r := range records {
			s.Apply(r)
		}
	}
	return err
}

// Apply carries out a record of the fleet's log in memory.
func (s *Store) Apply(r fleet.Record) {
	switch now := s.Clock.Now(); r.Kind {
	case fleet.Invalidate, fleet.Expire:
		s.Memory.Invalidate(r.Name, r.Kind == fleet.Expire, min(r.At, now))
	case fleet.Member:
		if r.Topic == unsharedTopic {
			s.unshared.add(r.Name, min(r.At, now))
		}
	case fleet.Reset:
		s.Memory.Fence() // the log can no longer vouch for the fills in progress
	default:
		// Memory may hold what was invalidated. Redis doesn't, and refills it.
		s.Memory.Invalidate(entry.All, false, now)
	}
	select {
	case s.Invalidations <- struct{}{}:
	default:
	}
}
