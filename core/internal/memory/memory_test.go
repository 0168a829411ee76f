package memory

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/topk"
)

const size, hour = 1 << 20, clock.Time(time.Hour)

func run(t *testing.T, test func(*testing.T, *Memory)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := New(size, clock.New())
		defer m.Close()
		test(t, m)
	})
}

func keyOf(path, scope, variant string) key.Key {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	if variant != "" {
		r.Header.Set("X-Variant", variant)
	}
	b, _, _ := (&key.Rules{IgnoreHost: true}).Append(nil, &key.Route{}, r, nil, scope, nil)
	return key.Key(b)
}

func page(names ...entry.Name) *entry.Entry {
	return &entry.Entry{Status: 200, Expires: hour, Names: names, Fields: entry.Fields{{Name: "Etag", Values: []string{`"1"`}}}}
}

func (m *Memory) put(path string, e *entry.Entry) {
	m.Put(keyOf(path, "", ""), e, hour, m.Tick(), Plain)
}

func (m *Memory) get(path string) *entry.Entry {
	return m.Get([]byte(keyOf(path, "", "")), m.clock.Now(), Plain, nil)
}

// settle lets otter finish its deferred work.
func (m *Memory) settle() {
	synctest.Wait()
	for _, p := range m.partitions() {
		p.CleanUp()
	}
	synctest.Wait()
}

func TestEntryEndsOnTimeAndIsFreedUnasked(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		const life = 1500 * time.Millisecond
		m.Put(keyOf("/p", "", ""), page(1), clock.Time(life), 0, Plain)
		m.Put(keyOf("/dead", "", ""), page(2), -hour, 0, Plain) // otter would keep it for ever
		time.Sleep(life - 1)
		if m.get("/p") == nil || m.get("/dead") != nil {
			t.Error("an entry ends early, or a dead one is served")
		}
		time.Sleep(time.Nanosecond)
		if m.get("/p") != nil {
			t.Error("an entry outlives its time")
		}
		time.Sleep(10 * time.Second)
		synctest.Wait()
		if m.Usage() != (Usage{}) {
			t.Errorf("%+v is left", m.Usage())
		}
	})
}

func TestInvalidationRemovesOnlyEarlierEntriesWithTheName(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		m.put("/a", page(1, 2))
		m.put("/b", page(1, 3))
		m.Invalidate(2, false, 0)
		m.put("/later", page(2))
		m.Fence()
		if m.get("/a") != nil || m.get("/b") == nil || m.get("/later") == nil {
			t.Errorf("a: %v, b: %v, later: %v", m.get("/a"), m.get("/b"), m.get("/later"))
		}
		m.Invalidate(entry.All, false, 0)
		if m.get("/b") != nil {
			t.Error("an entry survives the invalidation of all")
		}
	})
}

func TestSoftInvalidationCountsFromTheFirst(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		m.put("/p", page(1))
		m.Invalidate(1, true, 5)
		m.Invalidate(1, true, 7)
		m.Invalidate(entry.All, true, 9)
		if e := m.get("/p"); e == nil || e.Expires != 5 || !e.Is(entry.Expired) {
			t.Errorf("got %+v", e)
		}
	})
}

func TestFillThatAnInvalidationOvertookIsKeptOut(t *testing.T) {
	others := func(m *Memory, n entry.Name) {
		for name := range n {
			m.Invalidate(100+name, false, 0)
		}
	}
	for name, tt := range map[string]struct {
		meanwhile func(*Memory)
		stored    bool
	}{
		"its name":            {func(m *Memory) { m.Invalidate(1, false, 0) }, false},
		"its name, softly":    {func(m *Memory) { m.Invalidate(1, true, 0) }, false},
		"all":                 {func(m *Memory) { m.Invalidate(entry.All, false, 0) }, false},
		"a fence":             {(*Memory).Fence, false},
		"many others":         {func(m *Memory) { others(m, maxRecent+1) }, true},
		"its name, then many": {func(m *Memory) { m.Invalidate(1, false, 0); others(m, maxRecent) }, false},
		"its name, forgotten": {func(m *Memory) { m.Invalidate(1, false, 0); others(m, 2*maxRecent) }, false},
	} {
		run(t, func(t *testing.T, m *Memory) {
			since := m.Tick()
			tt.meanwhile(m)
			m.Put(keyOf("/p", "", ""), page(1), hour, since, Plain)
			if (m.get("/p") != nil) != tt.stored || m.Invalidated([]entry.Name{1}, since) == tt.stored {
				t.Errorf("%s: stored is not %t", name, tt.stored)
			}
		})
	}
}

func TestInvalidationsHoldAfterTheyHaveBeenForgotten(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		m.put("/removed", page(1))
		m.put("/expired", page(2))
		m.put("/untouched", page(3))
		m.Invalidate(1, false, 0)
		m.Invalidate(2, true, 5)
		for name := range entry.Name(3 * maxRecent) {
			m.Invalidate(100+name, false, 0)
		}
		m.settle()
		if e := m.get("/expired"); m.Usage().Entries != 2 || m.get("/removed") != nil || e == nil || e.Expires != 5 || m.get("/untouched").Expires != hour {
			t.Errorf("%+v; the expired one is %+v", m.Usage(), e)
		}
	})
}

