package main

import (
	"context"
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/example/drill/internal/origin"
)

const (
	pageSize = 1 << 10
	rebuild  = 3 * time.Second // of the sale page
)

// epoch lets a page carry a time from the monotonic clock.
var epoch = time.Now()

// A shop is the app behind the cache. All instances of a row share one.
type shop struct {
	origin   *origin.Origin
	products int // the ids below this exist

	scanCalls atomic.Int64
	mu        sync.Mutex
	rebuilds  []call // of the sale page
}

type call struct{ start, end time.Time }

// router returns one instance of the app, with a cache before each route.
func (s *shop) router(products, sale gin.HandlerFunc) *gin.Engine {
	r := gin.New()
	r.GET("/products/:id", products, s.product)
	r.GET("/sale", sale, s.sale)
	return r
}

func pathOf(k kind, id int) string {
	if k == hot {
		return "/sale"
	}
	return "/products/" + strconv.Itoa(id)
}

func (s *shop) product(c *gin.Context) {
	id, err := strconv.Atoi(c.Param("id"))
	exists := err == nil && id < s.products
	if !exists {
		s.scanCalls.Add(1)
	}
	s.answer(c, origin.Service, id, exists)
}

func (s *shop) sale(c *gin.Context) {
	start := time.Now()
	s.answer(c, rebuild, 0, true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rebuilds = append(s.rebuilds, call{start, time.Now()})
}

func (s *shop) answer(c *gin.Context, cost time.Duration, id int, exists bool) {
	ctx, cancel := context.WithTimeout(c.Request.Context(), patience) // a background request has no deadline
	defer cancel()
	switch err := s.origin.Query(ctx, cost); {
	case err != nil:
		c.String(http.StatusInternalServerError, "%v", err)
	case !exists:
		c.String(http.StatusNotFound, "no such product")
	default:
		c.Data(http.StatusOK, "application/octet-stream", render(id, time.Now()))
	}
}

// render returns a page that says which it is and when it was read, so that
// visitors need not take the cache's word for either.
func render(id int, read time.Time) []byte {
	body := make([]byte, pageSize)
	binary.BigEndian.PutUint64(body, uint64(id))
	binary.BigEndian.PutUint64(body[8:], uint64(read.Sub(epoch)))
	return body
}

// stamp is the start of a page, where render writes.
type stamp [16]byte

func (s *stamp) id() int         { return int(binary.BigEndian.Uint64(s[:])) }
func (s *stamp) read() time.Time { return epoch.Add(time.Duration(binary.BigEndian.Uint64(s[8:]))) }

// callsPerExpiry groups the sale page's rebuilds since a time. A call counts as
// a new expiry's only if the first call for the last one has had its whole TTL.
func (s *shop) callsPerExpiry(since time.Time, ttl time.Duration) (counts []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortFunc(s.rebuilds, func(a, b call) int { return a.start.Compare(b.start) })
	var due time.Time
	for _, c := range s.rebuilds {
		if c.start.Before(since) {
			continue
		}
		if c.start.After(due) {
			counts, due = append(counts, 0), c.end.Add(ttl-handover)
		}
		counts[len(counts)-1]++
	}
	return counts
}
