package values_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"

	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/values"
)

type product struct {
	ID, Cents int64
	Name      string
	Updated   time.Time
}

func loadProduct(_ context.Context, key string) (product, error) {
	return product{7, 999, "Product " + key, time.Now()}, nil
}

func getter[T any](a *App, load func(context.Context, string) (T, error)) func(context.Context, string) (T, error) {
	g, err := values.New(a.Cache(), values.Options{Name: "products", TTL: time.Hour}, load)
	a.Check(err)
	return g.Get
}

func TestHitOfAPlainValueAllocatesNothing(t *testing.T) {
	Run(t, func(a *App) {
		get, ctx := getter(a, loadProduct), a.Context()
		for _, key := range []string{"7", strings.Repeat("a long token ", 50)} {
			allocations := testing.AllocsPerRun(1, func() { // It runs once beforehand, and an average would be rounded down.
				for range 1000 {
					if p, err := get(ctx, key); err != nil || p.Cents != 999 {
						a.Fatal(p, err)
					}
				}
			})
			if !Race {
				a.Equal("allocations", allocations, 0)
			}
		}
	})
}

// BenchmarkHit sets a hit in memory beside otter's own, with the same loader and lifetime.
func BenchmarkHit(b *testing.B) {
	for _, n := range []int{1, 1000, 100_000} {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = strconv.Itoa(1_000_000 + i)
		}
		b.Run("keys="+strconv.Itoa(n)+"/by=otter", func(b *testing.B) {
			c := otter.Must(&otter.Options[string, product]{MaximumSize: 2 * n, ExpiryCalculator: otter.ExpiryWriting[string, product](time.Hour)})
			defer c.StopAllGoroutines()
			loader := otter.LoaderFunc[string, product](loadProduct)
			hits(b, keys, func(ctx context.Context, key string) (product, error) { return c.Get(ctx, key, loader) })
		})
		b.Run("keys="+strconv.Itoa(n)+"/by=seawall", func(b *testing.B) { hits(b, keys, getter(New(b), loadProduct)) })
	}
	b.Run("keys=1/by=seawall-decoding", func(b *testing.B) {
		hits(b, []string{"7"}, getter(New(b), func(ctx context.Context, key string) (*product, error) {
			p, err := loadProduct(ctx, key)
			return &p, err
		}))
	})
}

func hits[T any](b *testing.B, keys []string, get func(context.Context, string) (T, error)) {
	ctx, i := b.Context(), 0
	for _, key := range keys {
		_, _ = get(ctx, key)
	}
	runtime.GC() // of what loading has left
	b.ReportAllocs()
	for b.Loop() {
		if _, err := get(ctx, keys[i]); err != nil {
			b.Fatal(err)
		}
		i++
		if i == len(keys) {
			i = 0
		}
	}
}
