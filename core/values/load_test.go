package values_test

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/bloom"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
)

type tenantKey struct{}

func TestLoaderHasItsCallersTraceAndNothingElse(t *testing.T) {
	Run(t, func(a *App) {
		seen := func(ctx context.Context, _ string, _ int) (string, error) {
			deadline, _ := ctx.Deadline()
			return fmt.Sprint(ctx.Value(tenantKey{}), ctx.Value("user"), trace.SpanContextFromContext(ctx).TraceID()[0], time.Until(deadline)), nil
		}
		inner := newGroup(a, values.Options{Name: "inner"}, seen)
		ctx := trace.ContextWithSpanContext(a.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}}))
		ctx = context.WithValue(context.WithValue(ctx, tenantKey{}, "acme"), "user", "ann") //nolint:revive,staticcheck // as gin's keys are
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		a.Equal("a loader", inner.text(ctx, "k"), "<nil> <nil> 7 30s")
		a.Equal("one inside another", newGroup(a, values.Options{}, from(inner)).text(ctx, "j"), "<nil> <nil> 7 30s")
	})
}

func TestLoadSurvivesTheCallerWhoStartedIt(t *testing.T) {
	Run(t, func(a *App) {
		g := newGroup(a, values.Options{}, slow(func(ctx context.Context, key string, n int) (string, error) { return fmt.Sprint(key, n), ctx.Err() }))
		ctx, cancel := context.WithTimeout(a.Context(), Work/10)
		defer cancel()
		began, first, second := time.Now(), g.start(ctx, "k"), g.start(a.Context(), "k")
		a.Equal("the first caller", []any{<-first, time.Since(began)}, []any{context.DeadlineExceeded, Work / 10})
		a.Equal("the second", <-second, "k1")
		g.want("k", "k1")
		a.Equal("one that has left already", g.text(ctx, "j"), context.DeadlineExceeded)
		a.WantCalls(1)
	})
}

func TestLoadersPanicReachesItsCallerAndFreesTheRest(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		g := newGroup(a, values.Options{}, slow(func(ctx context.Context, key string, n int) (string, error) {
			if n == 1 {
				panic(http.ErrAbortHandler)
			}
			return numbered(ctx, key, n)
		}))
		recovered := make(chan any)
		go func() {
			defer func() { recovered <- recover() }()
			g.text(a.Context(), "k")
		}()
		synctest.Wait()
		a.Equal("the others", together(20, "k", g), Counts{"k2": 20})
		a.Equal("the panic is the loader's own", <-recovered == any(http.ErrAbortHandler), true)
		a.Equal("log lines with its stack", a.Logs.Count("load_test.go"), 1)
	})
}

func TestLoaderThatNeverReturnsHoldsNobodyForEver(t *testing.T) {
	for want, stop := range map[string]func(*App){
		"deadline exceeded":   func(*App) { time.Sleep(time.Minute) },
		"ended its goroutine": func(*App) { time.Sleep(Work); runtime.Goexit() },
	} {
		t.Run(want, func(t *testing.T) {
			Run(t, func(a *App) {
				a.Options.Origin.MaxConcurrent = 1
				g := newGroup(a, values.Options{TTL: time.Hour}, func(ctx context.Context, key string, n int) (string, error) {
					if n == 1 {
						stop(a)
					}
					return numbered(ctx, key, n)
				})
				first, second := g.start(a.Context(), "k"), g.start(a.Context(), "k")
				if got := <-first; !strings.Contains(got, want) {
					a.Errorf("got %q", got)
				}
				a.Equal("the waiter", <-second, "k2")
				time.Sleep(time.Minute)
				g.want("k", "k2")
			})
		})
	}
}

func TestPastItsLimitGetGivesAStaleValueOrErrBusy(t *testing.T) {
	Table(t, map[string]func(group){
		"no slot":    func(g group) { g.start(g.a.Context(), "hog") },
		"the switch": func(g group) { g.a.Check(g.a.Cache().SetShare(g.a.Context(), 0)) },
	}, func(a *App, fillUp func(group)) {
		a.Options.Origin = core.Origin{MaxConcurrent: 1, MaxWait: Work / 2}
		g := newGroup(a, values.Options{StaleIfError: time.Hour}, slow(numbered))
		a.Route("/signed-in", core.Policy{TTL: time.Hour}, func(c Call) { c.Say(g.text(c.R.Context(), "j")) })
		g.want("k", "k1")
		time.Sleep(time.Minute)
		fillUp(g)
		g.want("k", "k1")
		a.Equal("results", together(10, "j", g), Counts{values.ErrBusy.Error(): 10})
		time.Sleep(Work)
		fillUp(g)
		a.Check(g.Invalidate(a.Context(), "hog"))
		fillUp(g)
		a.Get("/signed-in", "Cookie: sid=1").Is(200, values.ErrBusy.Error())
		time.Sleep(Work)
	})
}

func TestLoadNeverWaitsForASlotThatItsOwnRequestHolds(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		rows := newGroup(a, values.Options{Name: "rows"}, slow(numbered))
		views := newGroup(a, values.Options{Name: "views"}, from(rows))
		a.Route("/p", hourLong, views.page)
		a.Get("/p").Is(200, "k3").After(Work)
		views.want("j", "j5")
	})
}

