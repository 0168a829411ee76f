package core

import (
	"cmp"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/shadow"
)

// A route is one pattern under one mount.
type route struct {
	pattern string
	key     key.Route
	fills   *fill.Route
	figures *observe.Route
	advisor *observe.Advisor
	limit   *limit.Route
	audits  *audit.Route
	shadow  *shadow.Route // nil unless the policy has Shadow
	// broad says that it covers pages of many kinds, so each shape of path has a limit of its own.
	broad bool

	hasFilled atomic.Bool // a response has been shared
	hasPublic atomic.Bool // one has said that signed-in clients may share it
	anonymous background.Backoff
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
	r := m.newRoute(pattern)
	if len(all) < observe.MaxRoutes {
		all = maps.Clone(all)
		all[pattern] = r
		m.routes.all.Store(&all)
		m.routes.first.CompareAndSwap(nil, r)
	}
	return r
}

func (m *Mount) newRoute(pattern string) *route {
	c := m.cache
	figures := c.figures.Route(cmp.Or(m.policy.Name, pattern, "*"))
	r := &route{
		pattern: pattern,
		key:     m.keys.Route(m.policy.Name, pattern, m.policy.Refresh == Logical).In(c.options.Version),
		fills: fill.NewRoute(fill.Config{
			Store: c.store, Rules: &m.judge, Figures: figures, Budget: c.buffers.Part(), Strays: &c.tables.Strays, Labels: c.labels,
			Timeout: c.options.Origin.FillTimeout,
		}),
		figures: figures,
		advisor: observe.NewAdvisor(c.options.Logger, figures.Name),
		limit:   c.origin.Route(figures.Name),
		broad:   m.policy.Name != "" || catchesAll(pattern),
		audits:  c.auditor.Route(figures),
	}
	if p := &m.policy; p.Shadow {
		r.shadow = c.shadows.Route(figures.Name, shadow.Policy{Keys: m.keys, Ages: p.ages(), Scoped: p.Scope != nil, MaxBody: c.options.MaxBody, Start: r.key})
	}
	return r
}

// catchesAll reports whether there may be another router behind a pattern.
func catchesAll(pattern string) bool {
	return pattern == "" || strings.HasSuffix(pattern, "/") || strings.Contains(pattern, "*") || strings.HasSuffix(pattern, "...}")
}
