package store

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
)

// unsharedTopic is the fleet's set of keys that have been found to depend on their client.
const unsharedTopic = 0x756e7368617265 // "unshare"

// Unshare ends the copies of a key, which has the given name. For one lifetime,
// no instance shares a response under that key among clients.
func (s *Store) Unshare(ctx context.Context, primary key.Key, name entry.Name) {
	now := s.Clock.Now()
	_ = s.send(ctx, []fleet.Record{ // an error means that Redis is away, and these are delivered later
		{Kind: fleet.Member, Topic: unsharedTopic, Name: ownName(primary), At: now},
		{Kind: fleet.Invalidate, Topic: fleet.ByCache, Name: name, At: now},
	})
}

// unshared is when each such key was found. The zero value is ready to use.
type unshared struct {
	mu    sync.RWMutex
	since map[entry.Name]clock.Time
}

func (u *unshared) add(name entry.Name, at clock.Time) {
	const most = 1 << 12
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.since == nil {
		u.since = map[entry.Name]clock.Time{}
	}
	if len(u.since) >= most {
		oldest := at
		for _, since := range u.since {
			oldest = min(oldest, since)
		}
		maps.DeleteFunc(u.since, func(_ entry.Name, since clock.Time) bool { return since == oldest })
	}
	u.since[name] = at
}

// forbids reports whether a response with that lifetime must not be shared under a key.
func (u *unshared) forbids(primary key.Key, life time.Duration, c clock.Clock) bool {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if len(u.since) == 0 {
		return false
	}
	since, found := u.since[ownName(primary)]
	return found && c.Now() < since.Add(life)
}
