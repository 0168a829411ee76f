package bloom_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/bloom"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestNewNamesABadOption(t *testing.T) {
	db := newDatabase(0)
	in := db.start(t, nil, bloom.Options{Name: "taken"})
	for _, test := range []struct {
		field   string
		options bloom.Options
	}{
		{"Load", bloom.Options{}},
		{"Name", bloom.Options{Load: db.load, Name: "taken"}},
		{"Capacity", bloom.Options{Load: db.load, Capacity: -1}},
		{"Capacity", bloom.Options{Load: db.load, Capacity: math.MaxInt}},
		{"ErrorRate", bloom.Options{Load: db.load, ErrorRate: 1}},
		{"ErrorRate", bloom.Options{Load: db.load, ErrorRate: -0.1}},
		{"ErrorRate", bloom.Options{Load: db.load, ErrorRate: math.NaN()}},
	} {
		if _, err := bloom.New(in.cache, test.options); err == nil || !strings.Contains(err.Error(), "Options."+test.field) {
			t.Errorf("New(%+v) = %v, want an error about %s", test.options, err, test.field)
		}
	}
	if _, err := bloom.New(nil, bloom.Options{Load: db.load}); err == nil {
		t.Error("New took a nil cache")
	}
}

func TestRefusesOnlyWhatIsMissing(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		in := newDatabase(1000).loaded(t, nil, bloom.Options{Capacity: 1000})
		in.expectAll(0, 1000)
		in.expectRefusing(true)
		if err := in.Add(t.Context(), "new", ""); err != nil || !in.has("new") || !in.has("") {
			t.Errorf("after Add = %v, the ids are refused", err)
		}
	})
}

func TestFiltersOfOneCacheAreApart(t *testing.T) {
	in := newDatabase(10).loaded(t, nil, bloom.Options{Name: "products"})
	users, err := bloom.New(in.cache, bloom.Options{Name: "users", Load: newDatabase(0).load})
	if err := errors.Join(err, users.Wait(t.Context()), users.Add(t.Context(), "ann")); err != nil {
		t.Fatal(err)
	}
	if in.has("ann") || users.Exists(anyRequest, "1") {
		t.Error("one filter has the other's id")
	}
}

func TestLetsEverythingThroughUntilLoaded(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(100)
		resume := db.pauseHalfway()
		in := db.start(t, nil, bloom.Options{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := in.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Wait = %v in the middle of the load", err)
		}
		in.expectAll(0, 100)
		in.expectRefusing(false)
		resume()
		in.await()
		in.expectRefusing(true)
	})
}

func TestNeverUsesHalfALoad(t *testing.T) {
	for want, fault := range map[string]func(context.Context) error{
		"connection reset": func(context.Context) error { return errors.New("connection reset") },
		"panic: nil row":   func(context.Context) error { panic("nil row") },
		"no progress":      func(ctx context.Context) error { <-ctx.Done(); return errQuiet },
	} {
		t.Run(want, func(t *testing.T) {
			Bubble(t, func(t *testing.T) {
				db := newDatabase(100)
				db.setHalfway(fault)
				in := db.start(t, nil, bloom.Options{Rebuild: time.Hour})
				if err := in.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("Wait = %v", err)
				}
				in.expectAll(0, 100)

				db.setHalfway(nil)
				time.Sleep(time.Minute)
				in.expectRefusing(true)

				db.setHalfway(fault) // now a rebuild fails, and the old filter stays
				time.Sleep(2 * time.Hour)
				in.expectAll(0, 100)
				in.expectRefusing(true)
				if !strings.Contains(in.app.Logs.String(), want) {
					t.Errorf("the log lacks the cause:\n%s", in.app.Logs)
				}
			})
		})
	}
}

func TestRetriesEverMoreSlowly(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		db.setHalfway(func(context.Context) error { return errors.New("down") })
		db.start(t, nil, bloom.Options{})
		time.Sleep(time.Hour)
		if n := db.loads.Load(); n < 12 || n > 25 {
			t.Errorf("%d loads in an hour, want about one in 5 minutes", n)
		}
	})
}

