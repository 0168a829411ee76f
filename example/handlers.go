package main

import (
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/values"
)

// A handler returns a status and a value to send as JSON, so that all three
// frameworks can use it.
type handler func(r *http.Request, id string) (status int, body any)

type object = map[string]any

func (s *shop) product(r *http.Request, id string) (int, any) {
	core.Tag(r.Context(), "catalogue")
	return s.read(r, id, func(p *product) any { return *p })
}

func (s *shop) price(r *http.Request, id string) (int, any) {
	return s.read(r, id, func(p *product) any { return object{"cents": p.Cents} })
}

// myProduct is another page for each user, so it isn't cached. What it is made of is.
func (s *shop) myProduct(r *http.Request, id string) (int, any) {
	signIn := object{"error": "sign in with the cookie session=ann"}
	session, err := r.Cookie("session")
	if err != nil {
		return http.StatusUnauthorized, signIn
	}
	user, err := s.users.Get(r.Context(), session.Value)
	if errors.Is(err, values.ErrNotFound) {
		return http.StatusUnauthorized, signIn
	} else if err != nil {
		return failure(err)
	}
	p, err := s.products.Get(r.Context(), id)
	if err != nil {
		return failure(err)
	}
	return http.StatusOK, object{"user": user, "name": p.Name, "cents": p.Cents}
}

// reviews are about 40 KB for each product.
func (s *shop) reviews(r *http.Request, id string) (int, any) {
	return s.read(r, id, func(p *product) any {
		return slices.Repeat([]string{p.Name + " does what it says, and came a day early."}, 700)
	})
}

func (s *shop) read(r *http.Request, id string, view func(*product) any) (status int, body any) {
	if err := s.db.row(r.Context(), number(id), func(p *product) { body = view(p) }); err != nil {
		return failure(err)
	}
	return http.StatusOK, body
}

func (s *shop) setPrice(r *http.Request, id string) (int, any) {
	cents := number(r.FormValue("cents"))
	if cents < 1 {
		return http.StatusBadRequest, object{"error": "cents must be a whole number above 0"}
	}
	if err := s.db.row(r.Context(), number(id), func(p *product) { p.Cents = cents }); err != nil {
		return failure(err)
	}
	s.warn(s.cache.Invalidate(r.Context(), "/prices/"+id)) // after the commit, never before
	s.warn(s.products.Invalidate(r.Context(), id))
	return http.StatusOK, object{"cents": cents}
}

func (s *shop) addProduct(r *http.Request, _ string) (int, any) {
	name, cents := r.FormValue("name"), number(r.FormValue("cents"))
	if name == "" || len(name) > 100 || cents < 1 {
		return http.StatusBadRequest, object{"error": "want a name of up to 100 bytes, and cents above 0"}
	}
	p, err := s.db.insert(r.Context(), name, cents)
	if err != nil {
		return failure(err)
	}
	// The filter must learn of the id, and a stored "not found" must go.
	id := strconv.Itoa(p.ID)
	s.warn(s.ids.Add(r.Context(), id))
	s.warn(s.cache.Invalidate(r.Context(), "/products/"+id, "/prices/"+id, "/reviews/"+id))
	s.warn(s.products.Invalidate(r.Context(), id))
	return http.StatusCreated, p
}

func (s *shop) queries(*http.Request, string) (int, any) {
	return http.StatusOK, object{"queries": s.db.queries.Load(), "connections": len(s.db.pool)}
}

// warn logs an error that need not fail a write: it holds on this instance, and
// the others hear of it when Redis is back.
func (s *shop) warn(err error) {
	if err != nil {
		s.log.Warn("shop: a change has not reached the other instances", "error", err)
	}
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
	switch {
	case errors.Is(err, errNotFound), errors.Is(err, values.ErrNotFound):
		return http.StatusNotFound, object{"error": errNotFound.Error()}
	case errors.Is(err, values.ErrBusy):
		return http.StatusServiceUnavailable, object{"error": err.Error()}
	}
	return http.StatusInternalServerError, object{"error": err.Error()}
}
