package core_test

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	"github.com/seawall/seawall/nethttpmw"
)

const (
	shopHit    = "seawall; hit"
	shopStored = "seawall; fwd=miss; stored"
	shopShed   = "seawall; detail=shed"
)

var shopSite = core.Site{Base: "http://shop.example"}

// A shop is one origin and the instances in front of it. Set its fields before
// an instance joins.
//
// /p/{id} is cached, and answers with the shop's version, or with 404 if the id
// starts with "missing". /plain is not cached.
type shop struct {
	t       testing.TB
	server  *redistest.Server // nil without Redis
	options core.Options
	policy  core.Policy
	padding string
	log     shopLog

	version, calls, running, peak atomic.Int64
	hooked                        atomic.Pointer[shopHook]
}

// A shopHook runs in the handler, and reports whether it has answered.
type shopHook func(http.ResponseWriter, *http.Request) bool

func newShop(t testing.TB) *shop {
	s := &shop{t: t, policy: core.Policy{TTL: 30 * time.Minute, Public: true}}
	s.options = core.Options{Namespace: "shop", LocalTTL: time.Hour, Logger: slog.New(slog.NewTextHandler(&s.log, nil))}
	return s
}

func (s *shop) withRedis() *shop {
	s.server = redistest.Start(s.t)
	return s
}

// shopBothWays runs test in real time, without and with Redis.
func shopBothWays(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { t.Parallel(); test(t, newShop(t)) })
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, newShop(t).withRedis()) })
}

func (s *shop) hook(h shopHook) { s.hooked.Store(&h) }

// answer has the origin give every request a status. Zero ends that.
func (s *shop) answer(status int) {
	s.hook(func(w http.ResponseWriter, _ *http.Request) bool {
		if status != 0 {
			w.WriteHeader(status)
		}
		return status != 0
	})
}

func (s *shop) slow(d time.Duration) {
	s.hook(func(http.ResponseWriter, *http.Request) bool { time.Sleep(d); return false })
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.calls.Add(1)
	defer s.running.Add(-1)
	for n := s.running.Add(1); ; {
		if peak := s.peak.Load(); n <= peak || s.peak.CompareAndSwap(peak, n) {
			break
		}
	}
	version := s.version.Load()
	if h := s.hooked.Load(); h != nil && (*h)(w, r) {
		return
	}
	if strings.HasPrefix(r.PathValue("id"), "missing") {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = io.WriteString(w, strconv.FormatInt(version, 10)+" "+s.padding)
}

func (s *shop) eventually(what string, cond func() bool) {
	s.t.Helper()
	redistest.Eventually(s.t, what, cond)
}

func (s *shop) expectCalls(want int) {
	s.t.Helper()
	if got := s.calls.Load(); got != int64(want) {
		s.t.Errorf("%d origin calls, want %d", got, want)
	}
}

type shopInstance struct {
	*core.Cache
	shop *shop
	mux  *http.ServeMux
}

// join starts an instance, and returns once it uses the shop's Redis, if any.
func (s *shop) join() *shopInstance {
	s.t.Helper()
	if s.server == nil {
		return s.joinThrough(nil)
	}
	return s.joinThrough(s.server.Client())
}

func (s *shop) joinThrough(client redis.UniversalClient) *shopInstance {
	s.t.Helper()
	options := s.options
	options.Redis = client
	cache, err := core.New(options)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cache.Close() })
	in := &shopInstance{cache, s, http.NewServeMux()}
	in.mux.Handle("/p/{id...}", nethttpmw.New(cache, s.policy)(s))
	in.mux.Handle("/plain", s)
	cache.Attach(in.mux)
	in.awaitRedis()
	return in
}

// joinMany returns once n new instances know of each other.
func (s *shop) joinMany(n int) []*shopInstance {
	s.t.Helper()
	all := make([]*shopInstance, n)
	for i := range all {
		all[i] = s.join()
	}
	for _, in := range all {
		s.eventually("the instances have met", func() bool { return in.Stats().Fleet.Instances == n })
	}
	return all
}

func (in *shopInstance) awaitRedis() {
	in.shop.t.Helper()
	in.shop.eventually("Redis is in use", func() bool { r := in.Stats().Redis; return r.Healthy || !r.Configured })
}

// shopTry runs test on a new shop with Redis until it returns nil, a few times
// at most. It is for counts that hold only while Redis answers in time.
func shopTry(t *testing.T, test func(*shop) error) {
	t.Helper()
	fleetTry(t, func() (err error) {
		t.Run("attempt", func(t *testing.T) { err = test(newShop(t).withRedis()) })
		return err
	})
}

type shopReply struct {
	code    int
	version int64 // -1 if the body is not the origin's
	status  string
	header  http.Header
}

func (r shopReply) hit() bool { return strings.HasPrefix(r.status, shopHit) }

func (r shopReply) String() string {
	return fmt.Sprintf("%d, version %d (%s)", r.code, r.version, r.status)
}

// shopRequest returns a GET. The header alternates names and values.
func shopRequest(uri string, header ...string) *http.Request {
	r, _ := http.NewRequest(http.MethodGet, shopSite.Base+uri, nil)
	r.RequestURI, r.RemoteAddr = uri, "192.0.2.9:1"
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

func (in *shopInstance) do(r *http.Request) shopReply {
	w := httptest.NewRecorder()
	in.mux.ServeHTTP(w, r)
	first, _, _ := strings.Cut(w.Body.String(), " ")
	version, err := strconv.ParseInt(first, 10, 64)
	if err != nil {
		version = -1
	}
	return shopReply{w.Code, version, w.Header().Get("Cache-Status"), w.Header()}
}

func (in *shopInstance) get(uri string, header ...string) shopReply {
	return in.do(shopRequest(uri, header...))
}

// expect checks the Cache-Status of the next answer for uri.
func (in *shopInstance) expect(uri, status string, header ...string) shopReply {
	in.shop.t.Helper()
	got := in.get(uri, header...)
	if got.status != status {
		in.shop.t.Errorf("GET %s %v = %v, want %q", uri, header, got, status)
	}
	return got
}

func shopPage(i int) string { return "/p/" + strconv.Itoa(i) }

var shopColdPages atomic.Int64

// shopCold returns a page that nobody has asked for.
func shopCold() string { return fmt.Sprint("/p/cold-", shopColdPages.Add(1)) }

func shopPages(n int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range n {
			if !yield(shopPage(i)) {
				return
			}
		}
	}
}

// shopSpread calls do for each number below n, from that many clients.
func shopSpread(n, clients int, do func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	all.Wait()
}

// shopByHeader is an Origin.Client.
func shopByHeader(r *http.Request) string { return r.Header.Get("X-Client") }

type shopLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *shopLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *shopLog) count(s string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), s)
}
