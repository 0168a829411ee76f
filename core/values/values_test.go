package values_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
)

var errDown = errors.New("the database is down")

// A loader is given the number of its call, among the app's handlers and loaders.
type loader = func(ctx context.Context, key string, n int) (string, error)

func numbered(_ context.Context, key string, n int) (string, error) { return fmt.Sprint(key, n), nil }

func slow(load loader) loader {
	return func(ctx context.Context, key string, n int) (string, error) {
		time.Sleep(Work)
		return load(ctx, key, n)
	}
}

// only answers as load does on the given calls, and otherwise with err.
func only(err error, calls ...int) loader {
	return func(ctx context.Context, key string, n int) (string, error) {
		for _, call := range calls {
			if n == call {
				return numbered(ctx, key, n)
			}
		}
		return "", err
	}
}

// A group is one of strings, whose results are compared as text.
type group struct {
	*values.Group[string]
	a *App
}

func newGroup(a *App, o values.Options, load loader) group {
	a.Helper()
	if o.Name == "" {
		o.Name = "things"
	}
	g, err := values.New(a.Cache(), o, func(ctx context.Context, key string) (string, error) { return load(ctx, key, int(a.Calls.Add(1))) })
	a.Check(err)
	return group{g, a}
}

// text returns the value, or the error's text.
func (g group) text(ctx context.Context, key string) string {
	v, err := g.Get(ctx, key)
	if err != nil {
		return err.Error()
	}
	return v
}

func (g group) want(key string, want any) {
	g.a.Helper()
	g.a.Equal("Get "+key, g.text(g.a.Context(), key), want)
	synctest.Wait()
}

// start begins a Get, and returns once that is waiting.
func (g group) start(ctx context.Context, key string) <-chan string {
	done := make(chan string, 1)
	go func() { done <- g.text(ctx, key) }()
	synctest.Wait()
	return done
}

// together counts the results of n Gets at once, spread over the groups.
func together(n int, key string, groups ...group) Counts {
	var mu sync.Mutex
	counts := Counts{}
	Spread(n, n, func(i int) {
		g := groups[i%len(groups)]
		text := g.text(g.a.Context(), key)
		mu.Lock()
		defer mu.Unlock()
		counts[text]++
	})
	return counts
}

func (g group) stats() core.RouteStats { return g.a.Cache().Stats().Routes[0] }

func TestColdKeyIsLoadedOnceInTheFleet(t *testing.T) {
	Run(t, func(a *App) {
		var groups []group
		for _, in := range a.WithRedis().Fleet(4) {
			groups = append(groups, newGroup(in, values.Options{}, slow(numbered)))
		}
		a.Equal("results", together(1000, "k", groups...), Counts{"k1": 1000})
		a.WantCalls(1)

		a.Check(groups[0].Invalidate(a.Context(), "k"))
		groups[0].want("k", "k2")
		time.Sleep(time.Second)
		a.Equal("results after Invalidate", together(1000, "k", groups...), Counts{"k2": 1000})
	})
}

func TestGroupIsARouteInStats(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{}, slow(only(values.ErrNotFound, 1)))
		together(5, "k", g)
		for range 3 {
			g.want("k", "k1")
			g.want("none", values.ErrNotFound)
		}
		s := g.stats()
		a.Equal("name, misses, joined, hits, not found", []any{s.Name, s.Miss, s.Joined, s.Memory, s.NotFound}, "[things 2 4 3 2]")
		a.Equal("calls, not found, in flight", []any{s.Origin.Calls, s.Origin.NotFound, s.Origin.InFlight}, "[2 1 0]")
		a.Equal("hot URLs, which must not show a key", a.Cache().Hot(10), []core.HotURL{})
	})
}

type account struct {
	ID      uint64
	Hash    []byte `json:"-"`
	Created time.Time
	Admin   *bool
	Roles   map[string][]string
}

func TestValueComesBackWholeAndAsTheCallersOwn(t *testing.T) {
	ann := func() *account {
		return &account{math.MaxUint64, []byte("hash"), time.Date(2026, 1, 2, 3, 4, 5, 6, time.FixedZone("NPT", 20700)), new(false), map[string][]string{"shop": {"clerk"}, "blog": {}}}
	}
	Run(t, func(a *App) {
		loaders := ann()
		for _, in := range a.WithRedis().Fleet(2) {
			g, err := values.New(in.Cache(), values.Options{Name: "accounts"}, func(context.Context, string) (*account, error) {
				a.Calls.Add(1)
				return loaders, nil
			})
			a.Check(err)
			for range 3 {
				got, err := g.Get(a.Context(), "ann")
				a.Check(err)
				if !reflect.DeepEqual(got, ann()) {
					a.Fatalf("got %+v", got)
				}
				got.Hash[0], *got.Admin, got.Roles["shop"][0], loaders.Hash[1] = 0, true, "owner", 0
			}
			synctest.Wait()
		}
		a.WantCalls(1)
	})
}

