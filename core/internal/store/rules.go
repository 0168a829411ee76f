package store

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// Rules are what a route's policy says about the age of its entries.
type Rules struct {
	Limits       rfc.Limits
	Jitter       float64
	EarlyRefresh bool
	id           uint32
}

// NewRules returns the Rules for a policy.
func NewRules(limits rfc.Limits, jitter float64, earlyRefresh bool) Rules {
	return Rules{limits, jitter, earlyRefresh, crc32.ChecksumIEEE(fmt.Append(nil, limits, earlyRefresh))}
}

// adopt returns a copy of an entry that was stored under other rules, or came
// from Redis, as r would have it. It returns nil if r wouldn't store it.
func (r *Rules) adopt(e *entry.Entry, c clock.Clock) *entry.Entry {
	life, reason := rfc.Live(e.Status, e.Fields.Header(), c.Wall(e.Born), r.Limits)
	if reason != why.None {
		return nil
	}
	adopted := *e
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
