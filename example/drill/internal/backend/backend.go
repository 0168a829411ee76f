// Package backend gives each row of a drill a Redis to use and to break,
// without harming the server or anyone else's keys.
package backend

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Backend is a namespace on a Redis server.
type Backend struct {
	// Namespace is random, so that it is nobody else's.
	Namespace string
	// Proxy is nil unless the Backend is breakable.
	Proxy *Proxy

	options  redis.Options // of the clients that are handed out
	direct   *redis.Client // never through the proxy
	clients  []*redis.Client
	embedded *embedded
}

// Config says which server to use, and how.
type Config struct {
	// Server is the host:port or redis:// URL of a standalone server. If it is
	// empty, Open starts an embedded one.
	Server string
	// Breakable puts a proxy before the server. That costs CPU, so it is only
	// for rows that need one.
	Breakable bool
	// Punctual makes an embedded server expire keys within milliseconds, as the
	// short windows of a rate limit need. That costs CPU too.
	Punctual bool
}

// Open connects to a server.
func Open(ctx context.Context, c Config) (_ *Backend, err error) {
	b := &Backend{Namespace: "drill-" + rand.Text()[:12]}
	if c.Server == "" {
		if b.embedded, err = embed(c.Punctual); err != nil {
			return nil, fmt.Errorf("starting the embedded Redis: %w", err)
		}
		c.Server = b.embedded.Addr()
	}
	if !strings.Contains(c.Server, "://") {
		c.Server = "redis://" + c.Server
	}
	options, err := redis.ParseURL(c.Server)
	if err != nil {
		return nil, errors.New("the Redis server is neither host:port nor a redis:// URL") // err would show a password
	}
	b.options, b.direct = *options, redis.NewClient(new(*options))
	if err = b.direct.Ping(ctx).Err(); err == nil && c.Breakable {
		if b.Proxy, err = NewProxy(options.Addr); err == nil {
			b.options.Addr = b.Proxy.Addr()
		}
	}
	if err != nil {
		b.release()
		return nil, fmt.Errorf("reaching Redis at %s: %w", options.Addr, err)
	}
	return b, nil
}

// Client returns a new client with go-redis's default timeouts. Close closes it.
func (b *Backend) Client() *redis.Client {
	c := redis.NewClient(new(b.options))
	b.clients = append(b.clients, c)
	return c
}

// Prefix is how every key in the namespace starts.
func (b *Backend) Prefix() string { return "seawall:" + b.Namespace + ":" }

// Version names the server.
func (b *Backend) Version(ctx context.Context) string {
	if b.embedded != nil {
		return "embedded Redis (miniredis)"
	}
	return strings.TrimSpace("Redis " + b.direct.InfoMap(ctx, "server").Item("Server", "redis_version"))
}

// Wipe deletes the namespace's keys.
func (b *Backend) Wipe(ctx context.Context) error {
	// The scan ends first, because miniredis's cursor skips keys after a delete.
	scan := b.direct.Scan(ctx, 0, b.Prefix()+"*", 5000).Iterator()
	keys := slices.Collect(scan.Vals(ctx))
	err := scan.Err()
	for len(keys) > 0 && err == nil {
		n := min(len(keys), 1000)
		err, keys = b.direct.Unlink(ctx, keys[:n]...).Err(), keys[n:]
	}
	if err != nil {
		return fmt.Errorf("deleting %s*: %w", b.Prefix(), err)
	}
	return nil
}

// Close disconnects the clients and deletes what they wrote, even after an interrupt.
func (b *Backend) Close() error {
	defer b.release()
	for _, c := range b.clients {
		c.Close()
	}
	if b.Proxy != nil {
		b.Proxy.Kill() // what a freeze held back must not land after the wipe
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return b.Wipe(ctx)
}

func (b *Backend) release() {
	b.direct.Close()
	if b.Proxy != nil {
		b.Proxy.Close()
	}
	if b.embedded != nil {
		b.embedded.close()
	}
}
