package shadow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

const (
	enoughReads = 100  // for any advice
	worthwhile  = 0.03 // the least share of the reads that a change must gain
	maxPlaces   = 64
)

// A Route is the simulation of one pattern under one mount. It is safe for concurrent use.
type Route struct {
	*Simulator
	asIs   *model
	trials *trials
	tally  *tally
}

// Route returns the simulation of a route. Those with one name have one Report.
func (s *Simulator) Route(name string, p Policy) *Route {
	s.started.Do(s.start)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reports[name] == nil {
		s.reports[name] = &tally{places: map[string]int{}, trials: newTrials(s.store, p)}
	}
	t := s.reports[name]
	return &Route{Simulator: s, asIs: newModel(s.store, p, "", store.ForClient), trials: t.trials, tally: t}
}

func (r *Route) simulate(ctx context.Context, v *Visit) {
	asIs := v.asIs.finish(ctx, v)
	r.tally.count(asIs, v.took)
	if !asIs.hit && v.asIs.lookup != nil {
		r.trials.missed(v, v.asIs.lookup)
	}
	for _, a := range v.trials {
		r.trials.count(a.trial, v.client, a.finish(ctx, v), asIs)
	}
}

// A Report has the fields of core.ShadowStats, where they are described.
type Report struct {
	Reads, Hits, Wrong, Dropped uint64
	OriginTime, Saved           time.Duration
	Differs                     []string
	Advice                      string
}

type tally struct {
	trials *trials

	mu       sync.Mutex
	report   Report
	fleeting uint64 // of the wrong
	places   map[string]int
	reasons  [why.Count]int
}

func (t *tally) count(o outcome, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.report
	r.Reads, r.Hits, r.Wrong = r.Reads+1, r.Hits+uint64(one(o.hit)), r.Wrong+uint64(one(o.wrong))
	t.fleeting += uint64(one(o.fleeting))
	r.OriginTime += took
	if !o.called {
		r.Saved += took
	}
	t.reasons[o.reason]++
	for _, place := range o.places {
		if t.places[place] > 0 || len(t.places) < maxPlaces {
			t.places[place]++
		}
	}
}

func (t *tally) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.report.Dropped++
}

// Report returns what is known of the routes with a name, or nil if none is in shadow.
func (s *Simulator) Report(name string) *Report {
	s.mu.Lock()
	t := s.reports[name]
	s.mu.Unlock()
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.report
	r.Differs = slices.SortedFunc(maps.Keys(t.places), func(a, b string) int { return cmp.Or(t.places[b]-t.places[a], strings.Compare(a, b)) })
	r.Differs = r.Differs[:min(len(r.Differs), 3)]
	if r.Reads >= enoughReads {
		r.Advice = t.advice(&r)
	}
	return &r
}

// advice puts right answers before more hits.
func (t *tally) advice(r *Report) string {
	if r.Wrong > 0 && r.Wrong*100 >= r.Hits {
		share, where := percent(int(r.Wrong), int(r.Hits)), strings.Join(r.Differs, ", ")
		if t.fleeting*2 >= r.Wrong {
			return fmt.Sprintf("%s of the hits would have been wrong in %s, which differs from one client or call to the next: "+
				"name what chooses it in Vary or Policy.Scope, or leave this route uncached.", share, where)
		}
		return fmt.Sprintf("%s of the hits would have been out of date in %s: invalidate after the write that changes it, or lower Policy.TTL.", share, where)
	}
	change, gain := t.trials.advice()
	obstacle := why.None
	for reason := range why.Count {
		if reason.Advice() != "" && (obstacle == why.None || t.reasons[reason] > t.reasons[obstacle]) {
			obstacle = reason
		}
	}
	switch blocked := ratio(t.reasons[obstacle], int(r.Reads)); {
	case gain >= max(worthwhile, blocked/4):
		return change
	case blocked >= worthwhile:
		return fmt.Sprintf("%s of the reads would not have been cached: %s.", percent(t.reasons[obstacle], int(r.Reads)), obstacle.Advice())
	}
	return ""
}

func ratio(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

func percent(part, whole int) string { return fmt.Sprintf("%.0f%%", 100*ratio(part, whole)) }
