package core_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/accesslog"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// deploy starts an instance of a build whose pages have its version, and in
// which only the new one has /p/added.
func deploy(a *App, version string) *App {
	in := a.Instance()
	in.Options.Version = version
	in.Route("/p/{id}", everyones, func(c Call) {
		core.Tag(c.R.Context(), "pages")
		if version != "new" && c.R.URL.Path == "/p/added" {
			c.W.WriteHeader(404)
		}
		c.Say(version, " ", c.N)
	})
	in.Attach()
	return in
}

func TestVersionsKeepTheirOwnEntriesAndShareInvalidations(t *testing.T) {
	Table(t, map[string]string{"from a version": "old", "from none": ""}, func(a *App, from string) {
		old, next := deploy(a.WithRedis(), from), deploy(a, "new")
		old.Get("/p/1").Is(200, from+" 1")
		old.Get("/p/added").Is(404, from+" 2")
		next.Get("/p/1").Is(200, "new 3")
		next.Get("/p/added").Is(200, "new 4")
		deploy(a, from).Get("/p/1").Is(200, from+" 1").Via(RedisHit)
		deploy(a, "new").Get("/p/1").Is(200, "new 3").Via(RedisHit)

		a.Check(old.Cache().Invalidate(a.Context(), "/p/1"))
		time.Sleep(promise)
		next.Get("/p/1").Is(200, "new 5")
		old.Get("/p/1").Is(200, from+" 6")
		a.Check(next.Cache().InvalidateTags(a.Context(), "pages"))
		time.Sleep(promise)
		old.Get("/p/1").Is(200, from+" 7")
		a.Equal("the route's label", next.Cache().Stats().Routes[0].Name, old.Cache().Stats().Routes[0].Name)
	})
}

func TestVersionsShareTheSwitchAndTheRate(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.Origin = core.Origin{Rate: 50, MaxWait: -1}
		both := []*App{deploy(a.WithRedis(), "old"), deploy(a, "new")}
		time.Sleep(promise)
		for i := range 2000 {
			both[i%2].Fetch(shopPage(i))
			time.Sleep(2 * time.Millisecond)
		}
		if calls := a.Calls.Load(); calls < 150 || calls > 230 {
			a.Errorf("%d calls in 4 s, at a rate of 50 for both", calls)
		}
		a.Check(both[0].Cache().SetShare(a.Context(), 0))
		time.Sleep(promise)
		both[1].Get("/p/cold").Via(Shed)
	})
}

func TestNewVersionWarmsFromTheOldOnesHotList(t *testing.T) {
	Run(t, func(a *App) {
		old := deploy(a.WithRedis(), "old")
		for url := range shopPages(20) {
			old.Get(url)
		}
		var list bytes.Buffer
		for _, hot := range old.Cache().Hot(10_000) {
			fmt.Fprintln(&list, hot.URL, hot.Requests)
		}

		hot, err := accesslog.Read(&list, accesslog.Options{Top: 10_000})
		a.Check(err)
		_, err = deploy(a, "new").Cache().Warm(a.Context(), hot.URLs(), core.WarmOptions{})
		a.Check(err)
		next := deploy(a, "new")
		for url := range shopPages(20) {
			a.Equal("the new build's page", strings.HasPrefix(next.Get(url).Via(RedisHit).Body, "new"), true)
		}
	})
}
