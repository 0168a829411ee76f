package core_test

import (
	"context"
	"flag"
	"fmt"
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

var fleetLong = flag.Bool("long", false, "run the fleet tests at full size: a million reads, entries or invalidations")

// fleetSize returns short, or long under the -long flag.
func fleetSize(short, long int) int {
	if *fleetLong {
		return long
	}
	return short
}

const (
	fleetPrefix    = "seawall:shop:"
	fleetEntries   = fleetPrefix + "e:*"
	fleetLocks     = fleetPrefix + "l:*"
	fleetTokens    = fleetPrefix + "t:*"
	fleetLog       = fleetPrefix + "{jZAB}log"
	fleetMemoryHit = "seawall; hit"
	fleetRedisHit  = "seawall; hit; detail=redis"
)

// A fleet is some instances of one app, and the database that they share.
// Set its fields before the first instance joins.
//
// The app answers any URL with its path's version, a counter that write
// raises. It tags the response with each "tag" query parameter, and sends the
// "groups" parameter as Cache-Groups.
type fleet struct {
	t       testing.TB
	redis   redis.UniversalClient // for newcomers and for looking inside
	options core.Options
	policy  core.Policy
	padding string // follows the version in each body

	// afterRead runs in the handler, between reading the version and writing it.
	afterRead func(http.ResponseWriter, *http.Request)

	mu       sync.Mutex
	versions map[string]int
	pauses   map[string]*fleetPause
	calls    atomic.Int64
	failing  atomic.Bool // the handler answers 500
}

// newFleet returns a fleet in which nothing expires during a test, so that
// only the cache's own work can remove an entry.
func newFleet(t testing.TB, client redis.UniversalClient) *fleet {
	return &fleet{
		t:        t,
		redis:    client,
		options:  core.Options{Namespace: "shop", LocalTTL: time.Hour, Logger: slog.New(slog.DiscardHandler)},
		policy:   core.Policy{TTL: time.Hour},
		versions: map[string]int{},
		pauses:   map[string]*fleetPause{},
	}
}

func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.calls.Add(1)
	f.mu.Lock()
	version, pause := f.versions[r.URL.Path], f.pauses[r.URL.Path]
	delete(f.pauses, r.URL.Path)
	f.mu.Unlock()

	query := r.URL.Query()
	core.Tag(r.Context(), query["tag"]...)
	if query.Has("groups") {
		w.Header().Set("Cache-Groups", query.Get("groups"))
	}
	if pause != nil {
		close(pause.reached)
		select {
		case <-pause.resumed:
		case <-f.t.Context().Done():
		}
	}
	if f.afterRead != nil {
		f.afterRead(w, r)
	}
	if f.failing.Load() {
		w.WriteHeader(http.StatusInternalServerError)
	}
	fmt.Fprintf(w, "%d %s", version, f.padding)
}

// write changes what url's path holds in the database, and returns the new
// version. Versions start at 0.
func (f *fleet) write(url string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	path := fleetPath(url)
	f.versions[path]++
	return f.versions[path]
}

func fleetPath(url string) string {
	path, _, _ := strings.Cut(url, "?")
	return path
}

type fleetPause struct{ reached, resumed chan struct{} }

// startFill requests url on in, and stops the handler once it has read the
// version. finish lets it go on, and waits for the reply.
func (f *fleet) startFill(in *fleetInstance, url string) (finish func() fleetReply) {
	f.t.Helper()
	pause := &fleetPause{make(chan struct{}), make(chan struct{})}
	f.mu.Lock()
	f.pauses[fleetPath(url)] = pause
	f.mu.Unlock()
	reply := in.start(url)
	fleetAwait(f.t, "the fill reaches the handler", pause.reached)
	return func() fleetReply {
		f.t.Helper()
		close(pause.resumed)
		return fleetAwait(f.t, "the fill ends", reply)
	}
}

// startLockedFill is startFill for a new URL with the tag "sale". It makes sure
// that the fill uses Redis, and returns the key of the lock that it holds.
func (f *fleet) startLockedFill(in *fleetInstance) (url, lock string, finish func() fleetReply) {
	f.t.Helper()
	redistest.Eventually(f.t, "a fill holds the lock", func() bool {
		f.awaitStores()
		url = fleetNewURL() + "?tag=sale"
		finish = f.startFill(in, url)
		if locks := f.keys(fleetLocks); len(locks) == 1 {
			lock = locks[0]
			return true
		}
		finish()
		return false
	})
	return url, lock, finish
}

