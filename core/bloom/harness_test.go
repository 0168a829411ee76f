package bloom_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/bloom"
	"github.com/seawall/seawall/core/internal/redistest"
	"github.com/seawall/seawall/nethttpmw"
)

var (
	// anyRequest is not in Policy.Exists, so it is never part of the trickle.
	anyRequest = httptest.NewRequest(http.MethodGet, "/", nil)
	// errQuiet ends a load early, and yields no error.
	errQuiet = errors.New("quiet")
)

// A database starts with the ids from 0 to n-1.
type database struct {
	loads, calls atomic.Int64
	missing      func(w http.ResponseWriter, id string)

	mu      sync.Mutex
	ids     map[string]bool
	halfway func(context.Context) error
}

func newDatabase(n int) *database {
	db := &database{ids: map[string]bool{}, missing: func(w http.ResponseWriter, _ string) { w.WriteHeader(http.StatusNotFound) }}
	for i := range n {
		db.insert(strconv.Itoa(i))
	}
	return db
}

func (db *database) insert(ids ...string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, id := range ids {
		db.ids[id] = true
	}
}

func (db *database) delete(ids ...string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, id := range ids {
		delete(db.ids, id)
	}
}

func (db *database) setHalfway(do func(context.Context) error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.halfway = do
}

func (db *database) pauseHalfway() (resume func()) {
	resumed := make(chan struct{})
	db.setHalfway(func(ctx context.Context) error {
		select {
		case <-resumed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return func() { close(resumed) }
}

// load yields a snapshot, as a query would.
func (db *database) load(ctx context.Context) iter.Seq2[string, error] {
	db.mu.Lock()
	defer db.mu.Unlock()
	ids, halfway := slices.Collect(maps.Keys(db.ids)), db.halfway
	db.loads.Add(1)
	return func(yield func(string, error) bool) {
		for i, id := range ids {
			var err error
			if i == len(ids)/2 && halfway != nil {
				err = halfway(ctx)
			}
			if errors.Is(err, errQuiet) || !yield(id, err) {
				return
			}
		}
	}
}

func (db *database) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	db.calls.Add(1)
	db.mu.Lock()
	found := db.ids[r.PathValue("id")]
	db.mu.Unlock()
	if !found {
		db.missing(w, r.PathValue("id"))
	}
}

// An instance serves a database from behind a filter.
type instance struct {
	*bloom.Filter
	t     *testing.T
	db    *database
	cache *core.Cache
	mux   http.ServeMux
	log   *logBuffer
}

func (db *database) start(t *testing.T, client redis.UniversalClient, o bloom.Options) *instance {
	t.Helper()
	in := &instance{t: t, db: db, log: &logBuffer{}}
	var err error
	if in.cache, err = core.New(core.Options{Redis: client, Logger: slog.New(slog.NewTextHandler(in.log, nil))}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = in.cache.Close() })
	o.Load = db.load
	if in.Filter, err = bloom.New(in.cache, o); err != nil {
		t.Fatal(err)
	}
	policy := core.Policy{Exists: func(r *http.Request) bool { return in.Exists(r, r.PathValue("id")) }}
	in.mux.Handle("/{id}", nethttpmw.New(in.cache, policy)(db))
	return in
}

func (db *database) loaded(t *testing.T, client redis.UniversalClient, o bloom.Options) *instance {
	t.Helper()
	in := db.start(t, client, o)
	in.await()
	return in
}

func (in *instance) await() {
	in.t.Helper()
	if err := in.Wait(in.t.Context()); err != nil {
		in.t.Fatal(err)
	}
}

func (in *instance) has(id string) bool { return in.Exists(anyRequest, id) }

func (in *instance) get(id string) (status int) {
	w := httptest.NewRecorder()
	in.mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+url.PathEscape(id), nil))
	return w.Code
}

// create is the app's write path. On a busy machine even a healthy Redis can
// miss its deadline, so it tries again.
func (in *instance) create(id string) {
	in.db.insert(id)
	redistest.Eventually(in.t, "Add succeeds", func() bool { return in.Add(in.t.Context(), id) == nil })
}

func (in *instance) expectAll(from, to int) {
	in.t.Helper()
	for i := from; i < to; i++ {
		if !in.has(strconv.Itoa(i)) {
			in.t.Errorf("%d exists, and is refused", i)
			return
		}
	}
}

func (in *instance) expectRefusing(want bool) {
	in.t.Helper()
	refused := 0
	for i := range 1000 {
		if !in.has("absent-" + strconv.Itoa(i)) {
			refused++
		}
	}
	if want && refused < 998 || !want && refused > 0 {
		in.t.Errorf("%d of 1000 missing ids are refused; want the filter in use: %t", refused, want)
	}
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
