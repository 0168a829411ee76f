package core

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/queue"
)

const (
	maxQueuedRefreshes = 32 << 20 // bytes
	// maxBackground bounds the background requests in handlers, counting those
	// that ignored their context and were abandoned.
	maxBackground = 1024
)

var (
	errClosed = errors.New("seawall: the cache is closed")
	errNoRoot = errors.New("seawall: background requests have no way in; call Cache.Attach with the router first")
)

// background sends the cache's own requests. Each is a new request through the
// app's root handler, because routers recycle the context of a finished one.
type background struct {
	attached atomic.Pointer[http.Handler]
	server   atomic.Pointer[http.Server] // the last one that a miss came through
	queue    *queue.Queue[key.Key, *job]
	inside   *semaphore.Weighted
	quiet    atomic.Int64 // a clock.Time until which no panic is logged
}

// Attach says where background requests enter: the handler that the server is
// given, with all its middleware. Without it they go to the handler of the
// http.Server that clients come through. Warm and Pin need it until a client has come.
func (c *Cache) Attach(router http.Handler) {
	if router == nil {
		c.background.attached.Store(nil)
	} else {
		c.background.attached.Store(&router)
	}
}

// IsBackground reports whether the cache made r, to refresh, warm or pin a
// URL, so that loggers and rate limiters can skip it. No client can forge that.
func IsBackground(r *http.Request) bool { return markOf(r).job != nil }

func (c *Cache) startBackground() {
	b := &c.background
	b.queue, b.inside = queue.New[key.Key, *job](maxQueuedRefreshes), semaphore.NewWeighted(maxBackground)
	c.tasks.start(func(ctx context.Context) {
		var workers errgroup.Group
		for range c.options.Origin.RefreshWorkers {
			workers.Go(func() error {
				b.queue.Work(ctx, func(j *job) { c.refresh(ctx, j) })
				return nil
			})
		}
		_ = workers.Wait() // they return no error
	})
}

// A root is where a background request enters.
type root struct {
	handler http.Handler
	server  *http.Server // may be nil
}

func (b *background) root(server *http.Server) (root, bool) {
	switch attached := b.attached.Load(); {
	case attached != nil:
		return root{*attached, server}, true
	case server == nil:
		return root{}, false
	case server.Handler == nil:
		return root{http.DefaultServeMux, server}, true
	}
	return root{server.Handler, server}, true
}

func serverOf(r *http.Request) *http.Server {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	return server
}

// A target is what a background request asks for.
type target struct {
	uri, host string
	secure    bool
	header    http.Header
}

func (t *target) request(ctx context.Context, j *job) (*http.Request, error) {
	u, err := url.ParseRequestURI(t.uri)
	if err != nil {
		return nil, err
	}
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: t.uri, Host: t.host,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"User-Agent": {"seawall"}}, Body: http.NoBody,
		RemoteAddr: "192.0.2.1:1", // reserved for documentation, so trusted by nobody
	}
	for name, values := range t.header.Clone() {
		if r.Header[name] = values; len(values) == 0 {
			delete(r.Header, name)
		}
	}
	if t.secure {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: t.host}
	}
	server := j.root.server
	if server == nil {
		server = &http.Server{} // without one, ReverseProxy returns a truncated body as if it were whole
	}
	return marked(context.WithValue(ctx, http.ServerContextKey, server), r, mark{job: j}), nil
}

// send runs a job's request and returns what came of it. It gives up on a
// handler that outlasts its context.
func (c *Cache) send(ctx context.Context, j *job) jobResult {
	// Time to wait for another instance's fill, and then for its own.
	ctx, stop := context.WithTimeout(ctx, 2*c.options.Origin.FillTimeout+5*time.Second)
	defer stop()
	defer context.AfterFunc(c.tasks.ctx, stop)()
	j.stop = stop
	r, err := j.target.request(ctx, j)
	if err == nil {
		err = c.background.inside.Acquire(ctx, 1)
	}
	if err != nil {
		return jobResult{err: err}
	}

	done := make(chan struct{})
	if !c.tasks.start(func(context.Context) {
		defer close(done)
		defer c.background.inside.Release(1)
		defer c.recoverJob(j)
		w := &nowhere{header: http.Header{}}
		j.root.handler.ServeHTTP(w, r)
		j.ended(w.status)
	}) {
		c.background.inside.Release(1)
		return jobResult{err: errClosed}
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
	return j.outcome(ctx.Err())
}

func (c *Cache) recoverJob(j *job) {
	if p := recover(); p != nil {
		j.report(jobResult{status: http.StatusInternalServerError, err: fmt.Errorf("the handler panicked: %v", p)})
		if c.everyMinute(&c.background.quiet) {
			c.log.Error("seawall: a handler panicked in a background request", "panic", p)
		}
	}
}

// everyMinute reports true at most once a minute for each quiet.
func (c *Cache) everyMinute(quiet *atomic.Int64) bool {
	until, now := quiet.Load(), c.clock.Now()
	return int64(now) >= until && quiet.CompareAndSwap(until, int64(now.Add(time.Minute)))
}

// nowhere is a background request's client.
type nowhere struct {
	header http.Header
	status int
}

func (w *nowhere) Header() http.Header { return w.header }
func (*nowhere) Flush()                {}

func (w *nowhere) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
}

func (w *nowhere) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return len(p), nil
}
