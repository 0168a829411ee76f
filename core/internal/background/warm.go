package background

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/store"
)

const (
	// redisWait is how long a warm-up waits for Redis before it goes on without.
	redisWait = 2 * time.Second
	// maxLost is how many URLs it can fetch again, which covers a full queue of writes.
	maxLost = 1 << 14
)

// A Warmer fetches a list of URLs, once.
type Warmer struct {
	Pool  *Pool
	Store *store.Store
	Root  Root
	Site  Site

	Concurrency int
	Rate        int          // of its own requests; zero is no limit
	OriginRate  int          // that the expiries should stay under
	Progress    func(Report) // may be nil

	tally    tally
	writes   writes
	sample   sample
	reported clock.Time
	waited   time.Duration // for Redis, since it last answered
}

// Run returns when the entries are in Redis. Those lost to a short outage are fetched again.
func (w *Warmer) Run(ctx context.Context, urls iter.Seq[string]) (Report, error) {
	ctx, unbind := w.Pool.Tasks.Bind(ctx)
	defer unbind()
	w.writes.idle = make(chan struct{}, 1)
	redisErrors, evictions := w.Store.Fleet.Status().Errors, w.Store.Memory.Usage().Evictions

	w.pass(ctx, urls, func(url string, r Result) {
		w.tally.count(url, r)
		w.sample.add(r)
	})
	if w.Store.Fleet.Status().Errors != redisErrors && w.awaitRedis(ctx) {
		w.pass(ctx, slices.Values(w.writes.takeLost()), func(url string, r Result) {
			if r.Failure() != nil {
				w.writes.lose(url)
			}
		})
	}
	var evicted int
	if !w.Store.Shared { // otherwise what memory drops is still in Redis
		evictions = w.Store.Memory.Usage().Evictions - evictions
		evicted = min(w.sample.gone(w.Store), int(evictions)) // any more were invalidated
	}
	report := w.report(evicted)
	return report, cmp.Or(context.Cause(ctx), w.tally.err(&report))
}

// pass fetches urls, and waits for their writes.
func (w *Warmer) pass(ctx context.Context, urls iter.Seq[string], count func(string, Result)) {
	var fetches errgroup.Group
	fetches.SetLimit(w.Concurrency)
	next := time.Now()
	for url := range urls {
		if w.Rate > 0 { // after a stall it makes up for 10 ms at most
			next = next.Add(max(time.Second/time.Duration(w.Rate), time.Since(next)-10*time.Millisecond))
			clock.Sleep(ctx, time.Until(next))
		}
		w.awaitRedis(ctx)
		if ctx.Err() != nil {
			break
		}
		fetches.Go(func() error {
			if r := w.fetchSettled(ctx, url); ctx.Err() == nil || r.Failure() == nil {
				count(url, r)
			}
			return nil
		})
		if w.Progress != nil && w.Pool.Clock.Now().Sub(w.reported) >= time.Second {
			w.report(0)
		}
	}
	_ = fetches.Wait() // results go to the report
	w.writes.await(ctx)
}

// fetchSettled fetches a URL that had just been invalidated again, since its first entry soon ends.
func (w *Warmer) fetchSettled(ctx context.Context, url string) Result {
	r := w.fetch(ctx, url)
	for range 3 { // what it includes may settle later than it does
		if e := r.Entry; e != nil && e.Is(entry.Unsettled) && clock.Sleep(ctx, e.Expires.Sub(w.Pool.Clock.Now())) {
			r = w.fetch(ctx, url)
		}
	}
	return r
}

// fetch tries for about a minute while clients leave the origin no room.
func (w *Warmer) fetch(ctx context.Context, url string) (r Result) {
	target, err := w.Site.Target(url)
	if err != nil {
		return Result{Err: err}
	}
	onWrite := func() func(bool) { return w.writes.start(url) }
	for deadline := time.Now().Add(time.Minute); ; {
		r = w.Pool.Do(ctx, &Job{Kind: WarmUp, Root: w.Root, Target: target, OnWrite: onWrite})
		if !r.Shed || time.Now().After(deadline) || !clock.Sleep(ctx, 100*time.Millisecond) {
			return r
		}
	}
}

// awaitRedis reports whether Redis is in use, after waiting out a short outage.
func (w *Warmer) awaitRedis(ctx context.Context) bool {
	const step = 10 * time.Millisecond
	for ; w.Store.Shared; w.waited += step {
		if w.Store.Fleet.Status().Healthy {
			w.waited = 0
			return ctx.Err() == nil
		}
		if w.waited >= redisWait || !clock.Sleep(ctx, step) {
			break
		}
	}
	return false
}

// report returns the report so far, and gives it to Progress.
func (w *Warmer) report(evicted int) Report {
	w.reported = w.Pool.Clock.Now()
	report := w.tally.snapshot(w.OriginRate)
	report.LocalOnly, report.Evicted = w.writes.failures(), evicted
	if w.Progress != nil {
		w.Progress(report)
	}
	return report
}

// writes follows a warm-up's entries on their way to Redis.
type writes struct {
	idle chan struct{} // pending has come to zero

	mu      sync.Mutex
	pending int
	failed  int
	lost    []string // the first of the URLs that failed
}

func (s *writes) start(url string) (done func(stored bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending++
	return func(stored bool) {
		if !stored {
			s.lose(url)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending--
		if s.pending == 0 && len(s.idle) == 0 {
			s.idle <- struct{}{}
		}
	}
}

func (s *writes) lose(url string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed++
	if len(s.lost) < maxLost {
		s.lost = append(s.lost, url)
	}
}

// takeLost returns the URLs for a second pass, and no longer counts them as failed.
func (s *writes) takeLost() (lost []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost, s.lost, s.failed = s.lost, nil, s.failed-len(s.lost)
	return lost
}

func (s *writes) failures() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

func (s *writes) await(ctx context.Context) {
	for ctx.Err() == nil {
		s.mu.Lock()
		pending := s.pending
		s.mu.Unlock()
		if pending == 0 {
			return
		}
		select {
		case <-s.idle:
		case <-ctx.Done():
		}
	}
}
