package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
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

// A WarmReport says what became of a warm-up's URLs. Each counts in one of the
// first six fields.
type WarmReport struct {
	Warmed      int // fetched and stored
	Fresh       int // already in the cache
	NotFound    int // answered with 404 or 410
	Uncacheable int // answered with something that may not be stored
	Mismatched  int // stored under a key that clients are unlikely to ask for
	Failed      int

	// LocalOnly is how many entries Redis did not take, being away or over budget.
	LocalOnly int
	// Problems has the first hundred URLs that are neither Warmed nor Fresh.
	Problems []WarmProblem
	// MissingHeaders are what the keys of the Mismatched depend on, and Site didn't give.
	MissingHeaders []string

	// PeakExpiries is the most of the Warmed that will expire in one second.
	PeakExpiries int
	// FittingJitter, if that peak is over Origin.Rate, is the Policy.Jitter that
	// would bring it under. At 1 or more, it takes a longer TTL.
	FittingJitter float64
}

// A WarmProblem is a URL that was not warmed, and why.
type WarmProblem struct{ URL, Reason string }

// Warm fills the cache with urls, through the app's own router. Each is a path
// or an absolute URL. An entry's jitter comes from its key, so expiries are
// even, and the same in each run.
//
// It returns when the entries are in Redis. The error is nil unless the options
// are bad, ctx ended, or some URL is Failed, Mismatched or LocalOnly.
func (c *Cache) Warm(ctx context.Context, urls iter.Seq[string], o WarmOptions) (WarmReport, error) {
	root, noRoot := c.entrance()
	base, header, badSite := o.parse()
	if err := errors.Join(noRoot, badSite); err != nil {
		return WarmReport{}, err
	}
	if o.Concurrency < 0 || o.Concurrency > maxBackground/2 {
		return WarmReport{}, fmt.Errorf("seawall: WarmOptions.Concurrency is %d; want at most %d", o.Concurrency, maxBackground/2)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.tasks.ctx, func() { cancel(errClosed) })()

	w := &warmup{cache: c, progress: o.Progress, expiries: map[int64]int{}, idle: make(chan struct{}, 1)}
	var pool errgroup.Group
	pool.SetLimit(cmp.Or(o.Concurrency, 8))
	next := time.Now()
	for url := range urls {
		if o.Rate > 0 { // after a stall it makes up for 10 ms at most
			next = next.Add(max(time.Second/time.Duration(o.Rate), time.Since(next)-10*time.Millisecond))
			sleep(ctx, time.Until(next))
		}
		if ctx.Err() != nil {
			break
		}
		pool.Go(func() error {
			t, err := targetOf(base, header, url)
			r := jobResult{err: err}
			if err == nil {
				r = w.fetch(ctx, root, t)
			}
			if ctx.Err() == nil || r.failure() == nil {
				w.count(url, r)
			}
			return nil
		})
		w.tell(false)
	}
	_ = pool.Wait() // results go to the report
	w.awaitWrites(ctx)
	report := w.tell(true)
	return report, cmp.Or(context.Cause(ctx), report.err())
}

func (r *WarmReport) err() error {
	switch {
	case r.Mismatched > 0:
		return fmt.Errorf("seawall: warm: %d URLs: %w", r.Mismatched, missingError(r.MissingHeaders))
	case r.Failed > 0:
		return fmt.Errorf("seawall: warm: %d URLs failed", r.Failed)
	case r.LocalOnly > 0:
		return fmt.Errorf("seawall: warm: Redis did not take %d entries", r.LocalOnly)
	case r.Uncacheable > 0 && r.Warmed+r.Fresh == 0:
		return fmt.Errorf("seawall: warm: no URL was stored: %s", r.Problems[0].Reason)
	}
	return nil
}

// A warmup is the state of one call of Warm.
type warmup struct {
	cache    *Cache
	progress func(WarmReport)
	told     clock.Time
	idle     chan struct{} // writes has come to zero

	mu       sync.Mutex
	report   WarmReport
	writes   int           // on their way to Redis
	expiries map[int64]int // by second
	lifetime time.Duration // the longest seen
}

// fetch tries for about a minute while clients keep the gate full.
func (w *warmup) fetch(ctx context.Context, root root, t target) (r jobResult) {
	for range 30 {
		r = w.cache.send(ctx, &job{cache: w.cache, kind: warmJob, root: root, target: t, onWrite: w.onWrite})
		if !r.shed || ctx.Err() != nil {
			break
		}
	}
	return r
}

func (w *warmup) onWrite() func(stored bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes++
	return func(stored bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !stored {
			w.report.LocalOnly++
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

func (w *warmup) count(url string, r jobResult) {
	var missing []string
	problem := r.failure()
	if problem == nil {
		missing = r.exchange.missingHeaders(r.key)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch report := &w.report; {
	case rfc.NotFound(r.status) && !r.astray:
		report.NotFound++
		problem = fmt.Errorf("not found: status %d", r.status)
	case r.uncacheable():
		report.Uncacheable++
	case problem != nil:
		report.Failed++
	case len(missing) > 0:
		report.Mismatched++
		problem = missingError(missing)
		report.MissingHeaders = slices.Compact(slices.Sorted(slices.Values(append(missing, report.MissingHeaders...))))
	case r.filled:
		report.Warmed++
		w.expect(r.entry)
	default:
		report.Fresh++
	}
	if problem != nil && len(w.report.Problems) < 100 {
		w.report.Problems = append(w.report.Problems, WarmProblem{url[:min(len(url), 2048)], problem.Error()})
	}
}

func (w *warmup) expect(e *entry.Entry) {
	second := int64(e.Expires) / int64(time.Second)
	w.expiries[second]++
	w.report.PeakExpiries = max(w.report.PeakExpiries, w.expiries[second])
	w.lifetime = max(w.lifetime, e.Expires.Sub(e.Born))
}

// tell gives Progress the report, if that is due, and returns it.
func (w *warmup) tell(last bool) WarmReport {
	if now := w.cache.clock.Now(); last || w.progress != nil && now.Sub(w.told) >= time.Second {
		w.told = now
	} else {
		return WarmReport{}
	}
	w.mu.Lock()
	report := w.report
	report.Problems = slices.Clone(report.Problems)
	if rate := float64(w.cache.options.Origin.Rate); rate > 0 && float64(report.PeakExpiries) > rate {
		// A second's count scatters round the even share by about its square root.
		even := math.Pow(math.Sqrt(rate+4)-2, 2)
		report.FittingJitter = math.Ceil(100*float64(report.Warmed)/even/w.lifetime.Seconds()) / 100
	}
	w.mu.Unlock()
	if w.progress != nil {
		w.progress(report)
	}
	return report
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
