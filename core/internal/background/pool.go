// Package background sends the cache's own requests, to refresh, warm, pin,
// inspect or check a URL. Each is a new request through the app's root handler, because
// routers recycle the context of a finished one. They all run in one Pool.
package background

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/queue"
	"github.com/seawall/seawall/core/internal/tasks"
)

const (
	// MaxRunning bounds the background requests in handlers, counting those
	// that ignored their context and were abandoned.
	MaxRunning = 1024

	maxQueuedBytes = 32 << 20
	jobOverhead    = 600 // about the bytes of a job, besides three copies of what is in its key

	// arrivalWait is how long an anonymous request has to reach its mount.
	arrivalWait = 250 * time.Millisecond
)

// Config is what a Pool is made of.
type Config struct {
	Workers     int // how many queued jobs run at once
	FillTimeout time.Duration
	Tasks       *tasks.Group
	Hints       *hint.Table
	Clock       clock.Clock
	Logger      *slog.Logger
	Tracing     *observe.Tracing
}

// A Pool runs jobs. It is safe for concurrent use.
type Pool struct {
	Config
	// PrivateProxies says that the app believes a proxy's headers only from a private address.
	PrivateProxies atomic.Bool
	Roots          Roots

	queue    *queue.Queue[key.Key, func(context.Context)]
	running  *semaphore.Weighted
	panicLog clock.Throttle
}

// NewPool returns a Pool that works until its tasks are closed.
func NewPool(cfg Config) *Pool {
	p := &Pool{Config: cfg, queue: queue.New[key.Key, func(context.Context)](maxQueuedBytes), running: semaphore.NewWeighted(MaxRunning)}
	p.Tasks.Go(func(ctx context.Context) {
		var workers errgroup.Group
		for range max(p.Workers, 1) {
			workers.Go(func() error {
				p.queue.Work(ctx, func(run func(context.Context)) { run(ctx) })
				return nil
			})
		}
		_ = workers.Wait() // they return no error
	})
	return p
}

// Enqueue has a worker run j and give its result to done, unless a job for k is
// queued or running. The earliest deadline goes first, and a full queue drops the latest.
func (p *Pool) Enqueue(k key.Key, j *Job, deadline clock.Time, done func(Result)) {
	p.queue.Push(k, func(ctx context.Context) { done(p.Do(ctx, j)) }, deadline, jobOverhead+j.Target.size()+3*len(k))
}

// EnqueueFunc is Enqueue for work that is no request, and holds about size bytes.
// A worker gives up on it once its context has ended.
func (p *Pool) EnqueueFunc(k key.Key, deadline clock.Time, size int, work func(context.Context)) {
	p.queue.Push(k, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, p.jobTimeout())
		defer cancel()
		if p.running.Acquire(ctx, 1) == nil && p.Tasks.Go(func(context.Context) {
			defer p.running.Release(1)
			defer cancel()
			work(ctx)
		}) {
			<-ctx.Done()
		}
	}, deadline, jobOverhead+size)
}

// jobTimeout leaves a job time to wait for another instance's fill, and then for its own.
func (p *Pool) jobTimeout() time.Duration { return 2*p.FillTimeout + 5*time.Second }

// Refreshing reports whether a refresh of k is under way, here or elsewhere, or has just failed.
func (p *Pool) Refreshing(k key.Key) bool {
	return p.queue.Has(k) || p.Hints.Has(k, hint.RefreshFailed) || p.Hints.Has(k, hint.RefreshElsewhere)
}

// Load returns how many queued jobs wait and run, and how many were dropped so far.
func (p *Pool) Load() (waiting, running int, dropped uint64) { return p.queue.Load() }

