package limit

import (
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// auditLatency is how soon a call must be answered for the first audit to
	// begin. A route that has no such calls may simply be slow.
	auditLatency = 500 * time.Millisecond

	// An audit counts for at least minAudit, since the first answers are the fast
	// ones and lag the demand. It is over at maxAudit, when the backlog of a flood
	// would no longer drain within a trial.
	minAudit, maxAudit = 150 * time.Millisecond, time.Second

	// auditLag is how many times its answers a route's demand must be, to fail.
	// An instance that joins a limited fleet lags little, as the others give way.
	auditLag = 1.5

	// auditDelay is the wait that such a lag builds up in a queue within minAudit.
	auditDelay = 50 * time.Millisecond

	// auditPeriod is the least time between audits. It is multiplied by
	// auditBackoff after each that fails, up to maxAuditPeriod, so that a route
	// of long polls is soon left alone.
	auditPeriod, auditBackoff, maxAuditPeriod = 8 * time.Second, 4, 512 * time.Second
)

// An audit finds an overload on a cold route, which has no baseline to compare
// its latency with. Once a healthy origin has begun to answer, it does so as fast
// as it is asked, however long its calls take. The route fails if it doesn't, provided
// that some call is late: answers also lag a burst that has only just arrived.
//
// A fleet finds the origin calm only if all of it holds back at once. So the first
// audit comes as the route's traffic starts, and the others by the wall clock.
type audit struct {
	at                clock.Time    // when it begins, or never before the first prompt answer
	first             time.Duration // that answer's latency
	period            time.Duration
	arrivals, answers float64 // since it began
}

func (a *audit) answered(now clock.Time, latency time.Duration) {
	if now >= a.at {
		a.answers++
	} else if a.at == never && latency < auditLatency {
		a.at, a.first = now, latency
	}
}

// check reports whether the route fails the audit now, and sets the time of the
// next when this one ends.
func (a *audit) check(now clock.Time, wall func(clock.Time) time.Time, rs *rounds) (failed bool) {
	if now < a.at || now.Sub(a.at) < minAudit {
		return false
	}
	over := now.Sub(a.at) >= maxAudit
	lagging := a.arrivals > auditLag*a.answers && a.arrivals-a.answers > chance(a.arrivals+a.answers)
	failed = !over && lagging && rs.both().longestRunning(now) > a.first+auditDelay
	if failed {
		a.period = min(a.period*auditBackoff, maxAuditPeriod)
	}
	if failed || over {
		a.at, a.arrivals, a.answers = now.Add(2*a.period-sinceTick(wall(now), a.period)), 0, 0
	}
	return failed
}
