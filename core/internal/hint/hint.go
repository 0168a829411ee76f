// Package hint remembers what recent requests have shown about their keys.
// A hint chooses a request's path and never its answer, so any may be lost.
package hint

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/bounded"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/why"
)

// A Hint is one thing that is known about a key.
type Hint uint8

// The hints.
const (
	Suspect          Hint = iota // its last response could not be shared, which may have been that client's doing
	Uncacheable                  // nor could the one before, so its requests bypass the cache
	Unshared                     // likewise, but the next may be, so its requests only don't wait for each other
	NoAnonymous                  // an anonymous request can't get it a shared response
	AnonymousRefused             // nor reach its mount
	Public                       // its response may be shared among signed-in clients
	Delegated                    // a mount further in decides about it
	RefreshInline                // a background request can't refresh it
	RefreshFailed                // its refresh has just failed
	RefreshElsewhere             // another instance is refreshing it
)

var lifetimes = [...]time.Duration{
	Suspect:          2 * time.Minute,
	Uncacheable:      10 * time.Second,
	Unshared:         10 * time.Second,
	NoAnonymous:      10 * time.Second,
	AnonymousRefused: 10 * time.Second,
	Public:           clock.Forever,
	Delegated:        clock.Forever,
	RefreshInline:    10 * time.Minute,
	RefreshFailed:    time.Second,
	RefreshElsewhere: 100 * time.Millisecond,
}

const maxHints = 1 << 15

// A Table holds a bounded number of hints. It is safe for concurrent use.
type Table struct {
	seed  maphash.Seed
	clock clock.Clock
	known bounded.Cache[subject, fact]
	// used has a bit for each hint that has ever been set. Most apps never need most of them.
	used atomic.Uint32
}

type fact struct {
	until  clock.Time
	reason why.Reason
}

type subject struct {
	hash uint64
	hint Hint
}

// New returns an empty Table.
func New(c clock.Clock) *Table {
	return &Table{seed: maphash.MakeSeed(), clock: c, known: bounded.New[subject, fact](maxHints)}
}

func (t *Table) subject(k key.Key, h Hint) subject {
	return subject{maphash.String(t.seed, string(k)), h}
}

// Set records h about k.
func (t *Table) Set(k key.Key, h Hint) { t.SetBecause(k, h, why.None) }

// SetBecause is Set with a reason.
func (t *Table) SetBecause(k key.Key, h Hint, reason why.Reason) {
	t.used.Or(1 << h)
	t.known.Set(t.subject(k, h), fact{t.clock.Now().Add(lifetimes[h]), reason})
}

// InUse reports whether h has ever been set.
func (t *Table) InUse(h Hint) bool { return t.used.Load()&(1<<h) != 0 }

// Has reports whether h is known about k.
func (t *Table) Has(k key.Key, h Hint) bool {
	_, known := t.Why(k, h)
	return known
}

// Why is Has, with the reason that was given.
func (t *Table) Why(k key.Key, h Hint) (reason why.Reason, known bool) {
	if !t.InUse(h) {
		return why.None, false
	}
	if f, ok := t.known.GetIfPresent(t.subject(k, h)); ok && t.clock.Now() < f.until {
		return f.reason, true
	}
	return why.None, false
}

// Clear withdraws hints about k.
func (t *Table) Clear(k key.Key, hints ...Hint) {
	for _, h := range hints {
		if t.InUse(h) {
			t.known.Invalidate(t.subject(k, h))
		}
	}
}