// Do runs j now, and returns its result. It gives up on a handler that outlasts its context.
func (p *Pool) Do(ctx context.Context, j *Job) Result {
	if err := ctx.Err(); err != nil {
		return Result{Err: err}
	}
	ctx = p.begin(ctx, j)
	defer j.Cancel()
	if err := p.running.Acquire(ctx, 1); err != nil {
		return Result{Err: err}
	}
	select {
	case unreported := <-p.send(ctx, j, func() { p.running.Release(1) }):
		return j.resultOr(unreported)
	case <-ctx.Done():
		return j.resultOr(Result{Err: ctx.Err()})
	}
}

// Ask is Do for an anonymous request. That takes no place in the pool, since its
// client's ticket bounds it, and Ask returns as soon as the mount has reported.
//
// The client may hold something that the request needs, such as the only slot
// of an outer throttle. So one that hasn't reached the mount soon is cancelled.
func (p *Pool) Ask(caller context.Context, j *Job) Result {
	ctx := p.begin(caller, j)
	patience := time.NewTimer(arrivalWait)
	defer patience.Stop()
	p.send(ctx, j, j.Cancel)
	late := false
	select {
	case <-j.reported:
	case <-ctx.Done():
	case <-patience.C:
		late = true
	}
	if j.giveUp() {
		j.Cancel()
		return Result{Intercepted: true, Late: late}
	}
	// Whatever the handler does, its call reports within the fill's timeout.
	select {
	case <-j.reported:
	case <-caller.Done():
	}
	return j.resultOr(Result{Err: caller.Err()})
}

// begin returns the context for a job's request. It ends with the caller's, and
// has none of its values: they may say who the caller is.
func (p *Pool) begin(caller context.Context, j *Job) context.Context {
	if j.Cause == nil {
		j.Cause = p.Tracing.Cause(caller)
	}
	deadline := time.Now().Add(p.jobTimeout())
	if sooner, ok := caller.Deadline(); ok && sooner.Before(deadline) {
		deadline = sooner
	}
	ctx, unbind := p.Tasks.Bind(j.Root.values())
	ctx, cancel := context.WithDeadline(ctx, deadline)
	unfollow := context.AfterFunc(caller, cancel)
	j.pool, j.reported, j.cancel = p, make(chan struct{}), func() { unfollow(); cancel(); unbind() }
	return ctx
}

// send starts a job's request, and calls done when it has left the app. The
// channel then gets the result to go by if no mount has reported.
func (p *Pool) send(ctx context.Context, j *Job, done func()) <-chan Result {
	ended := make(chan Result, 1)
	r, err := j.Target.request(ctx, j, p.PrivateProxies.Load())
	if err != nil || !p.Tasks.Go(func(context.Context) {
		defer done()
		traced, end := j.Cause(ctx, j.Kind.String())
		unreported := Result{Status: p.serve(j, r.WithContext(traced)), Intercepted: true}
		result := j.resultOr(unreported)
		end(observe.Ended{Route: result.Route, Status: cmp.Or(result.Status, result.Outcome.Status), Err: result.Err})
		ended <- unreported
	}) {
		done()
		ended <- Result{Err: cmp.Or(err, tasks.ErrClosed)}
	}
	return ended
}

// serve sends r through the app, and returns the status that it ends with.
func (p *Pool) serve(j *Job, r *http.Request) int {
	defer func() {
		if v := recover(); v != nil {
			j.Report(Result{Status: http.StatusInternalServerError, Err: fmt.Errorf("the handler panicked: %v", v)})
			if p.panicLog.Allow(p.Clock.Now()) {
				p.Logger.Error("seawall: a handler panicked in a background request", "panic", v)
			}
		}
	}()
	w := &discard{header: http.Header{}}
	j.Root.handler.ServeHTTP(w, r)
	return cmp.Or(w.status, http.StatusOK)
}

// discard is a background request's client.
type discard struct {
	header http.Header
	status int
}

func (w *discard) Header() http.Header { return w.header }
func (*discard) Flush()                {}

func (w *discard) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
}

func (w *discard) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return len(p), nil
}
