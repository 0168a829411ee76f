package core_test

import (
	"flag"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

var long = flag.Bool("long", false, "run the tests at full size: a million reads, entries or invalidations")

// size returns short, or full under the -long flag.
func size(short, full int) int {
	if *long {
		return full
	}
	return short
}

// bubble runs a test in a bubble, in parallel with the others.
func bubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	Bubble(t, test)
}

// subtest is bubble for a subtest.
func subtest(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { bubble(t, test) })
}

var shopSite = core.Site{Base: "http://" + Host}

// A shop is the origin that this package's tests put behind an App: a database
// of versions, and a handler that reads it. Set its fields before an instance
// joins.
//
// The cached route answers with the version of the URL's path, or with 404 if
// its id starts with "missing". It tags the response with each "tag" query
// parameter, and sends the "groups" parameter as Cache-Groups. The route /plain
// is not cached.
type shop struct {
	*App    // Each instance is a copy of it.
	pattern string
	policy  core.Policy
	padding string // It follows the version in each body.

	connect func() redis.UniversalClient // It is nil without Redis.
	client  redis.UniversalClient        // It is for looking inside Redis.

	// afterRead runs in the handler, between reading the version and writing it.
	afterRead func(http.ResponseWriter, *http.Request)
	hooked    atomic.Pointer[shopHook]

	version       atomic.Int64 // It is added to every path's own version.
	running, peak atomic.Int64

	mu       sync.Mutex
	versions map[string]int
	pauses   map[string]*pause
}

// A shopHook runs in the handler, and reports whether it has answered. It may
// be changed while requests run.
type shopHook func(http.ResponseWriter, *http.Request) bool

type pause struct{ reached, resumed chan struct{} }

func newShop(t testing.TB) *shop {
	s := &shop{
		App: New(t), pattern: "/p/{id...}", policy: core.Policy{TTL: 30 * time.Minute, Public: true},
		versions: map[string]int{}, pauses: map[string]*pause{},
	}
	s.Options = core.Options{Namespace: "shop", LocalTTL: time.Hour}
	return s
}

func (s *shop) withRedis() *shop { return s.on(redistest.Start(s.TB)) }

// on makes server the shop's Redis.
func (s *shop) on(server *Redis) *shop {
	s.Redis = server
	return s.through(func() redis.UniversalClient { return server.Client() })
}

// through has each instance reach Redis by a client from connect.
func (s *shop) through(connect func() redis.UniversalClient) *shop {
	s.connect, s.client = connect, connect()
	return s
}

