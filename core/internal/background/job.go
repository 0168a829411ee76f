package background

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A Kind is what a job is for.
type Kind uint8

// The kinds.
const (
	Refresh Kind = iota
	WarmUp
	Pin
	Inspect
	Anonymous // fills or checks an entry for a client, who waits for it
	Audit     // fetches an entry again, though it is fresh
	Replay    // likewise, as one client would; its answer is not stored
)

func (k Kind) String() string {
	return [...]string{Refresh: "refresh", WarmUp: "warm", Pin: "pin", Inspect: "inspect", Anonymous: "anonymous", Audit: "audit", Replay: "audit"}[k]
}

// A Job is one background request. It travels with that request, and the mount
// that it reaches reports on it.
type Job struct {
	Kind   Kind
	Root   Root
	Target Target

	// A job that a client has prompted must arrive with that client's key, at
	// the mount that has Depth others before it.
	Primary key.Key
	Depth   uint8

	SameClient bool          // of a refresh: it stands for the one client whose entry it renews
	Ticket     *admit.Ticket // of an anonymous request: its client's

	Every   time.Duration                   // of a pin: how often it is refreshed
	OnWrite func() (done func(stored bool)) // of a warm-up: its entry is on its way to Redis

	Audit  *notes.Audit                // of an audit or a replay
	Answer atomic.Pointer[entry.Entry] // what the handler has answered to that

	Cause observe.Cause // Default: whoever runs the job

	pool          *Pool
	cancel        context.CancelFunc
	mu            sync.Mutex
	result        *Result
	reported      chan struct{} // closed by the first report
	arrived, late bool          // an anonymous request has reached its mount, or is no longer to
}

// Again returns a job for the same request as j's, which a client has prompted.
func (j *Job) Again() *Job {
	return &Job{Kind: j.Kind, Root: j.Root, Target: j.Target, Primary: j.Primary, Depth: j.Depth, SameClient: j.SameClient, Audit: j.Audit, Cause: j.Cause}
}

// A Carrier holds a job as the body of its request's Response, a field that
// servers never set and handlers never read. No client can forge that, and
// unlike a context value it survives middleware that replaces the context.
type Carrier struct {
	io.ReadCloser
	Job *Job
}

// IsFor reports whether a mount of pool's cache, at that depth, is to do the
// job on r. It isn't if it lies on the way to the right one, or if a handler has
// made r from the job's own request.
func (j *Job) IsFor(pool *Pool, depth uint8, r *http.Request) bool {
	return j.pool == pool && j.Sent(r) && (j.Primary == "" || j.Depth == depth)
}

// Sent reports whether r is the job's own request, and not one that a handler has made from that.
func (j *Job) Sent(r *http.Request) bool { return j.Target.URI == r.RequestURI }

// RestoreHeaders gives r, the job's request, the headers of its client's key again.
// Outer middleware may have set one from the address, such as a country.
func (j *Job) RestoreHeaders(r *http.Request) {
	for name, lines := range j.Target.Header {
		if header.KindOf(name) == header.Other && j.Primary.Has(name) {
			r.Header[name] = slices.Clone(lines)
		}
	}
}

// Report gives the job's result. A later one replaces it.
func (j *Job) Report(r Result) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.result == nil {
		close(j.reported)
	}
	j.result = &r
}

// Arrive notes that an anonymous request has reached its mount. It reports
// false if its client has stopped waiting for that.
func (j *Job) Arrive() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.arrived = !j.late
	return j.arrived
}

// giveUp reports true, and keeps the job from arriving, unless it has already.
func (j *Job) giveUp() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.late = !j.arrived
	return j.late
}

// Cancel ends the job's request, whose response nobody wants any more.
func (j *Job) Cancel() { j.cancel() }

// resultOr returns what has been reported, or else fallback.
func (j *Job) resultOr(fallback Result) Result {
	j.mu.Lock()
	defer j.mu.Unlock()
	return *cmp.Or(j.result, &fallback)
}

// A Result is what came of a job.
type Result struct {
	Route  string // empty if the request reached no cached route
	Status int
	Reason why.Reason // why nothing was stored
	Err    error

	Key       key.Key
	Entry     *entry.Entry // what was stored or found under Key
	Filled    bool         // the job's own call made it
	FromRedis bool
	// MissingHeaders are those that clients' keys depend on, and the target didn't have.
	MissingHeaders []string
	// Absence says, for Inspect, why there is no entry.
	Absence string
	// Outcome is that of an anonymous request's call, for its client to store.
	Outcome fill.Outcome

	Shed        bool // the origin wasn't asked
	Intercepted bool // the request didn't reach the cache as it was meant to
	Late        bool // nor was it answered: something on the way held it up
}

// Failure returns nil if the job left a usable entry.
func (r *Result) Failure() error {
	switch {
	case r.Err != nil:
		return r.Err
	case r.Shed:
		return errors.New("the origin's limits had no room for it")
	case r.Intercepted:
		return fmt.Errorf("it was answered with status %d before it reached a cached route", r.Status)
	case rfc.Troubled(r.Status):
		return fmt.Errorf("the handler failed with status %d", r.Status)
	case r.Reason == why.Failed:
		return errors.New("the handler called core.Fail")
	case r.Reason == why.Status:
		return fmt.Errorf("not cacheable: status %d", r.Status)
	case r.Reason != why.None:
		return fmt.Errorf("not cacheable: %s", cmp.Or(r.Reason.Advice(), r.Reason.String()))
	}
	return nil
}

// Uncacheable reports whether the origin is well, and the answer not for storing.
func (r *Result) Uncacheable() bool {
	return r.Err == nil && !r.Shed && !rfc.Troubled(r.Status) &&
		!fill.Failed(r.Status, r.Reason) && r.Reason != why.Invalidated && (r.Intercepted || r.Reason != why.None)
}