func TestFillDoesNotWaitForAnothersLoadThatWaitsForItsSlot(t *testing.T) {
	Each(t, func(a *App) {
		a.Options.Origin.MaxConcurrent = 1
		g := newGroup(a, values.Options{}, slow(numbered))
		a.Route("/p", hourLong, Slow(g.page))
		page := a.Start(a.Request(http.MethodGet, "/p"))
		synctest.Wait()
		queued := g.start(a.Context(), "k")
		a.Await(page)[0].Is(200, "k2").After(2 * Work)
		a.Equal("the other caller", <-queued, "k2")
	})
}

func TestWriteIsNeverRefusedItsValues(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", hourLong, newGroup(a, values.Options{}, numbered).page)
		a.Check(a.Cache().SetShare(a.Context(), 0))
		a.Do(http.MethodPut, "/p").Is(200, "k2")
	})
}

func TestCycleIsAnError(t *testing.T) {
	next := map[string]string{"self": "self", "a": "b", "b": "c", "c": "a"}
	for name, tt := range map[string]struct{ keys, want string }{
		"one key":             {"self", "cycle"},
		"one caller":          {"a", "cycle"},
		"a caller for each":   {"a b c", "cycle"},
		"new keys for ever":   {"x", "nested more than 64 deep"},
		"two ways, but not a": {"top", "ok"},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(a *App) {
				var g group
				g = newGroup(a, values.Options{}, slow(func(ctx context.Context, key string, _ int) (string, error) {
					switch {
					case key == "bottom":
						return "ok", nil
					case key == "top":
						left := make(chan string)
						go func() { left <- g.text(ctx, "left") }()
						return g.text(ctx, "bottom") + <-left, nil
					case key == "left":
						return g.Get(ctx, "bottom")
					case next[key] == "":
						return g.Get(ctx, key+"x")
					}
					return g.Get(ctx, next[key])
				}))
				var pending []<-chan string
				began := time.Now()
				for key := range strings.FieldsSeq(tt.keys) {
					pending = append(pending, g.start(a.Context(), key))
				}
				for _, done := range pending {
					if got := <-done; !strings.Contains(got, tt.want) || time.Since(began) > 10*time.Second {
						a.Errorf("got %q after %v", got, time.Since(began))
					}
				}
			})
		})
	}
}

func TestStreamHasNoSlotToLendItsLoads(t *testing.T) {
	Each(t, func(a *App) {
		g := newGroup(a, values.Options{}, numbered)
		a.Route("/p", hourLong, func(c Call) {
			c.Set("Content-Type: text/event-stream")
			c.Flush()
			a.Check(a.Cache().SetShare(a.Context(), 0))
			g.page(c)
		})
		a.Get("/p").Is(200, values.ErrBusy.Error())
	})
}

func TestCallerDoesNotWaitBehindARefreshThatIsWaiting(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin = core.Origin{MaxConcurrent: 1, MaxWait: Work / 10}
		g := newGroup(a, values.Options{Refresh: core.Logical}, slow(numbered))
		g.want("k", "k1")
		time.Sleep(time.Minute)
		hog := g.start(a.Context(), "hog")
		g.want("k", "k1")
		a.Check(g.Invalidate(a.Context(), "k"))
		g.want("k", values.ErrBusy)
		<-hog
		time.Sleep(time.Second)
	})
}

// touchy is opaque, and can read only what its own build has written.
type touchy struct{ build byte }

var build byte

func (touchy) MarshalText() ([]byte, error) { return []byte{build}, nil }

func (t *touchy) UnmarshalText(b []byte) error {
	if t.build = b[0]; t.build != build {
		panic("another format")
	}
	return nil
}

func TestValueWhoseTypeCannotReadItBackIsAMiss(t *testing.T) {
	Run(t, func(a *App) {
		for i, in := range a.WithRedis().Fleet(2) {
			build = byte(i)
			get, _ := accessors(in, func(int64) touchy { return touchy{} })
			a.Equal("the value", get(), touchy{build})
		}
		a.WantCalls(2)
	})
}

func TestFilterKeepsUnknownKeysFromTheLoaderAndFindsOutIfItIsWrong(t *testing.T) {
	Run(t, func(a *App) {
		ids, err := bloom.New(a.Cache(), bloom.Options{Name: "ids", Capacity: 100, Load: func(context.Context) iter.Seq2[string, error] {
			return func(yield func(string, error) bool) { yield("k", nil) }
		}})
		a.Check(err)
		a.Check(ids.Wait(a.Context()))
		g := newGroup(a, values.Options{Exists: ids.Has}, only(values.ErrNotFound, 1, 3))
		g.want("k", "k1")
		for i := range 100 {
			g.want(fmt.Sprint("junk", i), values.ErrNotFound)
		}
		a.WantCalls(2) // one spot check
		time.Sleep(10 * time.Second)
		g.want("forgotten", "forgotten3")
		a.Equal("log lines", a.Logs.Count("the filter refused an id that exists"), 1)
	})
}
