// Package peers measures seawall beside chenyahui/gin-cache, the fastest other
// Go response cache, and beside a bare gin handler. docs/performance.md has the commands.
package peers

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	gincache "github.com/chenyahui/gin-cache"
	"github.com/chenyahui/gin-cache/persist"
	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/testdata/heap"
	"github.com/seawall/seawall/ginmw"
)

var browser = http.Header{
	"Accept":                    {"text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8"},
	"Accept-Encoding":           {"gzip, deflate, br, zstd"},
	"Accept-Language":           {"en-GB,en;q=0.9"},
	"Connection":                {"keep-alive"},
	"Referer":                   {"https://shop.example/"},
	"Sec-Ch-Ua":                 {`"Chromium";v="140", "Not=A?Brand";v="24"`},
	"Sec-Ch-Ua-Mobile":          {"?0"},
	"Sec-Ch-Ua-Platform":        {`"Linux"`},
	"Sec-Fetch-Dest":            {"document"},
	"Sec-Fetch-Mode":            {"navigate"},
	"Sec-Fetch-Site":            {"same-origin"},
	"Upgrade-Insecure-Requests": {"1"},
	"User-Agent":                {"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"},
}

// An app is a router, and a client that costs nothing but its header map.
type app struct {
	router *gin.Engine
	header http.Header
	calls  int // of the handler, by clients
}

func (a *app) Header() http.Header       { return a.header }
func (*app) WriteHeader(int)             {}
func (*app) Write(p []byte) (int, error) { return len(p), nil }

func (a *app) get(r *http.Request) {
	clear(a.header)
	a.router.ServeHTTP(a, r)
}

// newApp serves pages of a size, which are the same for everyone, with the named cache before the handler.
func newApp(b *testing.B, with string, public bool, size int) *app {
	gin.SetMode(gin.ReleaseMode)
	a, body := &app{router: gin.New(), header: http.Header{}}, bytes.Repeat([]byte("x"), size)
	switch with {
	case "gin-cache":
		store := persist.NewMemoryStore(time.Hour)
		b.Cleanup(func() { _ = store.Cache.Close() })
		a.router.Use(gincache.CacheByRequestURI(store, time.Hour))
	case "seawall":
		cache, err := core.New(core.Options{MaxMemory: 512 << 20, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = cache.Close() })
		cache.Attach(a.router)
		a.router.Use(ginmw.New(cache, core.Policy{TTL: time.Hour, Public: public}))
	}
	a.router.GET("/products/:id", func(c *gin.Context) {
		if !core.IsBackground(c.Request) {
			a.calls++
		}
		c.Writer.Header().Set("Content-Type", "text/plain")
		_, _ = c.Writer.Write(body)
	})
	return a
}

// wantHits fails unless the handler has had no more calls than these, and an audit's few.
func (a *app) wantHits(b *testing.B, calls int) {
	if a.calls > calls+5 {
		b.Fatalf("%d calls of the handler, want %d", a.calls, calls)
	}
}

func product(i int) *http.Request {
	return httptest.NewRequest(http.MethodGet, "/products/"+strconv.Itoa(i), nil)
}

func BenchmarkHit(b *testing.B) {
	for _, c := range []struct {
		name   string
		header http.Header
		public bool
	}{{"no-headers", http.Header{}, true}, {"browser-public", browser, true}, {"browser-default", browser, false}} {
		for _, with := range []string{"bare", "gin-cache", "seawall"} {
			b.Run("case="+c.name+"/with="+with, func(b *testing.B) {
				a, r := newApp(b, with, c.public, 1<<10), product(7)
				r.Header = c.header
				a.get(r)
				r.RemoteAddr = "203.0.113.1:1" // a second client gets the page checked, and shared
				a.get(r)
				b.ReportAllocs()
				for b.Loop() {
					a.get(r)
				}
				if with != "bare" {
					a.wantHits(b, 1)
				}
			})
		}
	}
}

// BenchmarkMiss asks for a new page each time, and builds its request too.
func BenchmarkMiss(b *testing.B) {
	for _, with := range []string{"bare", "gin-cache", "seawall"} {
		b.Run("with="+with, func(b *testing.B) {
			a := newApp(b, with, true, 100)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				a.get(product(i))
			}
		})
	}
}

// BenchmarkManyPages stores pages of 100 bytes, and asks for them at random.
func BenchmarkManyPages(b *testing.B) {
	for _, pages := range []int{100_000, 1_200_000} {
		for _, with := range []string{"gin-cache", "seawall"} {
			b.Run("pages="+strconv.Itoa(pages)+"/with="+with, func(b *testing.B) {
				a, r := newApp(b, with, true, 100), product(0)
				get := func(i int) {
					r.RequestURI = "/products/" + strconv.Itoa(i)
					r.URL.Path = r.RequestURI
					a.get(r)
				}
				before := heap.Live()
				for i := range pages {
					get(i)
				}
				held := float64(heap.Live() - before)
				for b.Loop() {
					get(rand.N(pages))
				}
				a.wantHits(b, pages)
				b.ReportMetric(held/float64(pages), "heap-B/page")
			})
		}
	}
}
