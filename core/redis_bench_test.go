package core_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
)

// BenchmarkRedisHit sets a whole request, answered from Redis, beside a GET of the same bytes.
func BenchmarkRedisHit(b *testing.B) {
	client := redistest.Real(b).Client()
	h := routerOf("gin", quietCache(b, core.Options{Redis: client, LocalTTL: -1}), publicHour, bare(1<<10))
	w, r := newDiscard(), httptest.NewRequest(http.MethodGet, "/products/7", nil)
	w.get(h, r)
	var keys []string
	redistest.Eventually(b, "the entry is in Redis", func() bool {
		keys = client.Keys(b.Context(), "seawall:*:e:*").Val()
		return len(keys) == 1
	})

	b.Run("with=GET", func(b *testing.B) {
		for b.Loop() {
			if _, err := client.Get(b.Context(), keys[0]).Bytes(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("with=seawall", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			w.get(h, r)
		}
		w.want(b, "seawall; hit; detail=redis")
	})
}

// BenchmarkMiss asks for a new URL each time. With Redis, the background store
// competes for the same processors.
func BenchmarkMiss(b *testing.B) {
	for _, with := range []string{"bare", "memory", "redis"} {
		b.Run("with="+with, func(b *testing.B) {
			cache, status := (*core.Cache)(nil), "seawall; fwd=miss; stored"
			switch with {
			case "bare":
				status = ""
			case "memory":
				cache = quietCache(b, core.Options{})
			case "redis":
				cache = quietCache(b, core.Options{Redis: redistest.Real(b).Client()})
			}
			h := routerOf("gin", cache, publicHour, bare(1<<10))
			w, r := newDiscard(), httptest.NewRequest(http.MethodGet, "/", nil)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.URL.Path = "/products/" + strconv.Itoa(i)
				r.RequestURI = r.URL.Path
				w.get(h, r)
			}
			w.want(b, status)
		})
	}
}
