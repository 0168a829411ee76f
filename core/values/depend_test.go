package values_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
)

var hourLong = core.Policy{TTL: time.Hour, Public: true}

func (g group) page(c Call) { c.Say(g.text(c.R.Context(), "k")) }

func tagged(ctx context.Context, key string, n int) (string, error) {
	core.Tag(ctx, "table")
	return numbered(ctx, key, n)
}

// from is a loader that takes its value from another group.
func from(g group) loader {
	return func(ctx context.Context, key string, _ int) (string, error) { return g.Get(ctx, key) }
}

func TestInvalidatingAValueEndsAllThatWasBuiltFromIt(t *testing.T) {
	Table(t, map[string]func(group) error{
		"by its key": func(g group) error { return g.Invalidate(g.a.Context(), "k") },
		"by its tag": func(g group) error { return g.a.Cache().InvalidateTags(g.a.Context(), "table") },
	}, func(a *App, invalidate func(group) error) {
		var rows []group
		fleet := []*App{a.WithRedis().Instance(), a.Instance()}
		for _, in := range fleet {
			row := newGroup(in, values.Options{Name: "rows", TTL: time.Hour}, tagged)
			in.Route("/p", hourLong, newGroup(in, values.Options{Name: "views", TTL: time.Hour}, from(row)).page)
			rows = append(rows, row)
		}
		rows[0].want("k", "k1") // so that it is a hit for what is built from it
		fleet[1].Get("/p").Is(200, "k1").Via(Stored)
		fleet[0].Get("/p").Is(200, "k1").Via(RedisHit)

		a.Check(invalidate(rows[0]))
		fleet[0].Get("/p").Is(200, "k6").Via(Stored)
		time.Sleep(time.Second)
		fleet[1].Get("/p").Is(200, "k6")
	})
}

func TestGetAcceptsAGinContext(t *testing.T) {
	On(t, "gin", func(a *App) {
		g := newGroup(a, values.Options{}, numbered)
		a.Route("/p", hourLong, func(c *gin.Context) { c.String(http.StatusOK, g.text(c, "k")) })
		g.want("k", "k1")
		a.Get("/p").Is(200, "k1")
		a.Check(g.Invalidate(a.Context(), "k"))
		a.Equal("the page is new", a.Get("/p").Via(Stored).Body != "k1", true)
	})
}

func TestPageIsFreshForJustAsLongAsItsValue(t *testing.T) {
	Each(t, func(a *App) {
		row := newGroup(a, values.Options{Name: "rows", Jitter: -1}, numbered)
		a.Route("/p", hourLong, newGroup(a, values.Options{TTL: time.Hour}, from(row)).page)
		row.want("k", "k1")
		time.Sleep(20 * time.Second)
		a.Get("/p").Is(200, "k1")
		time.Sleep(40*time.Second - time.Millisecond)
		a.Get("/p").Is(200, "k1").Via(Hit)
		time.Sleep(time.Millisecond)
		a.Get("/p").Is(200, "k6")
	})
}

func TestPageFromAStaleValueIsSharedWithItsWaitersAndNotStored(t *testing.T) {
	Each(t, func(a *App) {
		g := newGroup(a, values.Options{StaleIfError: time.Hour}, only(errDown, 1, 9))
		a.Route("/p", hourLong, Slow(g.page))
		g.want("k", "k1")
		time.Sleep(time.Minute)
		for range 3 {
			a.Equal("answers", Tally(a.Together(20, "/p")), Counts{"200 k1": 20})
		}
		a.WantCalls(7)
		a.Get("/p").Is(200, "k9").Via(Stored)
	})
}

func TestPageEndsWithTheAbsenceThatItShows(t *testing.T) {
	Table(t, Same("loader", "filter"), func(a *App, by string) {
		exists := false
		o := values.Options{Exists: func(context.Context, string) bool { return exists || by == "loader" }}
		g := newGroup(a, o, func(context.Context, string, int) (string, error) {
			if !exists {
				return "", values.ErrNotFound
			}
			return "created", nil
		})
		a.Route("/p", hourLong, g.page)
		a.Get("/p").Is(200, values.ErrNotFound.Error()).Via(Stored)
		exists = true
		a.Get("/p").Via(Hit)
		a.Check(g.Invalidate(a.Context(), "k"))
		a.Get("/p").Is(200, "created")
	})
}

func TestPageThatMakesDoWithoutAValueIsNotStored(t *testing.T) {
	Each(t, func(a *App) {
		a.Route("/p", hourLong, newGroup(a, values.Options{}, only(errDown, 4)).page)
		a.Get("/p").Is(200, errDown.Error()).Via("fwd=miss; detail=failed")
		a.Get("/p").Is(200, "k4").Via(Stored)
	})
}

func TestPageIsNotStoredIfItsValueIsInvalidatedMeanwhile(t *testing.T) {
	Each(t, func(a *App) {
		g := newGroup(a, values.Options{}, numbered)
		a.Route("/p", hourLong, func(c Call) { g.page(c); a.Check(g.Invalidate(a.Context(), "k")) })
		a.Get("/p").Is(200, "k2").Via("fwd=miss; detail=invalidated")
	})
}

// Its own end is drawn at random, and may come before its value's.
func TestPinnedPageSettlesNoSoonerThanItsValue(t *testing.T) {
	Run(t, func(a *App) {
		var replica atomic.Int64
		g := newGroup(a, values.Options{TTL: time.Hour}, func(context.Context, string, int) (string, error) { return fmt.Sprint(replica.Load()), nil })
		a.Route("/p/{id}", hourLong, func(c Call) { c.Say(g.text(c.R.Context(), c.R.URL.Path)) })
		var pages []string
		for i := range 30 {
			pages = append(pages, fmt.Sprint("/p/", i))
			a.Check(a.Attach().Pin(a.Context(), pages[i], core.PinOptions{Site: core.Site{Base: "http://" + Host}, Every: time.Hour}))
		}
		a.Check(g.Invalidate(a.Context(), pages...))
		time.Sleep(time.Second)
		replica.Store(1)
		time.Sleep(3 * time.Second)
		for _, page := range pages {
			a.Get(page).Is(200, "1")
		}
	})
}
