package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/example/drill/internal/origin"
)

// A shop is the app behind the cache. All instances of a row share one.
type shop struct {
	origin *origin.Origin
	keys   int // the products below this are popular

	fills     origin.Meter // calls for pages that could be cached
	rebuilds  origin.Meter // calls for popular products
	scanCalls atomic.Int64

	mu       sync.Mutex
	hotCalls []call
}

type call struct{ start, end time.Time }

// mounts are the caches before the shop's routes.
type mounts struct {
	products gin.HandlerFunc
	public   gin.HandlerFunc // before the sale page, categories and orders
	private  gin.HandlerFunc // before a customer's own page
}

// router returns one instance of the app.
func (s *shop) router(db *origin.Pool, m mounts) *gin.Engine {
	r := gin.New()
	r.Match([]string{http.MethodGet, http.MethodHead}, "/products/:id", m.products, s.countFill, s.countProduct, page(db, origin.Product, pathID))
	r.GET("/sale", m.public, s.countFill, s.timeHotCall, page(db, origin.Sale, pathID))
	r.GET("/categories/:id", m.public, s.countFill, page(db, origin.Category, pathID))
	r.GET("/account", m.private, page(db, origin.Account, sessionID))
	r.POST("/orders/:id", m.public, page(db, origin.Order, pathID))
	return r
}

// page returns a handler that makes one query.
func page(db *origin.Pool, kind origin.Kind, idOf func(*gin.Context) int) gin.HandlerFunc {
	return func(c *gin.Context) {
		ctx, cancel := context.WithTimeout(c.Request.Context(), patience) // a background request has no deadline
		defer cancel()
		id := idOf(c)
		switch err := db.Query(ctx, origin.Query{Kind: kind, ID: id}); {
		case errors.Is(err, origin.ErrNotFound):
			c.String(http.StatusNotFound, "%v", err)
		case err != nil:
			c.String(http.StatusInternalServerError, "%v", err)
		default:
			c.Data(http.StatusOK, "application/octet-stream", render(id, time.Now()))
		}
	}
}

// pathID is 0 on a route that has none.
func pathID(c *gin.Context) int {
	id, _ := strconv.Atoi(c.Param("id"))
	return id
}

// sessionID is 0 without a session.
func sessionID(c *gin.Context) int {
	session, _ := c.Cookie("session")
	id, _ := strconv.Atoi(session)
	return id
}

// open starts a run.
func (s *shop) open(start time.Time) {
	s.origin.Open(start)
	s.fills.Start(start)
	s.rebuilds.Start(start)
}

func (s *shop) countFill(*gin.Context) { s.fills.Pass() }

func (s *shop) countProduct(c *gin.Context) {
	switch id := pathID(c); {
	case id < s.keys:
		s.rebuilds.Pass()
	case id >= origin.Products:
		s.scanCalls.Add(1)
	}
}

func (s *shop) timeHotCall(c *gin.Context) {
	start := time.Now()
	c.Next()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hotCalls = append(s.hotCalls, call{start, time.Now()})
}

// callsPerExpiry groups the sale page's calls since a time. A call counts as a new
// expiry's only if the first call for the last one has had its shortest lifetime.
func (s *shop) callsPerExpiry(since time.Time, lifetime time.Duration) (counts []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortFunc(s.hotCalls, func(a, b call) int { return a.start.Compare(b.start) })
	var due time.Time
	for _, c := range s.hotCalls {
		if c.start.Before(since) {
			continue
		}
		if c.start.After(due) {
			counts, due = append(counts, 0), c.end.Add(lifetime-handover)
		}
		counts[len(counts)-1]++
	}
	return counts
}