type fleetInstance struct {
	*core.Cache
	t       testing.TB
	handler http.Handler
}

// join starts an instance, which is closed when the test ends.
func (f *fleet) join(client redis.UniversalClient) *fleetInstance {
	f.t.Helper()
	options := f.options
	options.Redis = client
	cache, err := core.New(options)
	if err != nil {
		f.t.Fatalf("New: %v", err)
	}
	f.t.Cleanup(func() { _ = cache.Close() })
	handler := nethttpmw.New(cache, f.policy)(f)
	cache.Attach(handler)
	return &fleetInstance{cache, f.t, handler}
}

// newcomer requests url on a new instance, so the answer comes from Redis or
// from the handler.
func (f *fleet) newcomer(url string) fleetReply {
	f.t.Helper()
	in := f.join(f.redis)
	defer in.Close()
	return in.get(url)
}

// warm returns once url is in Redis and in each instance's memory.
func (f *fleet) warm(url string, instances ...*fleetInstance) {
	f.t.Helper()
	redistest.Eventually(f.t, url+" is in Redis", func() bool { return f.newcomer(url).status == fleetRedisHit })
	for _, in := range instances {
		in.remember(url)
	}
}

// awaitRedisUse returns once in can read what another instance stored.
func (f *fleet) awaitRedisUse(in *fleetInstance) {
	f.t.Helper()
	other := f.join(f.redis)
	defer other.Close()
	redistest.Eventually(f.t, "the instance uses Redis", func() bool {
		url := fleetNewURL()
		other.get(url)
		return in.get(url).fromRedis()
	})
}

// barrier returns once each instance has applied every invalidation that was
// acknowledged before the call: they are applied in order, so it sends one more.
func (f *fleet) barrier(from *fleetInstance, instances ...*fleetInstance) {
	f.t.Helper()
	url := fleetNewURL()
	for _, in := range instances {
		in.remember(url)
	}
	version := f.write(url)
	from.invalidate(fleetByURL, url)
	for _, in := range instances {
		in.await(url, version)
	}
}

// keys lists the keys that match pattern, on a server that is not a Cluster.
func (f *fleet) keys(pattern string) []string {
	f.t.Helper()
	keys, err := f.redis.Keys(f.t.Context(), pattern).Result()
	if err != nil {
		f.t.Fatal(err)
	}
	return keys
}

// awaitStores returns once no fill is still being written to Redis, which
// happens after the reply and under the key's lock.
func (f *fleet) awaitStores() {
	f.t.Helper()
	redistest.Eventually(f.t, "every lock is released", func() bool { return len(f.keys(fleetLocks)) == 0 })
}

var fleetURLs atomic.Int64

func fleetNewURL() string { return fmt.Sprint("/new/", fleetURLs.Add(1)) }

type fleetReply struct {
	code    int
	version int    // -1 if the body is not the app's
	status  string // Cache-Status
}

func (r fleetReply) String() string {
	return fmt.Sprintf("%d, version %d (%s)", r.code, r.version, r.status)
}

func (r fleetReply) is(version int) bool { return r.code == http.StatusOK && r.version == version }

// fromRedis holds, for an instance's first request of a URL, if it didn't
// reach the handler: it found the entry, or waited for another instance's fill.
func (r fleetReply) fromRedis() bool {
	return r.status == fleetRedisHit || strings.HasSuffix(r.status, "collapsed")
}

func (in *fleetInstance) do(r *http.Request) fleetReply {
	w := httptest.NewRecorder()
	in.handler.ServeHTTP(w, r)
	first, _, _ := strings.Cut(w.Body.String(), " ")
	version, err := strconv.Atoi(first)
	if err != nil {
		version = -1
	}
	return fleetReply{w.Code, version, w.Header().Get("Cache-Status")}
}

func (in *fleetInstance) get(url string) fleetReply {
	return in.do(httptest.NewRequest(http.MethodGet, url, nil))
}

// start requests url in the background.
func (in *fleetInstance) start(url string) <-chan fleetReply {
	reply := make(chan fleetReply, 1)
	go func() { reply <- in.get(url) }()
	return reply
}

