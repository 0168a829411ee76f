package bloom_test

import (
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/bloom"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// catchUp is the second that an instance has to hear of a change, or to get back in touch.
func catchUp() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func TestAnIDAddedOnOneInstanceIsFoundAtOnceOnAnother(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server, db := redistest.Start(t), newDatabase(10)
		proxy := server.Proxy()
		proxy.CutSubscriptions() // so that b knows only what it asks for
		a, b := db.loaded(t, server.Client(), bloom.Options{}), db.loaded(t, proxy.Client(), bloom.Options{})
		b.expectRefusing(true)
		for i := range 200 {
			id := "new-" + strconv.Itoa(i)
			a.create(id)
			if b.get(id) != http.StatusOK {
				t.Fatalf("%s is refused", id)
			}
		}
	})
}

func TestAnIDAddedElsewhereDuringALoadIsKept(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server, db := redistest.Start(t), newDatabase(10)
		a := db.loaded(t, server.Client(), bloom.Options{})
		before, resume := db.loads.Load(), db.pauseHalfway()
		b := db.start(t, server.Client(), bloom.Options{})
		synctest.Wait()
		b.app.Equal("loads", db.loads.Load(), before+1)
		a.create("new")
		synctest.Wait()
		resume()
		catchUp()
		b.expectRefusing(true)
		if !b.has("new") {
			t.Error("the id is refused")
		}
	})
}

func TestRefusalsShareACatchUpAndStoreNothing(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server := redistest.Start(t)
		proxy := server.Proxy()
		in := newDatabase(10).loaded(t, proxy.Client(), bloom.Options{})
		in.expectRefusing(true)
		proxy.Delay(2 * time.Millisecond)
		trips := proxy.Record(func() {
			Spread(2000, 100, func(i int) { in.has("absent-" + strconv.Itoa(i)) })
		})
		if len(trips) > 200 {
			t.Errorf("2000 refusals took %d round trips", len(trips))
		}
		if slices.ContainsFunc(slices.Concat(trips...), func(c redistest.Command) bool { return c.Mentions(":e:") }) {
			t.Error("a refusal touched an entry")
		}
	})
}

func TestLetsEverythingThroughWhileOutOfTouch(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server, db := redistest.Start(t), newDatabase(10)
		proxy := server.Proxy()
		a, b := db.loaded(t, server.Client(), bloom.Options{}), db.loaded(t, proxy.Client(), bloom.Options{})
		b.expectRefusing(true)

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
		catchUp()
		b.expectRefusing(true)
		if !b.has("from a") || !b.has("from b") {
			t.Error("back in touch, it refuses a new id")
		}
		a.expectRefusing(true)
		if !a.has("from b") {
			t.Error("b's id was not delivered")
		}
	})
}

func TestRebuildsWhenRedisLosesAnID(t *testing.T) {
	for name, midLoad := range map[string]bool{"loaded": false, "in the middle of a load": true} {
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T) {
				server, db := redistest.Start(t), newDatabase(10)
				proxy := server.Proxy()
				a := db.loaded(t, server.Client(), bloom.Options{})
				before, resume := db.loads.Load(), func() {}
				if midLoad {
					resume = db.pauseHalfway()
				}
				b := db.start(t, proxy.Client(), bloom.Options{})
				synctest.Wait()
				b.app.Equal("loads", db.loads.Load(), before+1)

				proxy.Cut()
				a.create("new")
				_ = a.cache.Close()
				server.Do("FLUSHALL")
				proxy.Heal()
				catchUp()
				resume()
				for range 100 {
					if !b.has("new") {
						t.Fatal("the id is refused")
					}
					time.Sleep(10 * time.Millisecond)
				}
				b.expectRefusing(true)
			})
		})
	}
}

func TestOneInstancesProofRebuildsTheOthers(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		server, db := redistest.Start(t), newDatabase(10)
		a, b := db.loaded(t, server.Client(), bloom.Options{}), db.loaded(t, server.Client(), bloom.Options{})
		a.expectRefusing(true)
		b.expectRefusing(true)
		db.insert("forgotten", "also forgotten")
		a.get("forgotten")
		a.get("forgotten") // The ids above took the turn of new ones, and a repeat has its own.
		catchUp()
		b.expectRefusing(true)
		if !b.has("also forgotten") {
			t.Error("b has not rebuilt")
		}
	})
}
