package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A Refusal is something that Redis doesn't allow. The texts are for an operator.
type Refusal struct {
	What   string // completes "Redis refuses"
	Effect string
	Remedy string
	Total  bool // Redis is of no use without it
}

const onItsOwn = "This instance doesn't use Redis: it shares nothing, and may miss invalidations for up to Options.LocalTTL."

var (
	noInfo = Refusal{
		What:   "INFO, or gives no maxmemory in it",
		Effect: "Its size is unknown, so entries get only 16 MiB of it.",
		Remedy: "Set Options.MaxRedis, or allow INFO.",
	}
	noScan = Refusal{
		What:   "SCAN or DBSIZE",
		Effect: "The forecast of expiries comes from this instance's memory.",
		Remedy: "Allow SCAN and DBSIZE for a forecast of the whole fleet.",
	}
	noCounters = Refusal{
		What:   "INCRBY",
		Effect: "Each instance counts Origin.Rate and Origin.ClientBudget by itself.",
		Remedy: "Allow INCRBY.",
	}
	noMemory = Refusal{
		What:   "writes, since it is full (OOM)",
		Effect: "New entries and locks aren't shared, so each instance fills by itself. Hits and invalidations still work.",
		Remedy: "Raise its maxmemory, or lower Options.MaxRedis.",
	}
	noLogin = Refusal{
		What: "the client's login (NOAUTH or WRONGPASS)", Effect: onItsOwn, Total: true,
		Remedy: "Check the client's Username and Password.",
	}
	noConnections = Refusal{
		What: "more connections", Effect: onItsOwn, Total: true,
		Remedy: "Raise its maxclients, or lower the clients' PoolSize.",
	}
	otherShard = Refusal{
		What: "the keys of another shard (MOVED)", Effect: onItsOwn, Total: true,
		Remedy: "It is a Cluster of several shards: give Options.Redis a Cluster client.",
	}
	splitSlot = Refusal{
		What:   "the log, since its slot is half migrated (TRYAGAIN)",
		Effect: "Entries are still read. Invalidations wait, new entries stay in memory, and Bloom filters let everything through.",
		Remedy: "Finish the migration, as with redis-cli --cluster fix.",
	}
)

func noChannel(keys keyspace) Refusal {
	return Refusal{
		What:   "PUBLISH or SUBSCRIBE on the channel " + keys.channel(),
		Effect: "Instances poll instead, so an invalidation takes up to 250 ms longer, and waiting for another instance's fill up to 200 ms.",
		Remedy: "Allow both commands, and the channel.",
	}
}

func noCommands(what string) Refusal {
	return Refusal{What: what, Effect: onItsOwn, Remedy: "Allow what the ACL in seawall's docs/production.md lists.", Total: true}
}

// turnedAway returns the refusal that a failed round amounts to, or the zero Refusal.
func turnedAway(err error) Refusal {
	switch {
	case says(err, "noauth", "wrongpass"):
		return noLogin
	case says(err, "max number of clients"):
		return noConnections
	case says(err, "moved "):
		return otherShard
	}
	return Refusal{}
}

// A check is one way to find a refusal. Each has at most one at a time.
type check uint8

const (
	checkConnection check = iota
	checkCommands
	checkCounters
	checkPublish
	checkSubscribe
	checkMemory
	checkInfo
	checkScan
	checkMigration
)

// refusals are those in force. Each is logged when it begins.
type refusals struct {
	cfg Config

	mu      sync.Mutex
	current map[check]Refusal
	quiet   map[Refusal]clock.Time // until when one that has ended may return without a line
}

func newRefusals(cfg Config) *refusals {
	return &refusals{cfg: cfg, current: map[check]Refusal{}, quiet: map[Refusal]clock.Time{}}
}

// set notes whether a check has met its refusal.
func (s *refusals) set(c check, r Refusal, refused bool) {
	if s.update(c, r, refused) {
		s.cfg.Logger.Warn("seawall: Redis refuses "+r.What, "effect", r.Effect, "remedy", r.Remedy)
	}
}

func (s *refusals) update(c check, r Refusal, refused bool) (isNew bool) {
	const lull = 10 * time.Minute // a Redis that is about full takes a write now and then
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.cfg.Clock.Now()
	maps.DeleteFunc(s.quiet, func(_ Refusal, until clock.Time) bool { return until <= now })
	if old, ok := s.current[c]; ok {
		delete(s.current, c)
		s.quiet[old] = now.Add(lull)
	}
	if !refused {
		return false
	}
	_, known := s.quiet[r]
	known = known || slices.Contains(slices.Collect(maps.Values(s.current)), r)
	s.current[c] = r
	return !known
}

func (s *refusals) has(c check) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.current[c]
	return ok
}

func (s *refusals) list() []Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.SortedFunc(maps.Values(s.current), func(a, b Refusal) int { return cmp.Compare(a.What, b.What) }))
}

// total reports whether Redis refuses something that it is of no use without.
func (s *refusals) total() bool { return s.has(checkConnection) || s.has(checkCommands) }
