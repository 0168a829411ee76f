package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/why"
)

// A job is one background request. Its methods do nothing on a nil job, which
// is what a client's request has.
type job struct {
	cache  *Cache
	kind   jobKind
	root   root
	target target

	mount   *Mount // of a refresh: where its key lives
	depth   uint8
	primary key.Key // and the key that it must arrive with
	key     key.Key
	pin     *pin
	onWrite func() (done func(stored bool)) // of a warm-up: its entry is on its way to Redis
	stop    context.CancelFunc

	mu        sync.Mutex
	result    jobResult
	reported  bool
	postponed bool
}

type jobKind uint8

const (
	refreshJob jobKind = iota
	warmJob
	pinJob
	inspectJob
)

// A jobResult is what came of a job.
type jobResult struct {
	status   int
	reason   why.Reason   // why nothing was stored
	entry    *entry.Entry // what was stored or found, under key
	key      key.Key
	exchange *exchange // that stored or found it
	filled   bool      // the entry is new
	shed     bool      // the origin wasn't asked
	astray   bool      // the request didn't reach the cache as meant
	err      error
}

// failure returns nil if the job left a usable entry.
func (r *jobResult) failure() error {
	switch {
	case r.err != nil:
		return r.err
	case r.shed:
		return errors.New("the origin's limits had no room for it")
	case r.astray:
		return fmt.Errorf("it was answered with status %d before it reached a cached route", r.status)
	case troubled(r.status):
		return fmt.Errorf("the handler failed with status %d", r.status)
	case r.reason == why.Status:
		return fmt.Errorf("not cacheable: status %d", r.status)
	case r.reason != why.None:
		return fmt.Errorf("not cacheable: %s", cmp.Or(r.reason.Advice(), r.reason.String()))
	}
	return nil
}

// uncacheable reports whether the origin is well, and the answer not for storing.
func (r *jobResult) uncacheable() bool {
	return r.err == nil && !r.shed && !troubled(r.status) &&
		r.reason != why.Incomplete && r.reason != why.Invalidated && (r.astray || r.reason != why.None)
}

// isFor reports whether x is to do the job: not a mount on the way to the
// right one, nor a request that a handler made from the job's.
func (j *job) isFor(x *exchange) bool {
	return j != nil && j.cache == x.cache && j.target.uri == x.Request.RequestURI &&
		(j.mount == nil || j.mount == x.Mount && j.depth == x.depth)
}

// satisfied reports whether e makes the job needless.
func (j *job) satisfied(e *entry.Entry, now clock.Time) bool {
	if j.kind == pinJob {
		return e.Is(entry.Pinned) && !e.Is(entry.Expired) && now < j.pin.due(e)
	}
	return now < e.Due()
}

func (j *job) report(r jobResult) {
	if j != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.result, j.reported = r, true
	}
}

// ended notes the status of a request that no mount has reported on.
func (j *job) ended(status int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.reported {
		j.result, j.reported = jobResult{status: cmp.Or(status, http.StatusOK), astray: true}, true
	}
}

func (j *job) outcome(interrupted error) jobResult {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.reported {
		return jobResult{err: interrupted}
	}
	return j.result
}

func (j *job) cancel() {
	if j != nil {
		j.stop()
	}
}

// postpone notes that the job gave up its claim at the gate, and should try again.
func (j *job) postpone() { j.postponed = true }

func (j *job) takePostponed() (yes bool) {
	if j != nil {
		yes, j.postponed = j.postponed, false
	}
	return yes
}

func (j *job) writing() func(stored bool) {
	if j == nil || j.onWrite == nil {
		return nil
	}
	return j.onWrite()
}

// work is a background request's way. A reason says that it has no key.
func (x *exchange) work(reason why.Reason) Result {
	j := x.job
	switch {
	case j.kind == refreshJob && (reason != why.None || x.primary != j.primary):
		j.report(jobResult{astray: true})
		return Result{}
	case reason != why.None:
		j.report(jobResult{reason: reason, exchange: x})
		return Result{}
	}
	x.refreshing = j.kind == refreshJob
	x.recall()
	x.claimPin(x.key) // so that another instance's copy counts, even if the origin fails
	switch {
	case j.kind == inspectJob:
		return x.inspect()
	case x.current():
		return x.replay()
	case j.kind == warmJob && !x.exists():
		j.report(jobResult{status: http.StatusNotFound, reason: why.Status})
		return Result{}
	}
	return x.fly()
}
