package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/sqltags"
)

var long = flag.Bool("long", false, "send the blog 60,000 requests, compare the ways to invalidate, and leave out each invalidation")

// Each read is checked against an instance that caches nothing. The share saved
// is of all statements, writes and the cold start included.
func TestMixOfVisitorsGetsRightAnswersFromFewerQueries(t *testing.T) {
	requests, ways, least := 2500, []string{"sqltags"}, 0.3
	if *long {
		requests, ways, least = 60_000, []string{"sqltags", "tables", "hand-written"}, 0.7
	}
	for _, way := range ways {
		t.Run(way, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dsn := sqliteDSN(filepath.Join(t.TempDir(), "blog.db"))
				cached, uncached := start(t, dsn, way, time.Hour), start(t, dsn, "nothing", -1)
				traffic := newTraffic()
				for range requests {
					r := traffic.next(t.Context())
					before := cached.statements.Load()
					got := cached.answer(r)
					if r.Method != http.MethodGet {
						uncached.statements.Add(cached.statements.Load() - before)
					} else if want := uncached.answer(r); got != want {
						t.Fatalf("%s with %s:\n got %s\nwant %s", r.URL, r.Header["Cookie"], got, want)
					}
					time.Sleep(10 * time.Millisecond)
				}
				saved := 1 - float64(cached.statements.Load())/float64(uncached.statements.Load())
				t.Logf("%d of %d statements: %.1f%% saved", cached.statements.Load(), uncached.statements.Load(), 100*saved)
				if way == "sqltags" && saved < least {
					t.Errorf("want %.0f%% at least", 100*least)
				}
			})
		})
	}
}

// An instance is the blog, and GORM's logger for it.
type instance struct {
	logger.Interface
	http.Handler
	cache      *core.Cache
	statements atomic.Int64
}

func (in *instance) Trace(context.Context, time.Time, func() (string, int64), error) {
	in.statements.Add(1)
}

func (in *instance) answer(r *http.Request) string {
	w := httptest.NewRecorder()
	in.ServeHTTP(w, r.Clone(r.Context()))
	synctest.Wait()
	if w.Code >= http.StatusInternalServerError {
		panic(fmt.Sprint(r.Method, " ", r.URL, " failed"))
	}
	return fmt.Sprint(w.Code, " ", w.Body)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, dsn, way string, ttl time.Duration) *instance {
	cache, open := must(core.New(core.Options{Logger: slog.New(slog.DiscardHandler)})), sql.Open
	if way == "sqltags" {
		open = func(driver, dsn string) (*sql.DB, error) { return sqltags.Open(cache, driver, dsn) }
	}
	pool := must(open("sqlite", dsn))
	t.Cleanup(func() { cache.Close(); pool.Close() })
	in, db := &instance{Interface: logger.Discard}, must(openGORM("sqlite", pool))
	err := setUp(db)
	if err == nil && way == "tables" {
		err = tagTables(cache, db)
	}
	if err != nil {
		t.Fatal(err)
	}
	db = db.Session(&gorm.Session{Logger: in})
	var s store = gormStore{db}
	if omission, tagged := strings.CutPrefix(way, "hand-written"); tagged {
		s = taggedStore{gormStore{db}, cache, strings.TrimPrefix(omission, ", ")}
	}
	in.cache, in.Handler = cache, must(newBlog(cache, s, ttl))
	cache.Attach(in)
	return in
}

// traffic is 3% writes, and 30% signed in. Popularity follows Zipf's law, with
// the newest articles first, and writes go to what is popular too.
type traffic struct {
	*rand.Rand
	articles, users, pages *rand.Zipf
}

func newTraffic() traffic {
	r := rand.New(rand.NewPCG(7, 7))
	return traffic{r, rand.NewZipf(r, 1.01, 1, articles-1), rand.NewZipf(r, 1.01, 1, users-1), rand.NewZipf(r, 1.5, 1, 19)}
}

var browsers = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
}

func (t traffic) next(ctx context.Context) *http.Request {
	article, profile, user := int64(articles-t.articles.Uint64()), t.users.Uint64()+1, t.Int64N(users)+1
	method, path, n := http.MethodGet, "", t.IntN(100)
	switch kind := t.IntN(100); {
	case kind < 3:
		method, path, user = t.write(n, article, profile, user)
	case kind >= 30:
		user = 0
		fallthrough
	default:
		switch {
		case n < 45:
			path = fmt.Sprint("/articles/", article)
		case n < 70:
			path = fmt.Sprint("/articles/", article, "/comments")
		case n < 80:
			path = fmt.Sprint("/profiles/", profile)
		case n < 90 && user != 0:
			path = "/feed"
		default:
			path = fmt.Sprint("/latest/", t.pages.Uint64()+1)
		}
	}
	if method != http.MethodGet {
		path += fmt.Sprint("?text=", t.Int())
	}
	r, visitor := httptest.NewRequestWithContext(ctx, method, path, nil), t.IntN(5000)
	r.RemoteAddr = fmt.Sprintf("10.0.%d.%d:1234", visitor/250, visitor%250)
	r.Header.Set("User-Agent", browsers[visitor%len(browsers)])
	r.Header.Set("Cookie", fmt.Sprint("_ga=GA1.1.", visitor, "; _gid=GA1.1.", visitor))
	if user != 0 {
		r.AddCookie(&http.Cookie{Name: "session", Value: fmt.Sprint("user-", user)})
	}
	return r
}

// write returns the nth of a hundred writes, and who makes it.
func (t traffic) write(n int, article int64, profile uint64, user int64) (method, path string, by int64) {
	switch {
	case n < 35:
		return http.MethodPut, fmt.Sprint("/favourites/", article), user
	case n < 42:
		return http.MethodDelete, fmt.Sprint("/favourites/", article), user
	case n < 72:
		return http.MethodPost, fmt.Sprint("/articles/", article, "/comments"), user
	case n < 82:
		return http.MethodPut, fmt.Sprint("/follows/", profile), user
	case n < 85:
		return http.MethodDelete, fmt.Sprint("/follows/", profile), user
	case n < 92:
		return http.MethodPut, fmt.Sprint("/articles/", article), authorOf(article)
	case n < 96:
		return http.MethodPost, "/articles", user
	case n < 99:
		return http.MethodPut, "/me", user
	}
	article = t.Int64N(articles) + 1
	return http.MethodDelete, fmt.Sprint("/articles/", article), authorOf(article)
}
