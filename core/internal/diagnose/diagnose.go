// Package diagnose names the failure that the last minutes' figures show. It is
// pure: the same ticks give the same findings.
package diagnose

import (
	"maps"
	"slices"
	"time"
)

const (
	// Window is how many ticks count as now.
	Window = 10
	// Memory is the most ticks that are of use.
	Memory = 300

	long   = 60 // ticks after which a low hit rate is no longer an event
	enough = 50 // reads in a window; fewer prove nothing and hurt nobody
	poor   = .2 // the share of misses at which the hit rate is low

	coldStart = 5 * time.Minute // in which an instance may have a low hit rate
)

// A Kind is a failure.
type Kind string

// The kinds.
const (
	Penetration   Kind = "penetration"
	Breakdown     Kind = "breakdown"
	Avalanche     Kind = "avalanche"
	Capacity      Kind = "capacity"
	HeldBack      Kind = "held-back"
	RedisAway     Kind = "redis-away"
	RedisRefuses  Kind = "redis-refuses"
	OriginFailing Kind = "origin-failing"
	Uncacheable   Kind = "uncacheable"
	Restricted    Kind = "restricted"

	MissedInvalidation Kind = "missed-invalidation"
	PerClient          Kind = "per-client"
)

// A Finding is a failure, with why it is thought so and what helps.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Route    string   `json:"route"` // empty if it is the whole instance's
	Title    string   `json:"title"`
	Evidence []string `json:"evidence"`
	Advice   string   `json:"advice"`
	// Urgent says that clients get errors or wrong answers, or the origin takes the load.
	// Otherwise a defence is holding.
	Urgent bool `json:"urgent"`
}

// Diagnose returns what holds at the end of ticks, the urgent first. Healthy is nothing.
func Diagnose(ticks []Tick) []Finding {
	if len(ticks) == 0 {
		return nil
	}
	s := span(ticks)
	var urgent, held []Finding
	note := func(route string, f *Finding) bool {
		if f == nil {
			return false
		}
		f.Route = route
		if f.Urgent {
			urgent = append(urgent, *f)
		} else {
			held = append(held, *f)
		}
		return true
	}

	routes, explained := s.last(Window).routes(), map[string]bool{}
	for _, route := range routes {
		failing, wave := note(route, originFailing(s, route)), note(route, avalanche(s, route))
		explained[route] = failing || wave // either is why its hit rate is low
		note(route, penetration(s, route))
		note(route, heldBack(s, route))
	}
	besieged := len(urgent) > 0
	for _, route := range routes {
		note(route, breakdown(s, route))
		note(route, uncacheable(s, route))
		if !explained[route] {
			note(route, capacity(s, route, besieged))
		}
	}
	for _, w := range s.now().Wrongs {
		note(w.Route, wrongAnswers(w))
	}
	note("", redisRefuses(s))
	note("", redisAway(s))
	note("", restricted(s))
	return append(urgent, held...)
}

func (s span) routes() []string {
	names := map[string]bool{}
	for i := range s {
		for name := range s[i].Routes {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Warming reports whether the hit rate is low only because the instance is new, or the origin was closed.
func Warming(ticks []Tick) bool {
	c := span(ticks).last(Window).total()
	return c.absent() > poor*c.pages() && span(ticks).cold()
}

// Wave returns the minute of a forecast that has the most expiries, if those
// would ask for over 100 calls a second and three times what the origin gets now.
func Wave(minutes []int, callsPerSecond float64) (minute int, ok bool) {
	if len(minutes) == 0 {
		return 0, false
	}
	peak := slices.Max(minutes)
	return slices.Index(minutes, peak), float64(peak)/60 > max(100, 3*callsPerSecond)
}
