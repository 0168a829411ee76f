package observe

import (
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/why"
)

// An Advisor watches one route for what keeps its responses out of the cache,
// and logs each cause once, with its remedy.
type Advisor struct {
	log     *slog.Logger
	route   string
	advised [why.Count]atomic.Bool

	mu      sync.Mutex
	fills   int
	headers map[string]*headerCount // those in the keys of its fills
}

type headerCount struct {
	fills  int
	values map[uint64]struct{} // up to tooManyValues
}

// tooManyValues is how many values make a header worth a warning.
const tooManyValues = 32

var valueSeed = maphash.MakeSeed()

// NewAdvisor returns an Advisor for the named route.
func NewAdvisor(log *slog.Logger, route string) *Advisor {
	return &Advisor{log: log, route: route, headers: map[string]*headerCount{}}
}

// NotCached notes why a response wasn't stored. If that is logged, cause, if
// set, is asked what in the request or response was to blame, and may not know.
func (a *Advisor) NotCached(reason why.Reason, cause func() string) {
	if reason.Advice() == "" || a.advised[reason].Load() || a.advised[reason].Swap(true) {
		return
	}
	log := a.log.With("route", a.route, "reason", reason.String())
	if cause != nil {
		if cause := cause(); cause != "" {
			log = log.With("cause", cause)
		}
	}
	log.Info("seawall: not cached: " + reason.Advice())
}

// Filled notes the key of a client's fill, and warns of a header that splits the route's entries.
func (a *Advisor) Filled(k key.Key) {
	for _, name := range a.count(k) {
		a.log.Warn("seawall: a request header splits this route's entries; if it doesn't change the answer, "+
			"list it in Policy.IgnoreHeaders and keep it out of Vary", "route", a.route, "header", name)
	}
}

// count returns the headers of k that have just come to have too many values.
func (a *Advisor) count(k key.Key) (splitting []string) {
	const maxHeaders, maxName = 64, 128
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fills++
	for name, value := range k.Headers() {
		count := a.headers[name]
		if value == "" || count == nil && (len(a.headers) >= maxHeaders || len(name) > maxName) {
			continue
		}
		if count == nil {
			count = &headerCount{values: map[uint64]struct{}{}}
			a.headers[name] = count
		}
		count.fills++
		if len(count.values) < tooManyValues {
			count.values[maphash.String(valueSeed, value)] = struct{}{}
			if len(count.values) == tooManyValues {
				splitting = append(splitting, name)
			}
		}
	}
	return splitting
}

// UsualHeaders returns the headers in most of the route's keys, and false if
// there has been no fill to learn from.
func (a *Advisor) UsualHeaders() (names []string, known bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, count := range a.headers {
		if 2*count.fills > a.fills {
			names = append(names, name)
		}
	}
	return names, a.fills > 0
}
