package limit

import (
	"cmp"
	"testing"

	"github.com/seawall/seawall/core/internal/clock"
)

func TestShapeOf(t *testing.T) {
	for _, tt := range []struct {
		a, b string
		same bool
	}{
		{"/products/123", "/products/some-slug", true},
		{"/products/1/reviews", "/products/2/reviews/", true},
		{"/123", "/456", true},
		{"/products/1", "/articles/1", false},
		{"/products/1", "/products", false},
		{"/healthz", "/products", false},
		{"/healthz", "/", false},
		{"/api/v1/products/1", "/api/v1/users/1", false},
	} {
		if same := shapeOf(tt.a) == shapeOf(tt.b); same != tt.same {
			t.Errorf("%s and %s have the same shape: %v", tt.a, tt.b, same)
		}
	}
}

func TestShapesAreBoundedAndIdleOnesMakeRoom(t *testing.T) {
	r := New(clock.New(), 0, defaultWait).Route("/")
	path := func(i int) string { return "/" + string(rune(0x100+i)) }
	twice := func(now clock.Time, path string) *Route {
		r.shape(now, path)
		return r.shape(now, path)
	}
	if r.shape(0, "/once") != r {
		t.Error("a shape that was seen once has a route")
	}
	busy := twice(0, "/busy")
	acquire(t, busy, patient)
	for i := range 2 * maxShapes {
		twice(0, path(i))
	}
	if n := len(r.shapes.all()); n != maxShapes {
		t.Errorf("%d shapes, want %d", n, maxShapes)
	}
	later := clock.Time(shapeIdle)
	if twice(later, "/new") == r || r.shape(later, "/busy") != busy {
		t.Error("the idle shapes, and only they, should have made room")
	}
}

// shape returns the sub-route for a path that exists, at a given time.
func (r *Route) shape(now clock.Time, path string) *Route {
	r.shapes.add(now, shapeOf(path), r.limiter)
	return cmp.Or(r.shapes.find(now, shapeOf(path)), r)
}