// shopBothWays runs a test without and with Redis.
func shopBothWays(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	subtest(t, "alone", func(t *testing.T) { test(t, newShop(t)) })
	subtest(t, "redis", func(t *testing.T) { test(t, newShop(t).withRedis()) })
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

func (s *shop) handle(c Call) {
	defer s.running.Add(-1)
	for n := s.running.Add(1); ; {
		if peak := s.peak.Load(); n <= peak || s.peak.CompareAndSwap(peak, n) {
			break
		}
	}
	s.mu.Lock()
	version, pause := int(s.version.Load())+s.versions[c.R.URL.Path], s.pauses[c.R.URL.Path]
	delete(s.pauses, c.R.URL.Path)
	s.mu.Unlock()

	query := c.R.URL.Query()
	core.Tag(c.R.Context(), query["tag"]...)
	if query.Has("groups") {
		c.W.Header().Set("Cache-Groups", query.Get("groups"))
	}
	if pause != nil {
		close(pause.reached)
		select {
		case <-pause.resumed:
		case <-s.Context().Done():
		}
	}
	if s.afterRead != nil {
		s.afterRead(c.W, c.R)
	}
	if h := s.hooked.Load(); h != nil && (*h)(c.W, c.R) {
		return
	}
	if strings.HasPrefix(c.R.PathValue("id"), "missing") {
		c.W.WriteHeader(http.StatusNotFound)
	}
	c.Say(version, " ", s.padding)
}

// write changes what url's path holds in the database, and returns the new
// version. Versions start at 0.
func (s *shop) write(url string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := fleetPath(url)
	s.versions[path]++
	return s.versions[path]
}

func (s *shop) versionOf(url string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.versions[fleetPath(url)]
}

// promise is how long an instance that can reach Redis may lag behind the others.
const promise = time.Second

// within checks that cond holds within d of simulated time. Sentinel, Cluster
// and benchmarks run in real time, which a busy machine can stretch, so there it
// just waits until cond holds.
func (s *shop) within(d time.Duration, what string, cond func() bool) {
	s.Helper()
	if !redistest.InBubble(s.TB) {
		redistest.Eventually(s.TB, what, cond)
		return
	}
	for end := time.Now().Add(d); ; time.Sleep(min(10*time.Millisecond, time.Until(end))) {
		synctest.Wait()
		if cond() {
			return
		}
		if !time.Now().Before(end) {
			s.Fatalf("after %v, it is not true that %s", d, what)
		}
	}
}

// atOnce checks that cond holds as soon as nothing is left to do that takes no time.
func (s *shop) atOnce(what string, cond func() bool) {
	s.Helper()
	s.within(0, what, cond)
}

// soon checks that cond holds within the promised second.
func (s *shop) soon(what string, cond func() bool) {
	s.Helper()
	s.within(promise, what, cond)
}

// An instance is one running copy of a shop's App.
type instance struct {
	*core.Cache
	shop *shop
	app  *App
}

// join starts an instance on the shop's Redis, if it has one.
func (s *shop) join() *instance {
	s.Helper()
	if s.connect == nil {
		return s.joinThrough(nil)
	}
	return s.joinThrough(s.connect())
}

func (s *shop) joinThrough(client redis.UniversalClient) *instance {
	s.Helper()
	a := s.Instance()
	a.Redis, a.Options.Redis = nil, client
	a.Route(s.pattern, s.policy, s.handle)
	a.Route("/plain", s.handle)
	return &instance{a.Attach(), s, a}
}

// joinMany returns once n new instances know of each other.
func (s *shop) joinMany(n int) []*instance {
	s.Helper()
	all := make([]*instance, n)
	for i := range all {
		all[i] = s.join()
	}
	for _, in := range all {
		s.soon("the instances have met", func() bool { return in.Stats().Fleet.Instances == n })
	}
	return all
}

// A page is a reply, with the version that its body gives.
type page struct {
	*Reply
	version int // It is -1 if the body is not the shop's.
}

func (p page) is(version int) bool { return p.Status == http.StatusOK && p.version == version }

// hit holds for a hit of any kind.
func (p page) hit() bool { return p.Came(Hit + "*") }

// fromRedis holds, for an instance's first request of a URL, if it didn't
// reach the handler: it found the entry, or waited for another instance's fill.
func (p page) fromRedis() bool { return p.Came(RedisHit) || strings.HasSuffix(p.How(), "collapsed") }

func (in *instance) do(r *http.Request) page {
	reply := in.app.Serve(r)
	first, _, _ := strings.Cut(reply.Body, " ")
	version, err := strconv.Atoi(first)
	if err != nil {
		version = -1
	}
	return page{reply, version}
}

func (in *instance) get(url string, headers ...string) page {
	return in.do(in.app.Request(http.MethodGet, url, headers...))
}

// expect checks the Cache-Status of the next answer for url.
func (in *instance) expect(url, how string, headers ...string) page {
	in.shop.Helper()
	got := in.get(url, headers...)
	got.Via(how)
	return got
}

func shopPage(i int) string { return "/p/" + strconv.Itoa(i) }

var coldPages atomic.Int64

// shopCold returns a page that nobody has asked for.
func shopCold() string { return fmt.Sprint("/p/cold-", coldPages.Add(1)) }

func shopPages(n int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range n {
			if !yield(shopPage(i)) {
				return
			}
		}
	}
}

// shopByHeader is an Origin.Client.
func shopByHeader(r *http.Request) string { return r.Header.Get("X-Client") }
