package core

import (
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/observe"
)

// AuditStats count a route's hits that were checked against the origin, by what came of that.
type AuditStats struct {
	Same         uint64
	Varies       uint64 // but only in what differs from call to call, or tells the time
	Outdated     uint64 // within a plain TTL, as the policy allows
	Missed       uint64 // out of date, though the route is tagged or invalidated
	PerClient    uint64 // the origin gave that client something else
	Inconclusive uint64 // the check raced a write, or the origin gave no answer

	// Skipped counts the checks that were due and not made, because only a client's own request
	// could have made them, and no client may wait. Under a Scope with Logical or EarlyRefresh, all are.
	Skipped uint64

	// Findings have the latest of Missed and of PerClient, for an hour.
	Findings []AuditFinding
}

// An AuditFinding is a wrong hit that calls for a change in the app. It has none of the response's values.
type AuditFinding struct {
	PerClient bool // otherwise it is a missed invalidation
	At        time.Time
	// Differs has the first few headers, JSON paths or fields that differed.
	Differs []string
	// Tags and Tables are the entry's first few, as in an Inspection.
	Tags, Tables []string
}

// ShadowStats say what a route's policy would have done without Shadow.
type ShadowStats struct {
	Reads, Hits uint64
	Wrong       uint64 // of the hits: the handler answered otherwise, apart from times and dates
	Dropped     uint64 // reads that are left out, because the simulation had fallen behind

	OriginTime, Saved time.Duration // the handler's time for the reads, and what would have been spared of that

	Differs []string // the headers or JSON paths that were wrong most often
	Advice  string   // the change that would help most, if any; it is for people, and may change
}

func (c *Cache) auditStats(route *observe.Route) AuditStats {
	audits := c.auditor.Route(route)
	n, findings := audits.Report()
	s := AuditStats{
		Same: n[audit.Same], Varies: n[audit.Varies], Outdated: n[audit.Outdated],
		Missed: n[audit.Missed], PerClient: n[audit.PerClient], Inconclusive: n[audit.Inconclusive], Skipped: audits.Skipped(),
	}
	for _, f := range findings {
		s.Findings = append(s.Findings, AuditFinding{
			PerClient: f.Verdict == audit.PerClient, At: c.clock.Wall(f.At),
			Differs: slices.Clone(f.Places), Tags: slices.Clone(f.Tags), Tables: slices.Clone(f.Tables),
		})
	}
	return s
}