func TestOtherBuildsValueIsAMissAndEitherInvalidatesBoth(t *testing.T) {
	get := func(in *App, version string, wide bool) (func() string, func()) {
		in.Options.Version = version
		if wide {
			type row struct{ N, Added int64 }
			return accessors(in, func(n int64) row { return row{n, 7} })
		}
		type row struct{ N int64 }
		return accessors(in, func(n int64) row { return row{n} })
	}
	Run(t, func(a *App) {
		old, invalidate := get(a.WithRedis().Instance(), "", false)
		twin, _ := get(a.Instance(), "", false)
		wide, _ := get(a.Instance(), "", true)
		next, _ := get(a.Instance(), "2", false)
		a.Equal("values", []string{old(), twin(), wide(), next()}, "[{1} {1} {2 7} {3}]")
		invalidate()
		time.Sleep(time.Second)
		a.Equal("values", []string{old(), twin(), wide(), next()}, "[{4} {4} {5 7} {6}]")
	})
}

func accessors[T any](a *App, build func(n int64) T) (get func() string, invalidate func()) {
	g, err := values.New(a.Cache(), values.Options{Name: "rows"}, func(context.Context, string) (T, error) { return build(a.Calls.Add(1)), nil })
	a.Check(err)
	return func() string {
		v, err := g.Get(a.Context(), "k")
		a.Check(err)
		synctest.Wait()
		return fmt.Sprint(v)
	}, func() { a.Check(g.Invalidate(a.Context(), "k")) }
}

func TestKeysAndGroupsNeverMix(t *testing.T) {
	Run(t, func(a *App) {
		one, other := newGroup(a, values.Options{Name: "a"}, numbered), newGroup(a, values.Options{Name: "a:b"}, numbered)
		long := strings.Repeat("x", 1<<20)
		keys := []string{"", "b:", "\x00", long[:108], long[:109], long + "1", long + "2"}
		for range 2 {
			for i, key := range keys {
				a.Equal("the value is its key's", one.text(a.Context(), key) == fmt.Sprint(key, i+1), true)
			}
			other.want("", "8")
			a.Check(one.Invalidate(a.Context(), "b"))
		}
	})
}

func TestNotFoundIsCachedBriefly(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{TTL: time.Hour, Refresh: core.Logical}, only(fmt.Errorf("row 7: %w", values.ErrNotFound), 3))
		g.want("k", values.ErrNotFound)
		g.want("k", values.ErrNotFound)
		time.Sleep(2 * time.Minute)
		g.want("k", values.ErrNotFound)
		a.Check(g.Invalidate(a.Context(), "k"))
		g.want("k", "k3")
	})
}

func TestExistsKeepsAKeyFromTheLoader(t *testing.T) {
	Run(t, func(a *App) {
		known := "k"
		g := newGroup(a, values.Options{Exists: func(_ context.Context, key string) bool { return key == known }}, numbered)
		g.want("k", "k1")
		g.want("new", values.ErrNotFound)
		known = "new"
		g.want("new", "new2")
		g.want("k", "k1")
		a.Equal("filtered", g.stats().Filtered, 1)
	})
}

func TestLifetimesAreSpreadWithinTheTTL(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{}, numbered)
		var loads []int64
		for _, pause := range []time.Duration{47 * time.Second, 7 * time.Second, 6 * time.Second, 0} {
			Spread(200, 1, func(i int) { g.text(a.Context(), fmt.Sprint(i)) })
			loads = append(loads, a.Calls.Swap(0))
			time.Sleep(pause)
		}
		if loads[1] != 0 || loads[2] < 50 || loads[3] < 50 || loads[2]+loads[3] != 200 {
			a.Errorf("loads at 0, 47, 54 and 60 s: %v", loads)
		}
	})
}

func TestWaysToRefresh(t *testing.T) {
	type way struct {
		options values.Options
		workers int
		at      time.Duration
		want    Counts
	}
	for name, tt := range map[string]way{
		"mutex":          {values.Options{}, 0, time.Minute, Counts{"k2": 50}},
		"logical":        {values.Options{Refresh: core.Logical}, 0, time.Minute, Counts{"k1": 50}},
		"past MaxStale":  {values.Options{Refresh: core.Logical, MaxStale: time.Second}, 0, 2 * time.Minute, Counts{"k2": 50}},
		"logical inline": {values.Options{Refresh: core.Logical}, -1, time.Minute, Counts{"k1": 49, "k2": 1}},
		"early":          {values.Options{EarlyRefresh: true, Jitter: -1}, 0, 58 * time.Second, Counts{"k1": 50}},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(a *App) {
				a.Options.Origin.RefreshWorkers = tt.workers
				g := newGroup(a, tt.options, slow(numbered))
				g.want("k", "k1")
				time.Sleep(tt.at)
				a.Equal("results", together(50, "k", g), tt.want)
				time.Sleep(2 * Work)
				g.want("k", "k2")
				a.WantCalls(2)
			})
		})
	}
}

