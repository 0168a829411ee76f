package shadow

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/store"
)

const (
	maxClients = 1000 // that a trial counts
	// A parameter or a header is worth a trial once misses have had this many values of it.
	manyValues, maxParts, maxPartName = 16, 64, 64
	// trialReads is how long the trial of such a part has to show a gain, before the next has its turn.
	trialReads = 1000
)

// A trial is a model of the route's policy with one change.
type trial struct {
	*model
	change string // as the advice names it

	// These are guarded by trials.mu.
	reads, hits, gained       int // the last are hits that the route's own policy missed
	compared, wrong, reverted int
	clients                   map[entry.ClientID]struct{} // who would have got a right answer
}

func (t *trial) look(v *Visit) attempt {
	a := t.model.look(v)
	a.trial = t
	return a
}

// safe reports whether the change would have given nobody another's page, and few an old one.
func (t *trial) safe() bool { return t.reverted == 0 && t.wrong*20 <= t.compared }

// trials are the changes that a route is trying.
type trials struct {
	store  *store.Store
	policy Policy

	mu    sync.Mutex
	all   []*trial // replaced whole
	part  *trial   // the one of them that ignores a parameter or a header
	parts map[part]*values
}

// A part is a parameter or a header that is in the route's keys.
type part struct {
	name    string
	isQuery bool
}

type values struct {
	seen  map[uint64]struct{}
	tried bool
}

func newTrials(s *store.Store, p Policy) *trials {
	ts := &trials{store: s, policy: p, parts: map[part]*values{}}
	if !p.Keys.Public && !p.Scoped {
		ts.add("Policy.Public", func(p *Policy) { p.Keys.Public = true })
		ts.add("a Policy.Scope for each user", func(*Policy) {}).scope = func(v *Visit) string {
			if !p.Keys.HasCredential(v.request.Request) {
				return ""
			}
			return string(v.client[:])
		}
	}
	if longer := max(10*min(p.Ages.TTL, time.Hour), time.Minute); longer <= time.Hour {
		ts.add(fmt.Sprint("a Policy.TTL of ", longer), func(p *Policy) { p.Ages.TTL = longer })
	}
	return ts
}

func (ts *trials) add(change string, edit func(*Policy)) *trial {
	p := ts.policy
	edit(&p)
	t := &trial{model: newModel(ts.store, p, change, store.ForTrial), change: change, clients: map[entry.ClientID]struct{}{}}
	ts.all = append(slices.Clip(ts.all), t)
	return t
}

func (ts *trials) current() []*trial {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.all
}

// count takes a visit's outcomes under a trial and under the route's own policy.
func (ts *trials) count(t *trial, client entry.ClientID, o, asIs outcome) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.reads++
	t.hits += one(asIs.hit)
	t.gained += one(o.hit && !asIs.hit)
	t.compared += one(o.compared)
	t.wrong += one(o.wrong)
	t.reverted += one(o.reverted)
	if o.compared && !o.wrong && len(t.clients) < maxClients {
		t.clients[client] = struct{}{}
	}
	if t == ts.part && (t.reverted > 0 || t.reads >= trialReads && (!t.safe() || t.gained*100 < t.reads)) {
		ts.all, ts.part = slices.DeleteFunc(slices.Clone(ts.all), func(other *trial) bool { return other == t }), nil
	}
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

var valueSeed = maphash.MakeSeed()

// missed looks in a miss's key for a part that splits the route's entries.
func (ts *trials) missed(v *Visit, look *store.Lookup) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for name, value := range look.Primary.Headers() {
		if header.KindOf(name) == header.Other {
			ts.see(part{name, false}, value)
		}
	}
	for pair := range strings.SplitSeq(v.request.URL.RawQuery, "&") {
		if name, value, _ := strings.Cut(pair, "="); name != "" && !strings.Contains(name, "*") && !ts.policy.Keys.IgnoreQuery.Match(name) {
			ts.see(part{name, true}, value)
		}
	}
}

func (ts *trials) see(p part, value string) {
	known := ts.parts[p]
	if known == nil {
		if len(ts.parts) >= maxParts || len(p.name) > maxPartName {
			return
		}
		known, p.name = &values{seen: map[uint64]struct{}{}}, strings.Clone(p.name)
		ts.parts[p] = known
	}
	if len(known.seen) < manyValues {
		known.seen[maphash.String(valueSeed, value)] = struct{}{}
		return
	}
	if known.tried || ts.part != nil {
		return
	}
	known.tried = true
	if name := strings.Clone(p.name); p.isQuery {
		ts.part = ts.add(fmt.Sprintf("%q in Policy.IgnoreQuery", name), func(p *Policy) { p.Keys.IgnoreQuery = append(slices.Clip(p.Keys.IgnoreQuery), name) })
	} else {
		ts.part = ts.add(fmt.Sprintf("%q in Policy.IgnoreHeaders", name), func(p *Policy) { p.Keys.IgnoreHeaders = append(slices.Clip(p.Keys.IgnoreHeaders), name) })
	}
}

// advice names the safe change that would gain most, and by what share of the reads.
func (ts *trials) advice() (advice string, gain float64) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.all {
		if share := ratio(t.gained, t.reads); t.reads >= enoughReads && t.compared > 0 && t.safe() && share > gain {
			advice, gain = fmt.Sprintf("The answers were the same for %s: %s would take hits from %s to %s.",
				clients(len(t.clients)), t.change, percent(t.hits, t.reads), percent(t.hits+t.gained, t.reads)), share
		}
	}
	return advice, gain
}

func clients(n int) string {
	switch n {
	case 1:
		return "one client"
	case maxClients:
		return "1,000 different clients or more"
	}
	return fmt.Sprint(n, " different clients")
}
