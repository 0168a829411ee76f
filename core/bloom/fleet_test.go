package bloom_test

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/seawall/seawall/core/bloom"
	"github.com/seawall/seawall/core/internal/redistest"
)

func (in *instance) awaitRefusing() {
	in.t.Helper()
	redistest.Eventually(in.t, "the filter refuses", func() bool { return !in.has("absent") })
}

func TestAnIDAddedOnOneInstanceIsFoundAtOnceOnAnother(t *testing.T) {
	t.Parallel()
	server, db := redistest.Start(t), newDatabase(10)
	proxy := server.Proxy()
	proxy.CutSubscriptions() // so that b knows only what it asks for
	a, b := db.loaded(t, server.Client(), bloom.Options{}), db.loaded(t, proxy.Client(), bloom.Options{})
	b.awaitRefusing()
	for i := range 200 {
		id := "new-" + strconv.Itoa(i)
		if a.create(id); b.get(id) != http.StatusOK {
			t.Fatalf("%s is refused", id)
		}
	}
}

func TestAnIDAddedElsewhereDuringALoadIsKept(t *testing.T) {
	t.Parallel()
	server, db := redistest.Start(t), newDatabase(10)
	a := db.loaded(t, server.Client(), bloom.Options{})
	before, resume := db.loads.Load(), db.pauseHalfway()
	b := db.start(t, server.Client(), bloom.Options{})
	redistest.Eventually(t, "b has its snapshot", func() bool { return db.loads.Load() > before })
	a.create("new")
	redistest.Eventually(t, "b has heard", func() bool { return b.Add(t.Context(), "barrier") == nil })
	resume()
	if b.awaitRefusing(); !b.has("new") {
		t.Error("the id is refused")
	}
}

func TestRefusalsShareACatchUpAndStoreNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := server.Proxy()
	in := newDatabase(10).loaded(t, proxy.Client(), bloom.Options{})
	in.awaitRefusing()
	proxy.Delay(2 * time.Millisecond)
	trips := proxy.Record(func() {
		var clients sync.WaitGroup
		for c := range 100 {
			clients.Go(func() {
				for i := range 20 {
					in.has("absent-" + strconv.Itoa(20*c+i))
				}
			})
		}
		clients.Wait()
	})
	if len(trips) > 200 {
		t.Errorf("2000 refusals took %d round trips", len(trips))
	}
	if slices.ContainsFunc(slices.Concat(trips...), func(c redistest.Command) bool { return c.Mentions(":e:") }) {
		t.Error("a refusal touched an entry")
	}
}

func TestLetsEverythingThroughWhileOutOfTouch(t *testing.T) {
	t.Parallel()
	server, db := redistest.Start(t), newDatabase(10)
	proxy := server.Proxy()
	a, b := db.loaded(t, server.Client(), bloom.Options{}), db.loaded(t, proxy.Client(), bloom.Options{})
	b.awaitRefusing()

	proxy.Blackhole()
	a.create("from a")
	if !b.has("from a") {
		t.Error("an instance that is cut off refuses a new id")
	}
	b.expectRefusing(false)
	if err := b.Add(t.Context(), "from b"); err == nil {
		t.Error("Add succeeded without Redis")
	}

	proxy.Heal()
	if b.awaitRefusing(); !b.has("from a") || !b.has("from b") {
		t.Error("back in touch, it refuses a new id")
	}
	redistest.Eventually(t, "b's id is delivered", func() bool { return a.has("from b") && !a.has("absent") })
}

func TestRebuildsWhenRedisLosesAnID(t *testing.T) {
	t.Parallel()
	for name, midLoad := range map[string]bool{"loaded": false, "in the middle of a load": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, db := redistest.Start(t), newDatabase(10)
			proxy := server.Proxy()
			a := db.loaded(t, server.Client(), bloom.Options{})
			before, resume := db.loads.Load(), func() {}
			if midLoad {
				resume = db.pauseHalfway()
			}
			b := db.start(t, proxy.Client(), bloom.Options{})
			redistest.Eventually(t, "b has its snapshot", func() bool { return db.loads.Load() > before })

			proxy.Cut()
			a.create("new")
			_ = a.cache.Close()
			server.Do("FLUSHALL")
			proxy.Heal()
			redistest.Eventually(t, "b is back in touch", func() bool { return b.Add(t.Context(), "barrier") == nil })
			resume()
			redistest.Eventually(t, "the filter refuses", func() bool {
				refusing := !b.has("absent")
				if !b.has("new") {
					t.Fatal("the id is refused")
				}
				return refusing
			})
		})
	}
}

func TestOneInstancesProofRebuildsTheOthers(t *testing.T) {
	t.Parallel()
	server, db := redistest.Start(t), newDatabase(10)
	a, b := db.loaded(t, server.Client(), bloom.Options{}), db.loaded(t, server.Client(), bloom.Options{})
	a.awaitRefusing()
	b.awaitRefusing()
	db.insert("forgotten", "also forgotten")
	redistest.Eventually(t, "b has rebuilt", func() bool {
		a.get("forgotten")
		return b.has("also forgotten") && !b.has("absent")
	})
}
