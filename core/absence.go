package core

import (
	"fmt"
	"strings"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/hint"
)

// absence says, for Inspect, why a key has no entry and what keeps it from getting one, as far as is known.
func (w worker) absence() string {
	if w.filtered() {
		return "Policy.Exists says that there is no such page, so clients get a 404 from the cache"
	}
	c, k := w.cache, w.lookup.Key
	if reason, known := c.hints.Why(k, hint.Suspect); known {
		return strings.TrimSuffix("its last response could not be shared: "+reason.Advice(), ": ")
	}

	var reasons []string
	if what := w.invalidation(); what != "" {
		reasons = append(reasons, what)
	}
	if missing := w.missingHeaders(k); len(missing) > 0 {
		reasons = append(reasons, "no entry for these headers, and this route's keys also depend on "+strings.Join(missing, ", "))
	}
	switch share := c.origin.Switch.Share(); {
	case share == 0:
		reasons = append(reasons, "the emergency switch is on, so no client's request can fill it")
	case share < 1:
		reasons = append(reasons, fmt.Sprintf("the switch lets only %.4g%% of clients fill it", 100*share))
	}
	switch redis := c.fleet.Status(); {
	case redis.Configured && !redis.Healthy:
		reasons = append(reasons, "Redis is away, so only this instance's memory was searched")
	case !redis.Configured && c.options.MaxMemory < 0:
		reasons = append(reasons, "Options.MaxMemory is negative and there is no Redis, so nothing is kept")
	}
	if len(reasons) == 0 {
		return "no entry: not asked for yet, expired, evicted, or invalidated by a tag or long before"
	}
	return strings.Join(reasons, "; ")
}

// filtered is the opposite of exists, except that a filter can't let the request through as a spot check.
func (w worker) filtered() bool {
	exists := w.existsHook()
	return exists != nil && !exists(w.passOn(shallowCopy(w.Request), mark{job: w.mark.job}))
}

// invalidation describes the latest that covers the key, if that is recent. An
// entry's tags go with it, so they are known only if it was inspected before.
func (w worker) invalidation() (description string) {
	const recent = 5 * time.Minute
	c, now := w.cache, w.cache.clock.Now()
	latest := now.Add(-recent)
	consider := func(what string, names ...entry.Name) {
		if at := c.store.Memory.LastInvalidated(names).Hard; at > latest {
			latest, description = at, what+" was invalidated "+ago(now.Sub(at))
		}
	}
	// This comes first, since it covers any names. It may also stand for invalidations that memory has forgotten.
	consider("everything")
	if latest > clock.Time(c.emptied.Load()) {
		description = ""
	}
	consider("its URL", w.lookup.Names...)
	names, _ := c.inspected.GetIfPresent(w.lookup.Key)
	for _, name := range names {
		if tags := c.labels.Among([]entry.Name{name}); len(tags) > 0 {
			consider(fmt.Sprintf("its tag %q", tags[0]), name)
		}
	}
	consider("a tag or a table that it depends on", names...)
	return description
}

func ago(d time.Duration) string {
	if d < time.Second {
		return "just now"
	}
	return d.Round(time.Second).String() + " ago"
}
