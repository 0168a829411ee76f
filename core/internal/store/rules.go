package store

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/http"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// Ages are the fields about age that core.Policy and values.Options have in common.
type Ages struct {
	TTL, NotFoundTTL, MaxStale, StaleIfError time.Duration
	Jitter                                   float64
	Logical, EarlyRefresh                    bool
}

// Validate returns an error that names a bad field, as one of the given type's.
func (a Ages) Validate(owner string) error {
	switch {
	case !(a.Jitter < 1):
		return fmt.Errorf("%s.Jitter is %v; it is a share of the lifetime, and must be under 1", owner, a.Jitter)
	case a.MaxStale > 0 && !a.Logical:
		return fmt.Errorf("%s.MaxStale needs Refresh: Logical; under Mutex, StaleIfError keeps a backup", owner)
	}
	return nil
}

// Rules are what a route or a group of values makes of its entries.
type Rules struct {
	Limits       rfc.Limits
	Jitter       float64
	EarlyRefresh bool
	// Decode is set for values. An entry whose body it can't read is a miss.
	Decode func(body []byte) (entry.Decoded, error)

	id uint32
}

// Rules returns a with its defaults.
func (a Ages) Rules() Rules {
	limits := rfc.Limits{
		TTL:          min(a.TTL, clock.Forever),
		NotFoundTTL:  min(a.NotFoundTTL, clock.Forever),
		Logical:      a.Logical,
		MaxStale:     min(a.MaxStale, clock.Forever),
		StaleIfError: min(a.StaleIfError, clock.Forever),
	}
	return Rules{
		Limits: limits, Jitter: max(cmp.Or(a.Jitter, 0.2), 0), EarlyRefresh: a.EarlyRefresh,
		id: crc32.ChecksumIEEE(fmt.Append(nil, limits, a.EarlyRefresh)),
	}
}

// adopt returns a copy of an entry that was stored under other rules, or came
// from Redis, as r would have it. It returns nil if r wouldn't store it.
func (r *Rules) adopt(e *entry.Entry, c clock.Clock) *entry.Entry {
	life, reason := rfc.Live(e.Status, e.Fields.Header(), c.Wall(e.Born), r.Limits)
	if reason != why.None {
		return nil
	}
	adopted := *e
	if r.Decode != nil && e.Status == http.StatusOK {
		var err error
		if adopted.Decoded, err = r.Decode(e.Body); err != nil {
			return nil
		}
	}
	r.apply(&adopted, life)
	return &adopted
}

// apply sets the spans of an entry that isn't shared yet. They follow the
// reader's rules, so a changed policy governs what an older one stored.
func (r *Rules) apply(e *entry.Entry, life rfc.Lifetime) {
	e.Expires = min(e.Expires, e.Born.Add(life.Fresh))
	e.Rules, e.Lead, e.Stale, e.Backup = r.id, 0, life.Stale, life.Backup
	if e.Is(entry.NeverStale) {
		e.Stale, e.Backup = 0, max(life.Stale, life.Backup)
	}
	if fresh := e.Expires.Sub(e.Born); r.EarlyRefresh && fresh > 0 && !rfc.NotFound(e.Status) {
		e.Lead = min(max(fresh/10, 2*e.Cost+100*time.Millisecond), fresh/4*3)
	}
}

// usefulUntil returns when an entry is of no more use.
func usefulUntil(e *entry.Entry) clock.Time {
	after := max(e.Stale, e.Backup)
	if e.Is(entry.Pinned) {
		after = clock.Forever
	} else if e.HasValidator() { // it can still save the origin a body
		after = max(after, min(max(e.Expires.Sub(e.Born), time.Minute), time.Hour))
	}
	return e.Expires.Add(after)
}
