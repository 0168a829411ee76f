package fleet

import (
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// Config says how an instance takes part in its fleet.
type Config struct {
	Client    redis.UniversalClient // nil for a fleet of one
	Namespace string
	Version   string        // of this instance's build
	Budget    int64         // bytes; zero: by Redis's maxmemory; negative: no limit
	Remember  time.Duration // how long this instance can repeat its invalidations
	Lookback  time.Duration // how long before its start an invalidation still matters to it
	Clock     clock.Clock
	Logger    *slog.Logger
}

// An Instance is this process, as its fleet sees it.
type Instance struct {
	Apply    func(Record)  // gets each record of the log, in order
	SetShare func(float64) // gets the fleet's setting
	Tally    func() Tally  // returns this instance's running totals
}

// A Fleet is one instance's way to the others. It is safe for concurrent use.
type Fleet interface {
	Log
	Entries
	Leases
	Members

	// Join comes before any other call. It waits briefly for Redis, and works without it.
	Join(Instance)
	// Status returns what is known without asking Redis.
	Status() Status
	// Pulse returns what tells that this process has been paused.
	Pulse() *Pulse
	// Close delivers what is queued, if Redis takes it at once, and stops.
	Close()
}

// A Log carries records to every instance, in one order.
type Log interface {
	// Send puts records in the log. After nil, this instance has applied them
	// and reads no entry that they cover. After an error they are delivered
	// later, no such entry is read from Redis until then, and the caller must
	// apply them here.
	Send(context.Context, []Record) error
	// Position returns how far this instance has come.
	Position() Position
	// CatchUp returns once this instance has applied every record that was in
	// the log when it was called.
	CatchUp(*Allowance) error
}

// Entries are the responses that the instances share.
type Entries interface {
	// Get returns the valid entry under a key, or nil. The names are those that
	// the entry is expected to have; if it has no others, Get takes one round trip.
	Get(*Allowance, Key, []entry.Name) (*entry.Entry, Version)
	// Handover returns the last fill of a key that was overtaken while another
	// instance waited for it, or nil, and where in the log that fill began.
	Handover(*Allowance, Key) (*entry.Entry, Position)
	// Put queues a write, so that no client waits for it. If the queue is full
	// it drops the write or, with wait, waits for room until ctx ends.
	Put(ctx context.Context, w Write, wait bool)
	// Sample returns the expiries of the pages among a bounded sample of keys.
	// The error is ErrRefused if Redis doesn't allow that.
	Sample(context.Context) ([]Expiry, error)
}

// Leases let one instance at a time rebuild a key.
type Leases interface {
	// Lock tries to take k's lease. If another instance has it and wait is set,
	// Lock returns when that is released, or when there is reason to look again.
	Lock(ctx context.Context, a *Allowance, k Key, seen Seen, wait bool) Attempt
}

// Members is what the instances know of each other.
type Members interface {
	// Instances returns how many instances there were when Redis last answered.
	Instances() int
	// SetShare changes the fleet's setting. It holds here at once; after an
	// error, it reaches the others when Redis returns.
	SetShare(ctx context.Context, share float64) error
	// SwapShare is SetShare, unless someone has changed the setting from old.
	SwapShare(ctx context.Context, old, share float64) error
	// Settings counts the changes of the setting, even to what it was, other than by this instance's SwapShare.
	Settings() uint64
	// ShowRamp tells the fleet how far this instance's ramp has come, or with nil that it has ended.
	ShowRamp(*Ramp)
	// Count adds n to a fleet-wide counter that restarts every rate.Period.
	Count(a *Allowance, name string, n int64, rate limiter.Rate) (limiter.Context, error)
}

// Status is an instance's view of Redis and its fleet.
type Status struct {
	Configured    bool // there is a Redis
	Healthy       bool // and requests are using it
	Errors        uint64
	Undelivered   int   // records waiting for Redis
	Tally         Tally // the fleet's
	Bytes, Budget int64 // the budget is zero if there is no limit
	Refusals      []Refusal
	Ramp          *Ramp  // this instance's, else another's, else nil
	Peers         []Peer // by version and host; it must not be changed
}

// A Tally is the running totals that the instances add up.
type Tally struct {
	Hits, Lookups   uint64 // cacheable requests without an origin call of their own, and all of them
	SwitchedOff     uint64 // of the lookups, those that the switch shed
	Calls, Troubles uint64 // calls that ended or found no room, and those of them that met trouble
}

// tallyFields name a Tally's counts in Redis, in the order of counts.
var tallyFields = [...]string{"hits", "lookups", "switched-off", "calls", "troubles"}

func (t *Tally) counts() [len(tallyFields)]*uint64 {
	return [...]*uint64{&t.Hits, &t.Lookups, &t.SwitchedOff, &t.Calls, &t.Troubles}
}

// Since returns what has been added after earlier, or nothing and false if the totals have started again.
func (t Tally) Since(earlier Tally) (Tally, bool) {
	before := earlier.counts()
	for i, n := range t.counts() {
		if *n < *before[i] {
			return Tally{}, false
		}
		*n -= *before[i]
	}
	return t, true
}

// New returns a Fleet that has yet to be joined.
func New(cfg Config) Fleet {
	if cfg.Client == nil {
		self := selfOf(cfg)
		return &local{ownRamp: ownRamp{host: self.Host}, share: 1, peers: []Peer{self}, pulse: newPulse(nil)}
	}
	return newRemote(cfg)
}
