package audit

import (
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
)

// A Verdict is how a check ended.
type Verdict uint8

// The verdicts. From Outdated on, the hit was wrong.
const (
	Inconclusive Verdict = iota // it raced a write, or the origin gave no answer
	Same
	Varies    // only in what differs from call to call, or tells the time
	Outdated  // within a plain TTL
	Missed    // out of date, though the route is tagged or invalidated
	PerClient // the origin gives this client something else
	verdicts
)

const (
	// remembered is how long a finding stands, and a route counts as invalidated.
	remembered          = time.Hour
	maxNoise, maxListed = 128, 8
)

// A Finding is the latest check of a route that calls for a change in the app.
type Finding struct {
	Verdict      Verdict
	At           clock.Time
	Places       []string // as they may be shown
	Tags, Tables []string

	compared []string // the places as digests have them
}

// A record is what a route's checks have shown.
type record struct {
	mu       sync.Mutex
	counts   [verdicts]uint64
	findings [verdicts]*Finding
	noise    map[string]int // by place
}

var warnings = [verdicts]string{
	Missed:    "seawall: an audit found a missed invalidation; invalidate this entry after the write that changes it",
	PerClient: "seawall: an audit found that the origin gives one client something else than the shared response",
}

func (r *Route) conclude(verdict Verdict, places []string, answers []*digest.Digest, names []entry.Name) {
	a, now := r.auditor, r.now()
	var f *Finding
	if warnings[verdict] != "" {
		f = &Finding{
			Verdict: verdict, At: now, Places: firstFew(digest.Shown(places, answers...)), compared: places,
			Tags: firstFew(a.Labels.Among(names)), Tables: firstFew(a.Tables.Labels(names)),
		}
	}
	r.mu.Lock()
	last := r.findings[verdict]
	r.counts[verdict]++
	r.findings[verdict] = f
	r.mu.Unlock()
	if f != nil && (last == nil || now.Sub(last.At) >= remembered) {
		a.Logger.Warn(warnings[verdict], "route", r.figures.Name, "differs", f.Places, "tags", f.Tags, "tables", f.Tables)
	}
}

func firstFew(s []string) []string { return slices.Clone(s[:min(len(s), maxListed)]) }

// isInvalidated reports whether the app means to invalidate an entry with these names.
func (r *Route) isInvalidated(names []entry.Name) bool {
	r.Filled(names)
	return r.now() < clock.Time(r.invalidated.Load()) || r.auditor.Labels.Among(names) != nil || r.auditor.Tables.Labels(names) != nil
}

// Report returns how many checks have had each verdict, and the findings that stand.
func (r *Route) Report() (counts [verdicts]uint64, findings []Finding) {
	r.mu.Lock()
	counts, latest := r.counts, r.findings
	r.mu.Unlock()
	for _, f := range latest {
		// A page that is chosen at random can look steady for one check, and is found out later.
		if f != nil && r.now().Sub(f.At) < remembered && len(r.withoutNoise(f.compared)) > 0 {
			findings = append(findings, *f)
		}
	}
	return counts, findings
}

// A place is noise while it has a score. It gains that when two answers in a row differ
// in it, as a write between them can also cause, and loses it when they all agree.
const noiseGain, maxNoiseScore = 2, 8

// learnNoise takes the places that have just differed from call to call, and those that have held still.
func (r *record) learnNoise(restless, still []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.noise == nil {
		r.noise = map[string]int{}
	}
	for _, place := range restless {
		if r.noise[place] > 0 || len(r.noise) < maxNoise {
			r.noise[place] = min(r.noise[place]+noiseGain, maxNoiseScore)
		}
	}
	for _, place := range still {
		r.noise[place]--
		if r.noise[place] <= 0 {
			delete(r.noise, place)
		}
	}
}

func (r *record) withoutNoise(places []string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(places), func(place string) bool { return r.noise[place] > 0 })
}
