package values_test

import (
	"context"
	"fmt"
	"math/big"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
)

type offer struct {
	Read   time.Time
	Stock  map[string]int
	Serial *big.Int
	Hidden struct{ Price int64 } `json:"-"`
}

func offers(a *App, audit float64, price *atomic.Int64) *values.Group[offer] {
	g, err := values.New(a.Cache(), values.Options{Name: "offers", TTL: time.Hour, Audit: audit}, func(ctx context.Context, key string) (o offer, _ error) {
		core.Tag(ctx, "offer:"+key)
		o = offer{Read: time.Now(), Stock: map[string]int{"a": 1, "b": 2, "c": 3, "d": 4}, Serial: big.NewInt(7)}
		o.Hidden.Price = price.Load()
		return o, nil
	})
	a.Check(err)
	return g
}

func TestAuditFindsAValueWhoseInvalidationWasMissed(t *testing.T) {
	Run(t, func(a *App) {
		var price atomic.Int64
		g := offers(a, 1, &price)
		get := func() int64 {
			o, err := g.Get(a.Context(), "7")
			a.Check(err)
			time.Sleep(time.Minute)
			return o.Hidden.Price
		}
		get()
		get()
		price.Add(1)
		a.Equal("the hit", get(), 0)
		s := a.Cache().Stats().Routes[0].Audit
		a.Equal("varies and missed", fmt.Sprint(s.Varies, s.Missed), "1 1")
		a.Equal("the finding", fmt.Sprint(s.Findings[0].Differs, s.Findings[0].Tags), "[value.Hidden.Price] [offer:7]")
		a.Equal("the next", get(), 1)
	})
}

func TestAuditGoesOnAfterALoaderThatNeverReturns(t *testing.T) {
	Run(t, func(a *App) {
		var loads atomic.Int64
		released := make(chan struct{})
		defer close(released)
		g, err := values.New(a.Cache(), values.Options{Name: "rows", TTL: time.Hour, Audit: 1}, func(context.Context, string) (int, error) {
			if loads.Add(1) == 2 {
				<-released
			}
			return 7, nil
		})
		a.Check(err)
		for range 3 {
			_, err := g.Get(a.Context(), "1")
			a.Check(err)
			time.Sleep(time.Minute)
		}
		s := a.Cache().Stats().Routes[0].Audit
		a.Equal("inconclusive and the same", fmt.Sprint(s.Inconclusive, s.Same), "1 1")
	})
}

func TestAuditOfAPageLoadsItsValuesAnewAndEndsWhatElseHasThem(t *testing.T) {
	Run(t, func(a *App) {
		var price atomic.Int64
		g := offers(a, 0, &price)
		show := func(c Call) {
			_, _ = g.Get(c.R.Context(), "7")
			o, _ := g.Get(c.R.Context(), "7")
			c.Say(o.Hidden.Price)
		}
		a.Route("/checked", core.Policy{TTL: time.Hour, Public: true, Audit: 1}, show)
		a.Route("/other", core.Policy{TTL: time.Hour, Public: true}, show)
		a.Get("/checked")
		a.Get("/other")
		price.Add(1)
		a.Get("/checked").Is(200, "0")
		time.Sleep(3 * time.Second)
		a.Equal("missed", a.Cache().Stats().Routes[0].Audit.Missed, 1)
		a.Equal("loads: the first, and one for each of the check's four calls", a.Cache().Stats().Routes[2].Origin.Calls, 5)
		a.Get("/other").Is(200, "1")
	})
}