func TestScheduledRebuildDropsDeletedIDs(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		in := db.loaded(t, nil, bloom.Options{Rebuild: time.Hour})
		never := db.loaded(t, nil, bloom.Options{Rebuild: -1})
		in.create("brief")
		db.delete("3", "brief")
		time.Sleep(50 * time.Minute)
		if !in.has("3") {
			t.Error("rebuilt before its time")
		}
		time.Sleep(11 * time.Minute)
		if in.has("3") || in.has("brief") {
			t.Error("a deleted id outlived the rebuild")
		}
		time.Sleep(6 * time.Hour)
		if !never.has("3") {
			t.Error("rebuilt, though the schedule is off")
		}
	})
}

func TestRebuildHasNoGap(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(100)
		in := db.loaded(t, nil, bloom.Options{Rebuild: time.Hour})
		resume := db.pauseHalfway()
		time.Sleep(time.Hour)
		in.create("during") // the load's snapshot lacks it
		in.expectAll(0, 100)
		in.expectRefusing(true)
		if !in.has("during") {
			t.Error("an id added during a rebuild is refused")
		}
		resume()
		synctest.Wait()
		if !in.has("during") || db.loads.Load() != 2 {
			t.Errorf("after %d loads, an id added during a rebuild is refused", db.loads.Load())
		}
	})
}

func TestRebuildKeepsAnIDThatLoadCannotSeeYet(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		in := db.loaded(t, nil, bloom.Options{Rebuild: 30 * time.Second})
		if err := in.Add(t.Context(), "not on the replica"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(31 * time.Second)
		if !in.has("not on the replica") {
			t.Error("the rebuild lost it")
		}
	})
}

// Each load takes minutes, so it outlasts the filter's memory of recent ids, and
// another starts as soon as it ends. An id that is added meanwhile is missing
// from the load's snapshot.
func TestConcurrentAddsSurviveConstantRebuilds(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(2)
		in := db.loaded(t, nil, bloom.Options{Capacity: 10_000, Rebuild: time.Second})
		db.setHalfway(func(context.Context) error { time.Sleep(3 * time.Minute); return nil })
		Spread(4, 4, func(w int) {
			for i := w * 1000; i < (w+1)*1000 && !t.Failed(); i++ {
				in.create(strconv.Itoa(i))
				in.expectAll(max(i-200, w*1000), i+1)
				time.Sleep(time.Second)
			}
		})
		in.expectAll(0, 4000)
		in.expectRefusing(true)
		if loads := db.loads.Load(); loads < 5 {
			t.Errorf("only %d loads overlapped the adds", loads)
		}
	})
}

func TestGrowsWhenItFills(t *testing.T) {
	for name, loaded := range map[string]int{"by Load": 5000, "by Add": 0} {
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T) {
				db := newDatabase(loaded)
				in := db.loaded(t, nil, bloom.Options{Capacity: 100, Rebuild: -1})
				for i := loaded; i < 5000; i++ {
					in.create(strconv.Itoa(i))
				}
				time.Sleep(time.Hour)
				in.expectAll(0, 5000)
				in.expectRefusing(true)
				if n := db.loads.Load(); n > 3 {
					t.Errorf("it took %d loads", n)
				}
			})
		})
	}
}

func TestExactlyFullIsNotRebuilt(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(1000)
		db.loaded(t, nil, bloom.Options{Capacity: 1000}).create("7") // a repeat
		time.Sleep(time.Hour)
		if db.loads.Load() != 1 {
			t.Errorf("%d loads, want 1", db.loads.Load())
		}
	})
}