func TestRefreshThatFindsNothingEndsTheValue(t *testing.T) {
	Table(t, Same[time.Duration](0, -1), func(a *App, notFoundTTL time.Duration) {
		g := newGroup(a, values.Options{Refresh: core.Logical, NotFoundTTL: notFoundTTL}, only(values.ErrNotFound, 1))
		g.want("k", "k1")
		time.Sleep(time.Minute)
		g.want("k", "k1")
		g.want("k", values.ErrNotFound)
	})
}

func TestFailedLoadIsTriedOnceMoreAndNotCached(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{}, slow(only(errDown, 3)))
		a.Equal("results", together(100, "k", g), Counts{errDown.Error(): 100})
		g.want("k", "k3")
		a.Equal("errors", g.stats().Origin.Errors, 2)
	})
}

func TestBackupStandsInForAFailedLoadUntilItIsInvalidated(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{StaleIfError: time.Hour}, slow(only(errDown, 1, 2)))
		g.want("k", "k1")
		g.want("j", "j2")
		time.Sleep(30 * time.Minute)
		a.Equal("results", together(100, "k", g), Counts{"k1": 100})
		a.Check(g.Invalidate(a.Context(), "j"))
		g.want("j", errDown)
		time.Sleep(time.Hour)
		g.want("k", errDown)
	})
}

func TestValueOfALoaderThatCalledFailIsOnlyForItsCaller(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{StaleIfError: time.Hour}, func(ctx context.Context, key string, n int) (string, error) {
			if n != 2 {
				core.Fail(ctx)
			}
			return numbered(ctx, key, n)
		})
		g.want("k", "k1")
		g.want("k", "k2")
		time.Sleep(time.Minute)
		g.want("k", "k2")
	})
}

func TestValueThatIsLoadedJustAfterItsInvalidationIsLoadedAgain(t *testing.T) {
	Run(t, func(a *App) {
		fleet := a.WithRedis().Fleet(2)
		writer, reader := newGroup(fleet[0], values.Options{}, numbered), newGroup(fleet[1], values.Options{TTL: time.Hour}, numbered)
		a.Check(writer.Invalidate(a.Context(), "k"))
		time.Sleep(Work)
		reader.want("k", "k1")
		time.Sleep(4 * time.Second)
		reader.want("k", "k2")
	})
}

func TestLoadThatAnInvalidationOvertookAnswersOnlyThoseWhoCameBefore(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{}, slow(numbered))
		first, second := g.start(a.Context(), "k"), g.start(a.Context(), "k")
		a.Check(g.Invalidate(a.Context(), "k"))
		late := g.start(a.Context(), "k")
		a.Equal("results", []string{<-first, <-second, <-late}, "[k1 k1 k2]")
	})
}

func TestValueThatIsNotStoredIsStillReturned(t *testing.T) {
	for name, setUp := range map[string]func(*App, *values.Options){
		"too large":    func(a *App, _ *values.Options) { a.Options.MaxBody = 2 },
		"negative TTL": func(_ *App, o *values.Options) { o.TTL = -1 },
		"closed":       func(a *App, _ *values.Options) { a.Check(a.WithRedis().Cache().Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(a *App) {
				var o values.Options
				setUp(a, &o)
				g := newGroup(a, o, numbered)
				g.want("k", "k1")
				g.want("k", "k2")
			})
		})
	}
}

func TestBadOptionOrTypeIsNamed(t *testing.T) {
	type session struct{ User struct{ id int } }
	Run(t, func(a *App) {
		load := func(context.Context, string) (int, error) { return 0, nil }
		errorOf := func(o values.Options) error { _, err := values.New(a.Cache(), o, load); return err }
		a.Check(errorOf(values.Options{Name: "taken"}))
		_, noCache := values.New(nil, values.Options{Name: "a"}, load)
		_, noLoader := values.New[int](a.Cache(), values.Options{Name: "a"}, nil)
		_, badType := values.New(a.Cache(), values.Options{Name: "a"}, func(context.Context, string) (s session, _ error) { s.User.id = 1; return s, nil })
		for want, err := range map[string]error{
			"Options.Name must":       errorOf(values.Options{}),
			`Options.Name is "taken"`: errorOf(values.Options{Name: "taken"}),
			"Options.Jitter":          errorOf(values.Options{Name: "a", Jitter: math.NaN()}),
			"Options.Refresh":         errorOf(values.Options{Name: "a", Refresh: 7}),
			"Options.MaxStale":        errorOf(values.Options{Name: "a", MaxStale: time.Hour}),
			"cache is nil":            noCache,
			"loader is nil":           noLoader,
			"session.User.id":         badType,
		} {
			if !strings.Contains(fmt.Sprint(err), want) {
				a.Errorf("got %v, want %q", err, want)
			}
		}
	})
}
