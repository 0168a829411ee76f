package observe

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// MaxRoutes bounds the names in a Registry. Further ones are counted under "*".
const MaxRoutes = 2048

// A Registry holds the figures of one cache. The zero value is ready to use.
type Registry struct {
	// InvalidationLag is the time from an invalidation's start to its effect here.
	InvalidationLag Histogram

	mu     sync.Mutex
	routes map[string]*Route
}

// Route returns the figures for a name.
func (g *Registry) Route(name string) *Route {
	g.mu.Lock()
	defer g.mu.Unlock()
	if name = strings.ToValidUTF8(name, "?"); g.routes[name] == nil && len(g.routes) >= MaxRoutes {
		name = "*"
	}
	if g.routes == nil {
		g.routes = map[string]*Route{}
	}
	if g.routes[name] == nil {
		g.routes[name] = &Route{Name: name}
	}
	return g.routes[name]
}

// Routes returns every route's figures, by name.
func (g *Registry) Routes() []*Route {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Values(g.routes), func(a, b *Route) int { return cmp.Compare(a.Name, b.Name) })
}

// Tally returns how many cacheable requests found an answer without the
// origin, how many there were, and how many of them the switch shed.
func (g *Registry) Tally() (hits, lookups, switchedOff uint64) {
	for _, r := range g.Routes() {
		switchedOff += r.SwitchedOff.Load()
		hits += r.Hits()
		lookups += r.Total(Miss) + r.Total(Shed)
	}
	return hits, hits + lookups, switchedOff
}