func TestEntryComesBackAsItWasPutWhateverItSharesWithOthers(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		random, put := rand.New(rand.NewPCG(1, 1)), map[key.Key]*entry.Entry{}
		few := func() int { return random.IntN(2) }
		for i := range 500 {
			e := &entry.Entry{
				Born: clock.Time(i), Expires: hour + clock.Time(i), Status: 200 + few(), Flags: entry.Flags(few()), Rules: uint32(few()),
				Age: time.Duration(few()), Stale: time.Duration(few()), Backup: time.Duration(few()), Lead: time.Duration(i) * time.Second,
				Cost: time.Duration(i) * time.Millisecond,
				Body: []byte(fmt.Sprint(i)), Names: []entry.Name{entry.Name(i), 7}[:1+few()], Owner: entry.ClientID{15: byte(few())},
				Fields: entry.Fields{
					{Name: "Etag", Values: []string{fmt.Sprint(i), "another"}[:1+few()]},
					{Name: fmt.Sprint("X-", few()), Values: []string{"a", fmt.Sprint(few())}, Op: entry.Op(few())},
				}[few():],
			}
			k := keyOf(fmt.Sprint("/", i/2), "", fmt.Sprint(i%2))
			put[k] = e
			m.Put(k, e, hour, 0, Plain)
		}
		var b Buffer
		for k, want := range put {
			if got := m.Get([]byte(k), 0, Plain, &b); !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}

// otter must report each item that it replaces, evicts or rejects exactly once.
func TestMemoryStaysInItsBytesAndKnowsItsRoom(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		for i := range 2000 {
			e := page(1)
			e.Body = make([]byte, 4<<10)
			if i%100 == 0 {
				e.Body = make([]byte, 2*size)
			}
			m.put(fmt.Sprint("/", i/2), e)
		}
		m.settle()
		if u := m.Usage(); u.Bytes > size || u.Bytes < size/2 || u.Evictions == 0 || m.pages.room.Load() != int64(m.pages.GetMaximum()-m.pages.WeightedSize()) {
			t.Errorf("%+v, with room for %d", u, m.pages.room.Load())
		}
	})
}

func TestScanOfMissingPagesEvictsNoRealOne(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		const pages = 100
		for i := range pages {
			m.put(fmt.Sprint("/", i), page())
		}
		for i := range 2000 {
			m.put(fmt.Sprint("/missing/", i), &entry.Entry{Status: 404, Body: make([]byte, 1<<10)})
		}
		m.settle()
		if m.pages.EstimatedSize() != pages || m.Usage().NotFoundBytes > size/10 {
			t.Errorf("%d pages, in %+v", m.pages.EstimatedSize(), m.Usage())
		}
	})
}

func TestPageAndNotFoundReplaceEachOther(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		for _, status := range []int{200, 404, 200} {
			m.put("/p", &entry.Entry{Status: status})
			if m.get("/p").Status != status || m.Usage().Entries != 1 {
				t.Errorf("after a %d: %d, in %+v", status, m.get("/p").Status, m.Usage())
			}
		}
	})
}

func TestHashCollisionIsAMiss(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		other := m.newItem(keyOf("/q", "", ""), page())
		other.until, other.hash = hour, m.hash(keyOf("/p", "", ""))
		m.pages.put(other)
		if m.get("/p") != nil {
			t.Error("another key's entry is served")
		}
	})
}

func TestVariantsThatNeverRepeatMakeRoomForEachOther(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		repeated := keyOf("/p", "", "wanted")
		m.Put(repeated, page(), hour, 0, Plain)
		m.Get([]byte(repeated), 0, Plain, nil)
		junk := 0
		for i := range 3 * freeVariants {
			if m.Put(keyOf("/p", "", fmt.Sprint(i)), page(), hour, 0, Plain) {
				junk++
			}
		}
		if n := m.Usage().Entries; n != freeVariants || junk != 2*freeVariants+1 || m.Get([]byte(repeated), 0, Plain, nil) == nil {
			t.Errorf("%d entries, %d taken for junk, and the wanted one is %v", n, junk, m.Get([]byte(repeated), 0, Plain, nil))
		}
		if m.Put(keyOf("/p", "user", "a"), page(), hour, 0, Plain) || m.Put(keyOf("/p", "", "0"), page(), hour, 0, Plain) {
			t.Error("another scope's variant, or one that is asked for again, is taken for junk")
		}
	})
}

func TestHotSumsVariantsAndThePastOfPagesForAnyone(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		m.put("/a", page())
		m.get("/a")
		m.put("/a", page())
		m.Put(keyOf("/a", "", "variant"), page(), hour, 0, Plain)
		m.put("/b", page())
		m.Get([]byte(keyOf("/b", "", "")), 0, Uncounted, nil)
		m.put("/missing", &entry.Entry{Status: 404})
		m.Put(keyOf("/scoped", "user", ""), page(), hour, 0, Plain)
		if got := m.Hot(10); !slices.Equal(got, []topk.Count{{Text: "/a", N: 4}, {Text: "/b", N: 1}}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestGetAllocatesNothing(t *testing.T) {
	run(t, func(t *testing.T, m *Memory) {
		m.put("/p", page(1))
		m.Invalidate(2, false, 0)
		k, b := []byte(keyOf("/p", "", "")), new(Buffer)
		if n := testing.AllocsPerRun(1000, func() { m.Get(k, 0, Plain, b) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}
