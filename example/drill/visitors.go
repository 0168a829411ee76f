package main

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/seawall/seawall/example/drill/internal/load"
)

const (
	// host is only ever part of a cache key: routers are called in process.
	host = "shop.example"
	// patience is how long a visitor waits.
	patience = 10 * time.Second
)

// A reply is as much of a response as it takes to judge it.
type reply struct {
	header http.Header
	status int
	size   int
	stamp  stamp
}

func (r *reply) Header() http.Header { return r.header }

func (r *reply) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *reply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	copy(r.stamp[min(r.size, len(r.stamp)):], p)
	r.size += len(p)
	return len(p), nil
}

// isPage reports whether r is the whole of the right page. A fallback is not,
// whatever its status.
func (r *reply) isPage(id int) bool {
	return r.status == http.StatusOK && r.size == pageSize && r.stamp.id() == id
}

func get(ctx context.Context, router http.Handler, path string) *reply {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request := &http.Request{
		Method: http.MethodGet, Host: host, URL: &url.URL{Path: path}, RequestURI: path,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{}, Body: http.NoBody, RemoteAddr: "192.0.2.1:1024",
	}
	r := &reply{header: http.Header{}}
	router.ServeHTTP(r, request.WithContext(ctx))
	return r
}

// A tally is what the visitors who asked for real pages got.
type tally struct {
	latency load.Histogram

	mu                 sync.Mutex
	requests, answered int
	oldest             time.Duration
}

// add counts a request. Its latency runs from when it was planned, so that a
// stalled process can't hide a wait, and its answer's age up to when it was sent.
func (t *tally) add(r *reply, id int, planned, sent, done time.Time) {
	t.latency.Add(done.Sub(planned))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	if r.isPage(id) && done.Sub(planned) <= patience {
		t.answered++
		t.oldest = max(t.oldest, sent.Sub(r.stamp.read()))
	}
}