// remember returns once url is in the instance's memory.
func (in *fleetInstance) remember(url string) {
	in.t.Helper()
	redistest.Eventually(in.t, url+" is in memory", func() bool { return in.get(url).status == fleetMemoryHit })
}

// expect checks the next answer for url.
func (in *fleetInstance) expect(url string, version int) {
	in.t.Helper()
	if got := in.get(url); !got.is(version) {
		in.t.Errorf("GET %s = %v, want version %d", url, got, version)
	}
}

// expectInMemory checks that the next answer for url is a memory hit.
func (in *fleetInstance) expectInMemory(url string) {
	in.t.Helper()
	if got := in.get(url); got.status != fleetMemoryHit {
		in.t.Errorf("GET %s = %v, want a memory hit", url, got)
	}
}

// await returns once the instance answers url with version.
func (in *fleetInstance) await(url string, version int) {
	in.t.Helper()
	redistest.Eventually(in.t, fmt.Sprintf("%s is at version %d", url, version), func() bool { return in.get(url).is(version) })
}

// A fleetForm is one way to invalidate a URL that has the tag "sale".
type fleetForm func(ctx context.Context, c *core.Cache, url string) error

func fleetByURL(ctx context.Context, c *core.Cache, url string) error {
	return c.Invalidate(ctx, fleetPath(url))
}

func fleetByTag(ctx context.Context, c *core.Cache, _ string) error {
	return c.InvalidateTags(ctx, "sale")
}

var fleetHardForms = map[string]fleetForm{
	"Invalidate":     fleetByURL,
	"InvalidateTags": fleetByTag,
	"InvalidateAll":  func(ctx context.Context, c *core.Cache, _ string) error { return c.InvalidateAll(ctx) },
}

var fleetSoftForms = map[string]fleetForm{
	"Expire":     func(ctx context.Context, c *core.Cache, url string) error { return c.Expire(ctx, fleetPath(url)) },
	"ExpireTags": func(ctx context.Context, c *core.Cache, _ string) error { return c.ExpireTags(ctx, "sale") },
	"ExpireAll":  func(ctx context.Context, c *core.Cache, _ string) error { return c.ExpireAll(ctx) },
}

// fleetEach runs test for each of the forms, in parallel.
func fleetEach(t *testing.T, test func(*testing.T, fleetForm), forms ...map[string]fleetForm) {
	t.Parallel()
	for _, set := range forms {
		for name, form := range set {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, form)
			})
		}
	}
}

// invalidate returns once Redis has acknowledged the invalidation.
func (in *fleetInstance) invalidate(form fleetForm, url string) {
	in.t.Helper()
	fleetMust(in.t, func(ctx context.Context) error { return form(ctx, in.Cache, url) })
}

// overflowLog pushes every earlier invalidation out of the log.
func (in *fleetInstance) overflowLog() {
	in.t.Helper()
	const capacity = 1 << 14
	_ = in.Invalidate(in.t.Context(), fleetNames("/other/", 0, capacity)...)
	in.invalidate(fleetByURL, "/last") // is delivered after those
}

// fleetMust repeats call until it succeeds. On a busy machine even a healthy
// Redis can miss the cache's deadline.
func fleetMust(t testing.TB, call func(context.Context) error) {
	t.Helper()
	var err error
	defer func() {
		if err != nil {
			t.Log("the last error:", err)
		}
	}()
	redistest.Eventually(t, "the call succeeds", func() bool {
		err = call(t.Context())
		return err == nil
	})
}

// fleetTry passes if any of a few attempts does. It is for claims that hold
// only while Redis answers in time, such as a count of handler calls, and never
// for a claim about stale answers.
func fleetTry(t testing.TB, attempt func() error) {
	t.Helper()
	for range 6 {
		err := attempt()
		if err == nil {
			return
		}
		t.Log(err)
		time.Sleep(300 * time.Millisecond) // for a breaker to close
	}
	t.Fatal("every attempt failed")
}

func fleetAwait[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(30 * time.Second):
		t.Fatalf("timed out waiting until %s", what)
	}
	return value
}

// fleetSpread calls do for each number below n, from several goroutines.
func fleetSpread(n int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	workers.Wait()
}
