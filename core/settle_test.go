package core_test

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

const settle = 2 * time.Second // the default

var hourLong = core.Policy{TTL: time.Hour, Public: true}

// A replica has one row, and shows each write 200 ms after it was made.
type replica struct{ version atomic.Int64 }

func (r *replica) write() { time.AfterFunc(200*time.Millisecond, func() { r.version.Add(1) }) }

func (r *replica) read(c Call) {
	core.Tag(c.R.Context(), "row")
	c.Say("v", r.version.Load())
}

func TestReadOfALaggingReplicaIsFetchedAgainOnEveryInstance(t *testing.T) {
	for name, invalidate := range map[string]func(*App) error{
		"url":        func(a *App) error { return a.Cache().Invalidate(a.Context(), "/p/cached", "/p/cold") },
		"tag":        func(a *App) error { return a.Cache().InvalidateTags(a.Context(), "row") },
		"everything": func(a *App) error { return a.Cache().InvalidateAll(a.Context()) },
		"softly":     func(a *App) error { return a.Cache().ExpireTags(a.Context(), "row") },
		"a write":    func(a *App) error { return errors.Join(a.Do("PUT", "/p/cached").Err, a.Do("PUT", "/p/cold").Err) },
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(a *App) {
				var db replica
				a.Route("/p/{id}", checked, db.read)
				fleet := a.WithRedis().Fleet(3)
				fleet[1].Get("/p/cached").Is(200, "v0")

				db.write()
				a.Check(invalidate(fleet[0]))
				time.Sleep(100 * time.Millisecond)
				for _, in := range fleet[1:] {
					in.Get("/p/cached").Is(200, "v0")
					in.Get("/p/cold").Is(200, "v0")
				}
				time.Sleep(2*settle - 100*time.Millisecond)
				for _, in := range fleet {
					in.Get("/p/cached").Is(200, "v1")
					in.Get("/p/cold").Is(200, "v1")
				}
				time.Sleep(30 * time.Second)
				a.Equal("refilled once settled", fleet[2].Refilled("/p/cached", "/p/cold"), []string{})
			})
		})
	}
}

func TestInstanceThatStartsJustAfterAnInvalidationLetsItSettle(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", hourLong, Numbered())
		a.Check(a.WithRedis().Fleet(1)[0].Cache().Invalidate(a.Context(), "/p"))
		time.Sleep(settle - 100*time.Millisecond)
		late := a.Fleet(1)[0]
		late.Get("/p").Is(200, "1")
		time.Sleep(settle + 100*time.Millisecond)
		late.Get("/p").Is(200, "2")
	})
}

func TestUnsettledEntriesEndAtRandomBetweenOneAndTwoSettles(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Settle = 10 * time.Second
		a.Route("/p/{id}", hourLong, Numbered())
		a.Check(a.Cache().InvalidateAll(a.Context()))
		time.Sleep(3 * time.Second) // it counts from the invalidation, not from the fill
		var refills []int64
		for range 22 {
			before := a.Calls.Load()
			for id := range 300 {
				a.Fetch(shopPage(id))
			}
			refills = append(refills, a.Calls.Load()-before)
			time.Sleep(time.Second)
		}
		a.Equal("refills up to 10 s", refills[:8], []int64{300, 0, 0, 0, 0, 0, 0, 0})
		a.Equal("refills after 20 s", refills[18:], []int64{0, 0, 0, 0})
		a.WantCalls(600)
		for _, n := range refills[8:18] {
			if n == 0 || n > 75 {
				a.Errorf("refills in each second: %v; want them spread", refills)
			}
		}
	})
}

func TestFillOutsideTheSettlingTimeKeepsItsLifetime(t *testing.T) {
	type timing struct {
		settle, wait time.Duration
		invalidated  string
	}
	Table(t, map[string]timing{
		"later":       {0, settle, "/p"},
		"turned off":  {-1, 0, "/p"},
		"another URL": {0, 0, "/q"},
	}, func(a *App, row timing) {
		a.Options.Settle = row.settle
		a.Route("/p", hourLong, Numbered())
		a.Check(a.Cache().Invalidate(a.Context(), row.invalidated))
		time.Sleep(row.wait)
		a.Get("/p").Via(Stored)
		time.Sleep(30 * time.Minute)
		a.Get("/p").Via(Hit)
	})
}

// An ETag that comes from the primary may already be the new one.
func TestUnsettledEntryIsFetchedAgainUnconditionally(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", hourLong, Sequence(File("old", `ETag: "2"`), File("new", `ETag: "2"`)))
		a.Check(a.Cache().Invalidate(a.Context(), "/p"))
		a.Get("/p").Is(200, "old")
		time.Sleep(2 * settle)
		a.Get("/p").Is(200, "new")
	})
}

func TestUnsettledEntryIsOnlyABackupOnceItHasEnded(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Refresh: core.Logical}, Sequence(Text("old"), Status(500), Text("new")))
		a.Check(a.Cache().Invalidate(a.Context(), "/p"))
		a.Get("/p").Is(200, "old")
		time.Sleep(2 * settle)
		a.Get("/p").Is(200, "old").Via("fwd=stale; detail=backup")
		a.Get("/p").Is(200, "new")
	})
}

func TestNobodyWaitsForASoftInvalidationToSettle(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", core.Policy{TTL: time.Hour, Public: true, Refresh: core.Logical}, Numbered())
		a.Get("/p").Is(200, "1")
		a.Check(a.Cache().Expire(a.Context(), "/p"))
		a.Get("/p").Is(200, "1").Via(Stale)
		time.Sleep(2 * settle)
		a.Get("/p").Is(200, "2").Via(Stale)
		a.Get("/p").Is(200, "3").Via(Hit)
	})
}

func TestSlowUnsettledFillAnswersNobodyWhoCameAfterItsEnd(t *testing.T) {
	Run(t, func(a *App) {
		a.Route("/p", hourLong, func(c Call) { time.Sleep(5 * time.Second); c.Say(c.N) })
		a.Check(a.Cache().Invalidate(a.Context(), "/p"))
		var pending []<-chan *Reply
		for _, pause := range []time.Duration{time.Second, 3500 * time.Millisecond, 0} {
			pending = append(pending, a.Start(a.Request(http.MethodGet, "/p")))
			time.Sleep(pause)
		}
		for i, r := range a.Await(pending...) {
			r.Is(200, strconv.Itoa(1+i/2))
		}
	})
}

func TestPinnedAndWarmedEntriesSettleByThemselves(t *testing.T) {
	Run(t, func(a *App) {
		var db replica
		a.Route("/p/{id}", hourLong, db.read)
		a.Check(a.Attach().Pin(a.Context(), "/p/pinned", core.PinOptions{Site: shopSite, Every: time.Hour}))
		db.write()
		a.Check(a.Cache().InvalidateTags(a.Context(), "row"))
		began := time.Now()
		report, err := a.Cache().Warm(a.Context(), shopPages(100), core.WarmOptions{Site: shopSite})
		a.Equal("the warm-up", fmt.Sprint(report.Warmed, err), "100 <nil>")

		time.Sleep(time.Until(began.Add(2 * settle)))
		synctest.Wait()
		a.Get("/p/pinned").Is(200, "v1").Via(Hit)
		for url := range shopPages(100) {
			a.Fetch(url).Is(200, "v1").Via(Hit)
		}
	})
}
