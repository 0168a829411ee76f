package main

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"
)

// plain is the cache that the post-mortems began with: look, and on a miss
// call the handler and keep its 200 for the TTL. Each version has its own keys.
func plain(s store, version string, ttl time.Duration) gin.HandlerFunc {
	return func(c *gin.Context) {
		if c.Request.Method != http.MethodGet {
			return
		}
		ctx, key := c.Request.Context(), version+c.Request.URL.Path
		if body, ok := s.get(ctx, key); ok {
			c.Data(http.StatusOK, "application/octet-stream", body)
			c.Abort()
			return
		}
		w := &tee{ResponseWriter: c.Writer}
		c.Writer = w
		c.Next()
		c.Writer = w.ResponseWriter
		if w.Status() == http.StatusOK {
			s.set(context.WithoutCancel(ctx), key, w.body, ttl)
		}
	}
}

type tee struct {
	gin.ResponseWriter
	body []byte
}

func (t *tee) Write(p []byte) (int, error) {
	t.body = append(t.body, p...)
	return t.ResponseWriter.Write(p)
}

type store interface {
	get(ctx context.Context, key string) ([]byte, bool)
	set(ctx context.Context, key string, body []byte, ttl time.Duration)
}

// A mapStore stands for a shared cache that costs nothing to ask, which
// flatters the plain cache and leaves the CPU to the load.
type mapStore struct{ pages sync.Map }

type storedPage struct {
	body    []byte
	expires time.Time
}

func (m *mapStore) get(_ context.Context, key string) ([]byte, bool) {
	v, _ := m.pages.Load(key)
	p, _ := v.(storedPage)
	return p.body, time.Now().Before(p.expires)
}

func (m *mapStore) set(_ context.Context, key string, body []byte, ttl time.Duration) {
	m.pages.Store(key, storedPage{body, time.Now().Add(ttl)})
}

// A redisStore is for the drills that break Redis. An error is a miss.
type redisStore struct {
	client *redis.Client
	prefix string
}

func (r redisStore) get(ctx context.Context, key string) ([]byte, bool) {
	body, err := r.client.Get(ctx, r.prefix+key).Bytes()
	return body, err == nil
}

func (r redisStore) set(ctx context.Context, key string, body []byte, ttl time.Duration) {
	r.client.Set(ctx, r.prefix+key, body, ttl)
}
