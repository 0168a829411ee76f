package main

import (
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/seawall/seawall/core"
)

var (
	// A description may be a little old, so nobody waits for its refresh.
	productPolicy = core.Policy{Name: "product", TTL: 30 * time.Minute, Public: true, Refresh: core.Logical, StaleIfError: time.Hour}
	// A price must never be stale, so clients wait for the one query that renews it.
	pricePolicy = core.Policy{Name: "price", TTL: 10 * time.Second, Public: true}
)

// A shop has the handlers. Each returns a status and a value to send as JSON,
// so that all three frameworks can use it.
type shop struct {
	db    *database
	cache *core.Cache
	log   *slog.Logger
}

type handler func(r *http.Request, id string) (status int, body any)

type object = map[string]any

func (s *shop) product(r *http.Request, id string) (int, any) {
	var found product
	if err := s.db.row(r.Context(), number(id), func(p *product) { found = *p }); err != nil {
		return failure(err)
	}
	return http.StatusOK, found
}

func (s *shop) price(r *http.Request, id string) (int, any) {
	var cents int
	if err := s.db.row(r.Context(), number(id), func(p *product) { cents = p.Cents }); err != nil {
		return failure(err)
	}
	return http.StatusOK, object{"cents": cents}
}

func (s *shop) setPrice(r *http.Request, id string) (int, any) {
	cents := number(r.FormValue("cents"))
	if cents < 1 {
		return http.StatusBadRequest, object{"error": "cents must be a whole number above 0"}
	}
	if err := s.db.row(r.Context(), number(id), func(p *product) { p.Cents = cents }); err != nil {
		return failure(err)
	}
	// After the commit, never before. An error only means that other instances hear of it late.
	if err := s.cache.Invalidate(r.Context(), "/prices/"+id); err != nil {
		s.log.Warn("invalidate", "error", err)
	}
	return http.StatusOK, object{"cents": cents}
}

func (s *shop) queries(*http.Request, string) (int, any) {
	return http.StatusOK, object{"queries": s.db.queries.Load(), "connections": len(s.db.pool)}
}

// number returns 0 unless s is a number in its one plain spelling: /prices/07
// would be a copy that invalidating /prices/7 leaves behind.
func number(s string) int {
	if n, err := strconv.Atoi(s); err == nil && strconv.Itoa(n) == s {
		return n
	}
	return 0
}

func failure(err error) (int, any) {
	if errors.Is(err, errNotFound) {
		return http.StatusNotFound, object{"error": err.Error()}
	}
	return http.StatusInternalServerError, object{"error": err.Error()}
}