func TestTrickleIsAFewRequests(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		in := db.loaded(t, nil, bloom.Options{})
		for i := range 6000 {
			in.get("missing-" + strconv.Itoa(i))
			time.Sleep(10 * time.Millisecond)
		}
		if calls, loads := db.calls.Load(), db.loads.Load(); calls != 6 || loads != 1 {
			t.Errorf("a minute's scan caused %d origin calls and %d loads, want 6 and 1", calls, loads)
		}
	})
}

func TestTrickleFindsAWrongFilterDuringAScan(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		in := db.loaded(t, nil, bloom.Options{})
		resume := db.pauseHalfway()
		db.insert("forgotten", "also forgotten")
		in.get("scan") // takes the turn of ids that are new to the filter
		if first, second := in.get("forgotten"), in.get("forgotten"); first != http.StatusNotFound || second != http.StatusOK {
			t.Fatalf("got %d and %d, want a refusal and then the page", first, second)
		}
		if log := in.app.Logs.String(); !strings.Contains(log, "level=ERROR") || !strings.Contains(log, "id=forgotten") {
			t.Errorf("the log doesn't say so:\n%s", log)
		}
		in.expectRefusing(false)
		resume()
		in.await()
		in.expectRefusing(true)
		if !in.has("also forgotten") {
			t.Error("the rebuild lacks the other id")
		}
	})
}

func TestOnlyAPageProvesTheFilterWrong(t *testing.T) {
	for status, wrong := range map[int]bool{200: true, 204: true, 304: true, 302: false, 401: false, 410: false, 500: false} {
		Bubble(t, func(t *testing.T) {
			db := newDatabase(10)
			db.missing = func(w http.ResponseWriter, _ string) { w.WriteHeader(status) }
			in := db.loaded(t, nil, bloom.Options{})
			if got := in.get("x"); got != status || in.has("y") != wrong {
				t.Errorf("after a %d (got %d), the filter is off: %t", status, got, !wrong)
			}
		})
	}
}

func TestAnIDAddedWhileItIsTriedProvesNothing(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		in := db.loaded(t, nil, bloom.Options{})
		db.missing = func(_ http.ResponseWriter, id string) { in.create(id) }
		in.get("new")
		in.expectRefusing(true)
	})
}

func TestAnOriginThatFindsEverythingCausesFewRebuilds(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		db.missing = func(http.ResponseWriter, string) {}
		in := db.loaded(t, nil, bloom.Options{})
		for i := range 3600 {
			in.get("x" + strconv.Itoa(i))
			time.Sleep(time.Second)
		}
		if n := db.loads.Load(); n > 25 {
			t.Errorf("%d loads in an hour", n)
		}
	})
}

func TestTroubleOnceAMinuteDoesNotDelayRebuilds(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		in := db.loaded(t, nil, bloom.Options{})
		for i := range 12 {
			time.Sleep(time.Minute)
			id := "forgotten" + strconv.Itoa(i)
			db.insert(id)
			in.get(id) // proves the filter wrong
			synctest.Wait()
			if loads := db.loads.Load(); int(loads) != i+2 {
				t.Fatalf("%d loads after %d mistakes", loads, i+1)
			}
		}
	})
}

func TestStopsWithTheCache(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		db := newDatabase(10)
		idle := db.loaded(t, nil, bloom.Options{})
		db.pauseHalfway()
		loading := db.start(t, nil, bloom.Options{})
		synctest.Wait()
		for _, in := range []*instance{idle, loading} {
			_ = in.cache.Close()
			in.expectRefusing(false)
			if err := in.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "closed") {
				t.Errorf("Wait = %v after Close", err)
			}
			if _, err := bloom.New(in.cache, bloom.Options{Name: "late", Load: db.load}); err == nil {
				t.Error("New took a closed cache")
			}
		}
	})
}

func TestExistsAllocatesNothingForAKnownID(t *testing.T) {
	const id = "0b9e7c1e-5f0a-4c57-9d6e-3a1f2b4c5d6e"
	in := newDatabase(0).loaded(t, nil, bloom.Options{})
	in.create(id)
	if n := testing.AllocsPerRun(100, func() { in.has(id) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
