package admin_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	"github.com/seawall/seawall/nethttpmw"
)

const body = "the response's own text"

// A rig is an app with the admin handler at /admin/. Its routes are /a/{id} and
// /b/{id}, where ids that start with x don't exist.
type rig struct {
	t     *testing.T
	cache *core.Cache
	admin http.Handler
	mux   *http.ServeMux
	log   logBuffer

	calls   atomic.Int64
	latency atomic.Int64 // a time.Duration
	slowHot atomic.Bool  // the id "hot" takes a second
	down    atomic.Bool
}

func allow(*http.Request) bool { return true }

func newRig(t *testing.T, o core.Options, p core.Policy) *rig {
	t.Helper()
	g := &rig{t: t, mux: http.NewServeMux()}
	o.Logger = slog.New(slog.NewTextHandler(&g.log, nil))
	var err error
	if g.cache, err = core.New(o); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.cache.Close() })
	if g.admin, err = admin.New(g.cache, admin.Options{Authorize: allow}); err != nil {
		t.Fatal(err)
	}
	g.mux.Handle("/admin/", g.admin)
	g.mount("a", p)
	g.mount("b", p)
	g.cache.Attach(g.mux)
	return g
}

func (g *rig) mount(name string, p core.Policy) {
	p.Name = name
	g.mux.Handle("/"+name+"/{id...}", nethttpmw.New(g.cache, p)(http.HandlerFunc(g.origin)))
}

func (g *rig) origin(w http.ResponseWriter, r *http.Request) {
	g.calls.Add(1)
	id, latency := r.PathValue("id"), time.Duration(g.latency.Load())
	if id == "hot" && g.slowHot.Load() {
		latency = time.Second
	}
	select {
	case <-time.After(latency):
	case <-g.t.Context().Done():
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
	if r.RemoteAddr, r.RequestURI = "192.0.2.7:1", r.URL.RequestURI(); r.Host == "" {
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

// get is a client's read. It returns Cache-Status.
func (g *rig) get(url string, headers ...string) string {
	return serve(g.mux, request("GET "+url, "", headers...)).Header().Get("Cache-Status")
}

// call expects 200 from an endpoint, and decodes its reply.
func call[T any](g *rig, method, name, body string) (reply T) {
	g.t.Helper()
	w := serve(g.mux, request(method+" /admin/"+name, body))
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil || w.Code != http.StatusOK {
		g.t.Fatalf("%s %s %s = %d %s (%v)", method, name, body, w.Code, w.Body, err)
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
	Report  struct{ URLs, Warmed, NotFound int }
}

type state struct {
	Status             string
	Findings, Episodes []finding
	Now                struct{ Reads, Origin, HitRate float64 }
	Routes             []struct{ Name string }
	History            []struct{ Reads float64 }
	Fleet              struct{ Share float64 }
	Warm, Ramp         *jobStatus
}

func (g *rig) state() state { return call[state](g, "GET", "state.json?history=0", "") }

type logBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.b.String(), text)
}
