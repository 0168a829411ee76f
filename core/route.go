package core

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/why"
)

// maxRoutes bounds the patterns of a mount, and the labels of a cache.
const maxRoutes = 2048

// A route is one pattern under one mount.
type route struct {
	pattern string
	label   string
	key     key.Route
	meter   *meter.Route

	delegated atomic.Uint32          // by depth: the pattern has a mount of its own, further in
	lateOuter atomic.Bool            // outer middleware has objected to a response while its body was written
	finite    atomic.Pointer[string] // a Content-Type of which a flushed response has come to an end
	public    atomic.Bool            // a response has said that signed-in clients may share it
	explained [why.Count]atomic.Bool
	headers   headerCensus
}

// routes is read on every request, so it is copied on write.
type routes struct {
	first atomic.Pointer[route] // most mounts have no other
	all   atomic.Pointer[map[string]*route]
	mu    sync.Mutex
}

func (m *Mount) routeFor(pattern string) *route {
	if r := m.routes.first.Load(); r != nil && r.pattern == pattern {
		return r
	}
	if all := m.routes.all.Load(); all != nil && (*all)[pattern] != nil {
		return (*all)[pattern]
	}
	return m.addRoute(pattern)
}

func (m *Mount) addRoute(pattern string) *route {
	m.routes.mu.Lock()
	defer m.routes.mu.Unlock()
	all := map[string]*route{}
	if old := m.routes.all.Load(); old != nil {
		all = *old
	}
	if r := all[pattern]; r != nil {
		return r
	}
	r := &route{pattern: pattern, key: m.keys.Route(m.policy.Name, pattern, m.limits.Logical)}
	r.label, r.meter = m.cache.registry.meter(cmp.Or(m.policy.Name, pattern, "*"))
	if len(all) < maxRoutes {
		all = maps.Clone(all)
		all[pattern] = r
		m.routes.all.Store(&all)
		m.routes.first.CompareAndSwap(nil, r)
	}
	return r
}

// advise logs a reason the first time that it keeps the route's responses out of the cache.
func (r *route) advise(log *slog.Logger, reason why.Reason) {
	if reason.Advice() != "" && !r.explained[reason].Load() && !r.explained[reason].Swap(true) {
		log.Info("seawall: not cached: "+reason.Advice(), "route", r.label, "reason", reason.String())
	}
}

// registry is what a cache knows of all its mounts.
type registry struct {
	mu      sync.Mutex
	meters  map[string]*meter.Route
	queries []key.Rules // each way in which a policy reads a query
}

func (g *registry) meter(label string) (string, *meter.Route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if label = strings.ToValidUTF8(label, "?"); g.meters[label] == nil && len(g.meters) >= maxRoutes {
		label = "*"
	}
	if g.meters == nil {
		g.meters = map[string]*meter.Route{}
	}
	if g.meters[label] == nil {
		g.meters[label] = &meter.Route{}
	}
	return label, g.meters[label]
}

func (g *registry) allMeters() map[string]*meter.Route {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.meters)
}

func (g *registry) tally() (hits, lookups uint64) {
	for _, m := range g.allMeters() {
		h, l := m.Tally()
		hits, lookups = hits+h, lookups+l
	}
	return hits, lookups
}

func (g *registry) addQueryRules(ignore key.Patterns) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(ignore) > 0 && !slices.ContainsFunc(g.queries, func(r key.Rules) bool { return slices.Equal(r.IgnoreQuery, ignore) }) {
		g.queries = append(g.queries, key.Rules{IgnoreQuery: ignore})
	}
}

func (g *registry) queryRules() []key.Rules {
	g.mu.Lock()
	defer g.mu.Unlock()
	return append(slices.Clip(g.queries), key.Rules{})
}
