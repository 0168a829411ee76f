package core_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/echomw"
	"github.com/seawall/seawall/ginmw"
	"github.com/seawall/seawall/nethttpmw"
)

// discard is a client that costs nothing but its header map.
type discard struct{ header http.Header }

func (d *discard) Header() http.Header       { return d.header }
func (*discard) WriteHeader(int)             {}
func (*discard) Write(p []byte) (int, error) { return len(p), nil }

func newDiscard() *discard { return &discard{http.Header{}} }

func (d *discard) get(h http.Handler, r *http.Request) {
	clear(d.header)
	h.ServeHTTP(d, r)
}

func (d *discard) want(tb testing.TB, status string) {
	tb.Helper()
	if got := d.header.Get("Cache-Status"); got != status {
		tb.Fatalf("Cache-Status is %q, want %q", got, status)
	}
}

func quietCache(tb testing.TB, o core.Options) *core.Cache {
	tb.Helper()
	o.Logger = slog.New(slog.DiscardHandler)
	cache, err := core.New(o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = cache.Close() })
	return cache
}

// bare is the baseline: it sets Content-Type and writes ready bytes.
func bare(size int) http.HandlerFunc {
	body := bytes.Repeat([]byte("x"), size)
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = w.Write(body)
	}
}

// routerOf serves handler at /products/:id, behind cache unless that is nil.
func routerOf(framework string, cache *core.Cache, p core.Policy, handler http.HandlerFunc) http.Handler {
	switch framework {
	case "gin":
		gin.SetMode(gin.ReleaseMode)
		r, chain := gin.New(), gin.HandlersChain{}
		if cache != nil {
			chain = append(chain, ginmw.New(cache, p))
		}
		r.GET("/products/:id", append(chain, func(c *gin.Context) { handler(c.Writer, c.Request) })...)
		return r
	case "echo":
		e, chain := echo.New(), []echo.MiddlewareFunc{}
		if cache != nil {
			chain = append(chain, echomw.New(cache, p))
		}
		e.GET("/products/:id", func(c echo.Context) error { handler(c.Response(), c.Request()); return nil }, chain...)
		return e
	}
	mux, h := http.NewServeMux(), http.Handler(handler)
	if cache != nil {
		h = nethttpmw.New(cache, p)(h)
	}
	mux.Handle("GET /products/{id}", h)
	return mux
}

var publicHour = core.Policy{TTL: time.Hour, Public: true}

var browserHeader = http.Header{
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

func BenchmarkMemoryHit(b *testing.B) {
	for _, c := range []struct {
		name, framework, query string
		size                   int
		policy                 core.Policy
		header                 http.Header
		parallel, oneClient    bool
	}{
		{name: "gin", framework: "gin", size: 1 << 10, policy: publicHour},
		{name: "gin-parallel", framework: "gin", size: 1 << 10, policy: publicHour, parallel: true},
		{name: "gin-query", framework: "gin", size: 1 << 10, policy: publicHour, query: "?page=2&colour=red&sort=price"},
		{name: "gin-browser", framework: "gin", size: 1 << 10, policy: publicHour, header: browserHeader},
		{name: "gin-browser-default-policy", framework: "gin", size: 1 << 10, policy: core.Policy{TTL: time.Hour}, header: browserHeader},
		{name: "gin-browser-one-client", framework: "gin", size: 1 << 10, policy: core.Policy{TTL: time.Hour}, header: browserHeader, oneClient: true},
		{name: "gin-64KB", framework: "gin", size: 64 << 10, policy: publicHour},
		{name: "echo", framework: "echo", size: 1 << 10, policy: publicHour},
		{name: "nethttp", framework: "nethttp", size: 1 << 10, policy: publicHour},
	} {
		for _, with := range []string{"bare", "seawall"} {
			b.Run(fmt.Sprintf("case=%s/with=%s", c.name, with), func(b *testing.B) {
				cache, status := (*core.Cache)(nil), ""
				if with == "seawall" {
					cache, status = quietCache(b, core.Options{}), "seawall; hit"
				}
				h := routerOf(c.framework, cache, c.policy, bare(c.size))
				client := func() (*discard, *http.Request) {
					w, r := newDiscard(), httptest.NewRequest(http.MethodGet, "/products/7"+c.query, nil)
					if c.header != nil {
						r.Header = c.header
					}
					w.get(h, r)
					return w, r
				}
				w, r := client()
				if cache != nil && !c.oneClient { // a second client gets the page checked, and shared
					cache.Attach(h)
					r.RemoteAddr = "203.0.113.1:1"
					w.get(h, r)
				}
				b.ReportAllocs()
				if c.parallel {
					b.ResetTimer()
					b.RunParallel(func(pb *testing.PB) {
						for w, r := client(); pb.Next(); {
							w.get(h, r)
						}
					})
					w.get(h, r)
				} else {
					for b.Loop() {
						w.get(h, r)
					}
				}
				w.want(b, status)
			})
		}
	}
}

// productRequests reuses one request for many products, so that requests cost no memory.
func productRequests(n int) func(i int) *http.Request {
	paths := make([]string, n)
	for i := range paths {
		paths[i] = "/products/" + strconv.Itoa(i)
	}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	return func(i int) *http.Request {
		r.RequestURI, r.URL.Path = paths[i], paths[i]
		return r
	}
}
