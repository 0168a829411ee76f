package main

import (
	"context"
	"iter"
	"net/http"
	"path"
	"strconv"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/bloom"
	"github.com/seawall/seawall/example/drill/internal/origin"
)

// filterError is the Bloom filter's error rate when it is full.
const filterError = 0.0001

// newFilter returns a Policy.Exists for the product pages. Its filter is filled
// to capacity, which is when it lets the most through.
func newFilter(ctx context.Context, cache *core.Cache) (func(*http.Request) bool, error) {
	filter, err := bloom.New(cache, bloom.Options{Capacity: origin.Products, ErrorRate: filterError, Load: productIDs})
	if err != nil {
		return nil, err
	}
	return func(r *http.Request) bool { return filter.Exists(r, path.Base(r.URL.Path)) }, filter.Wait(ctx)
}

func productIDs(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for id := range origin.Products {
			if !yield(strconv.Itoa(id), nil) {
				return
			}
		}
	}
}
