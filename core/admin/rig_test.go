package admin_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

const body = "the response's own text"

// A rig is an app with the admin handler at /admin/. Its routes are /a/{id} and
// /b/{id}, where ids that start with x don't exist.
type rig struct {
	*App
	cache *core.Cache
	admin http.Handler
	mux   *http.ServeMux

	latency atomic.Int64 // a time.Duration
	slowHot atomic.Bool  // the id "hot" takes a second
	down    atomic.Bool
	pool    chan struct{} // if set, each call needs a place in it
}

func allow(*http.Request) bool { return true }

func newRig(t *testing.T, o core.Options, p core.Policy) *rig {
	t.Helper()
	g := &rig{App: New(t), mux: http.NewServeMux()}
	g.Options, g.Root = o, g.mux
	g.cache = g.Attach()
	g.admin = g.handler(admin.Options{Authorize: allow})
	g.mux.Handle("/admin/", g.admin)
	g.mount("a", p)
	g.mount("b", p)
	return g
}

func (g *rig) mount(name string, p core.Policy) {
	p.Name = name
	g.mux.Handle("/"+name+"/{id...}", g.Endpoint(p, g.origin))
}

func (g *rig) origin(c Call) {
	w, r := c.W, c.R
	id, latency := r.PathValue("id"), time.Duration(g.latency.Load())
	if id == "hot" && g.slowHot.Load() {
		latency = time.Second
	}
	if g.pool != nil {
		g.pool <- struct{}{}
		defer func() { <-g.pool }()
	}
	select {
	case <-time.After(latency):
	case <-g.Context().Done():
	}
	core.Tag(r.Context(), "tag-"+id)
	switch {
	case g.down.Load():
		w.WriteHeader(http.StatusInternalServerError)
	case strings.HasPrefix(id, "x"):
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = w.Write([]byte(body))
	}
}

// request makes one from "METHOD url", a body and "Name: value" headers.
func request(line, body string, headers ...string) *http.Request {
	method, url, _ := strings.Cut(line, " ")
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.RemoteAddr, r.RequestURI = "192.0.2.7:1", r.URL.RequestURI()
	if r.Host == "" {
		r.Host = "shop.example"
	}
	if body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// get is a client's read. It returns Cache-Status, after the cache's name.
func (g *rig) get(url string, headers ...string) string {
	return g.Fetch(url, headers...).How()
}

// call expects 200 from an endpoint, and decodes its reply.
func call[T any](g *rig, method, name, body string) (reply T) {
	g.Helper()
	w := serve(g.mux, request(method+" /admin/"+name, body))
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil || w.Code != http.StatusOK {
		g.Fatalf("%s %s %s = %d %s (%v)", method, name, body, w.Code, w.Body, err)
	}
	return reply
}

type finding struct {
	Kind, Route, Title, Advice string
	Evidence                   []string
	Urgent                     bool
}

type jobStatus struct {
	Running bool
	Error   string
	Report  struct {
		URLs, Warmed, NotFound, Malformed, Evicted int
		Problems                                   []struct {
			Line        int
			URL, Reason string
		}
	}
}

type state struct {
	Status             string
	Findings, Episodes []finding
	Now                struct{ Reads, Origin, HitRate float64 }
	Routes             []struct {
		Name                  string
		Limit, Queued, WaitMs float64
	}
	History []struct{ Reads float64 }
	Fleet   struct {
		Share float64
		Ramp  *core.RampStatus
	}
	Warm, Ramp *jobStatus
}

func (g *rig) state() state { return call[state](g, "GET", "state.json?history=0", "") }
