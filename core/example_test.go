package core_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/nethttpmw"
)

// show requests a URL as the user, if any, and prints the answer.
func show(h http.Handler, url, user string) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, url, nil)
	if user != "" {
		r.SetBasicAuth(user, "secret")
	}
	h.ServeHTTP(w, r)
	fmt.Printf("%s [%s]\n", w.Body, w.Header().Get("Cache-Status"))
}

func Example() {
	cache, err := core.New(core.Options{}) // with Redis: core.Options{Redis: rdb, Namespace: "shop-production"}
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	price := 10
	cached := nethttpmw.New(cache, core.Policy{TTL: time.Minute, Public: true})
	page := cached(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, price) }))
	show(page, "/prices/7", "")
	show(page, "/prices/7", "")

	price = 12
	if err := cache.Invalidate(context.Background(), "/prices/7"); err != nil {
		log.Print(err)
	}
	show(page, "/prices/7", "")
	// Output:
	// 10 [seawall; fwd=miss; stored]
	// 10 [seawall; hit]
	// 12 [seawall; fwd=miss; stored]
}

func ExamplePolicy_scope() {
	cache, _ := core.New(core.Options{})
	defer cache.Close()

	// In an app, this returns what auth middleware before the cache has verified.
	user := func(r *http.Request) string {
		name, _, _ := r.BasicAuth()
		return name
	}
	cached := nethttpmw.New(cache, core.Policy{TTL: time.Minute, Scope: user})
	page := cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "orders of ", user(r)) }))
	show(page, "/orders", "a")
	show(page, "/orders", "b")
	show(page, "/orders", "a")
	// Output:
	// orders of a [seawall; fwd=miss; stored]
	// orders of b [seawall; fwd=miss; stored]
	// orders of a [seawall; hit]
}

func ExampleTag() {
	cache, _ := core.New(core.Options{})
	defer cache.Close()

	cached := nethttpmw.New(cache, core.Policy{TTL: time.Hour, Public: true})
	page := cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		core.Tag(r.Context(), "product:7", "product:8")
		fmt.Fprint(w, "products 7 and 8")
	}))
	show(page, "/categories/1", "")
	show(page, "/categories/1", "")
	if err := cache.InvalidateTags(context.Background(), "product:8"); err != nil {
		log.Print(err)
	}
	show(page, "/categories/1", "")
	// Output:
	// products 7 and 8 [seawall; fwd=miss; stored]
	// products 7 and 8 [seawall; hit]
	// products 7 and 8 [seawall; fwd=miss; stored]
}

func ExampleCache_Warm() {
	cache, _ := core.New(core.Options{})
	defer cache.Close()

	cached := nethttpmw.New(cache, core.Policy{TTL: time.Hour, Public: true})
	router := cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }))
	cache.Attach(router)

	urls := slices.Values([]string{"/products/7", "/products/8"})
	report, err := cache.Warm(context.Background(), urls, core.WarmOptions{Site: core.Site{Base: "http://shop.example"}})
	fmt.Println(report.Warmed, err)
	show(router, "http://shop.example/products/8", "")
	// Output:
	// 2 <nil>
	// /products/8 [seawall; hit]
}

func ExampleCache_SetShare() {
	cache, _ := core.New(core.Options{})
	defer cache.Close()

	cached := nethttpmw.New(cache, core.Policy{
		TTL: time.Hour, Public: true,
		Fallback: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "back soon") }),
	})
	page := cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }))
	show(page, "/products/7", "")

	if err := cache.SetShare(context.Background(), 0); err != nil { // the emergency switch
		log.Print(err)
	}
	show(page, "/products/7", "")
	show(page, "/products/8", "")
	// Output:
	// /products/7 [seawall; fwd=miss; stored]
	// /products/7 [seawall; hit]
	// back soon [seawall; detail=shed]
}
