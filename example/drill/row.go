package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/seawall/seawall/core"
)

// A row is one way to cache a workload.
type row struct {
	setup   setup
	tuning  tuning
	targets []target
}

type setup string

const (
	plainCache setup = "plain TTL cache"
	defaults   setup = "seawall"
	tuned      setup = "seawall, tuned"
)

// plainRow is what each drill compares with.
var plainRow = row{setup: plainCache}

// defaultsRow has core.Options{} and the README's policy, and the targets that hold in every outage.
func defaultsRow(w workload, more ...target) row {
	return row{setup: defaults, targets: append([]target{bystandersAnswered(0.99), noOlderThan(w.ttl)}, more...)}
}

// tunedRow has those targets too.
func tunedRow(w workload, t tuning, more ...target) row {
	return row{tuned, t, append([]target{bystandersAnswered(0.99), noOlderThan(w.ttl + t.maxStale)}, more...)}
}

// A tuning is all that a row changes from the defaults.
type tuning struct {
	jitter        float64       // Policy.Jitter
	maxStale      time.Duration // over 0: Logical, with this MaxStale
	filter        bool          // a Bloom filter feeds Policy.Exists
	rate          int           // Origin.Rate
	maxConcurrent int           // Origin.MaxConcurrent
	warm          bool          // the popular pages come from Cache.Warm, not from visitors
	warmDeploy    bool          // a new version warms the old one's hot list before it takes traffic
}

// defaultJitter is what a Policy.Jitter of 0 means.
const defaultJitter = 0.2

func (t tuning) policy(ttl time.Duration) core.Policy {
	p := core.Policy{TTL: ttl, Public: true, Jitter: t.jitter}
	if t.maxStale > 0 {
		p.Refresh, p.MaxStale = core.Logical, t.maxStale
	}
	return p
}

func (t tuning) options() core.Options {
	return core.Options{Origin: core.Origin{MaxConcurrent: t.maxConcurrent, Rate: t.rate}}
}

func (t tuning) String() string {
	var parts []string
	add := func(set bool, format string, args ...any) {
		if set {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(t.jitter > 0, "`Jitter` %g", t.jitter)
	add(t.maxStale > 0, "`Logical` with `MaxStale` %g s", t.maxStale.Seconds())
	add(t.filter, "a Bloom filter at %g%%", 100*filterError)
	add(t.rate > 0, "`Rate` %d", t.rate)
	add(t.maxConcurrent > 0, "`MaxConcurrent` %d", t.maxConcurrent)
	add(t.warm, "`Warm`")
	add(t.warmDeploy, "`Warm` from the old version's `Hot`, before the new one takes traffic")
	return strings.Join(parts, ", ")
}
