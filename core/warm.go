package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/core/internal/clock"
)

// WarmOptions configure Warm.
type WarmOptions struct {
	// Site says how clients ask for the URLs.
	Site

	// Concurrency is the most requests at once, up to 512. Default: 8.
	Concurrency int

	// Rate is the most requests a second. Origin's limits hold too, and clients
	// go first. Default: no limit of its own.
	Rate int

	// Progress gets the report so far, about once a second and at the end, one
	// call at a time. Default: none.
	Progress func(WarmReport)
}

// Warm fills the cache with urls, through the app's own router. Each is a path
// or an absolute URL. An entry's jitter comes from its key, so expiries are
// even, and the same in each run.
//
// It returns when the entries are in Redis; those lost to a short outage are
// fetched again. The error is nil unless the options are bad, ctx ended, some
// URL is Failed, Mismatched or LocalOnly, or none could be stored.
func (c *Cache) Warm(ctx context.Context, urls iter.Seq[string], o WarmOptions) (WarmReport, error) {
	root, noRoot := c.entrance()
	base, header, badSite := o.parse()
	if err := errors.Join(noRoot, badSite); err != nil {
		return WarmReport{}, err
	}
	if o.Concurrency < 0 || o.Concurrency > maxBackground/2 {
		return WarmReport{}, fmt.Errorf("seawall: WarmOptions.Concurrency is %d; want 1 to %d", o.Concurrency, maxBackground/2)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.tasks.ctx, func() { cancel(errClosed) })()

	w := &warmup{WarmOptions: o, cache: c, root: root, base: base, header: header, idle: make(chan struct{}, 1)}
	w.expiries, w.before = map[int64]int{}, c.Stats()
	w.pass(ctx, urls, w.count)
	if lost := w.takeLost(ctx); len(lost) > 0 {
		w.pass(ctx, slices.Values(lost), w.recount)
	}
	report := w.tell(true)
	return report, cmp.Or(context.Cause(ctx), w.err(&report))
}

const (
	// hiccup is how long a warm-up waits for Redis before it goes on without.
	hiccup = 2 * time.Second
	// maxLost is how many URLs it can fetch again, which covers a full queue of writes.
	maxLost = 1 << 14
)

// A warmup is the state of one call of Warm.
type warmup struct {
	WarmOptions
	cache  *Cache
	root   root
	base   *url.URL
	header http.Header
	before Stats
	idle   chan struct{} // writes has come to zero

	told   clock.Time
	waited time.Duration // for Redis, since it last answered

	mu           sync.Mutex
	report       WarmReport
	firstFailure error
	writes       int           // on their way to Redis
	lost         []string      // URLs whose entries didn't get there
	expiries     map[int64]int // by second
	lifetime     time.Duration // the longest seen
}

// pass fetches urls, and waits for their writes.
func (w *warmup) pass(ctx context.Context, urls iter.Seq[string], count func(string, jobResult)) {
	var pool errgroup.Group
	pool.SetLimit(cmp.Or(w.Concurrency, 8))
	next := time.Now()
	for url := range urls {
		if w.Rate > 0 { // after a stall it makes up for 10 ms at most
			next = next.Add(max(time.Second/time.Duration(w.Rate), time.Since(next)-10*time.Millisecond))
			sleep(ctx, time.Until(next))
		}
		if w.awaitRedis(ctx); ctx.Err() != nil {
			break
		}
		pool.Go(func() error {
			if r := w.fetch(ctx, url); ctx.Err() == nil || r.failure() == nil {
				count(url, r)
			}
			return nil
		})
		w.tell(false)
	}
	_ = pool.Wait() // results go to the report
	w.awaitWrites(ctx)
}

// fetch tries for about a minute while clients keep the gate full.
func (w *warmup) fetch(ctx context.Context, url string) (r jobResult) {
	t, err := targetOf(w.base, w.header, url)
	if err != nil {
		return jobResult{err: err}
	}
	onWrite := func() func(bool) { return w.startWrite(url) }
	for range 30 {
		r = w.cache.send(ctx, &job{cache: w.cache, kind: warmJob, root: w.root, target: t, onWrite: onWrite})
		if !r.shed || ctx.Err() != nil {
			break
		}
	}
	return r
}

// awaitRedis reports whether Redis is in use, after waiting out a hiccup.
func (w *warmup) awaitRedis(ctx context.Context) bool {
	const step = 10 * time.Millisecond
	for fleet := w.cache.fleet; fleet != nil; w.waited += step {
		if fleet.Usable() {
			w.waited = 0
			return true
		}
		if w.waited >= hiccup || !sleep(ctx, step) {
			break
		}
	}
	return false
}

// takeLost returns the URLs that are worth a second pass: Redis failed, and is back.
func (w *warmup) takeLost(ctx context.Context) (lost []string) {
	if w.cache.Stats().Redis.Errors == w.before.Redis.Errors || !w.awaitRedis(ctx) || ctx.Err() != nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	lost, w.lost = w.lost, nil
	w.report.LocalOnly -= len(lost)
	return lost
}

func (w *warmup) startWrite(url string) (done func(stored bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes++
	return func(stored bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !stored {
			if w.report.LocalOnly++; len(w.lost) < maxLost {
				w.lost = append(w.lost, url)
			}
		}
		if w.writes--; w.writes == 0 && len(w.idle) == 0 {
			w.idle <- struct{}{}
		}
	}
}

func (w *warmup) awaitWrites(ctx context.Context) {
	for ctx.Err() == nil {
		w.mu.Lock()
		writes := w.writes
		w.mu.Unlock()
		if writes == 0 {
			return
		}
		select {
		case <-w.idle:
		case <-ctx.Done():
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
