// Package shadow works out what the cache would have done with a route's
// requests, all of which have gone to their handler.
//
// It runs the real store under keys of its own, so that lifetimes, evictions,
// invalidations and the fleet count as they would. What it stores is a digest of
// each response, which has none of its values and can't be served.
package shadow

import (
	"context"
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/tasks"
	"github.com/seawall/seawall/core/internal/why"
)

const (
	workers, queueLength = 4, 1024
	maxQueuedBytes       = 16 << 20
)

// A Simulator does its work after each response has gone, so that no client waits for it.
type Simulator struct {
	store *store.Store
	tasks *tasks.Group
	seed  maphash.Seed

	started sync.Once
	queues  [workers]chan *Visit // by path, so that one goroutine has all of a page's visits, in order
	bytes   *semaphore.Weighted

	mu      sync.Mutex
	reports map[string]*tally
}

// New returns a Simulator that starts no goroutine until it has a route.
func New(s *store.Store, t *tasks.Group) *Simulator {
	return &Simulator{store: s, tasks: t, seed: maphash.MakeSeed(), bytes: semaphore.NewWeighted(maxQueuedBytes), reports: map[string]*tally{}}
}

func (s *Simulator) start() {
	for i := range s.queues {
		queue := make(chan *Visit, queueLength)
		s.queues[i] = queue
		s.tasks.Go(func(ctx context.Context) {
			for {
				select {
				case v := <-queue:
					v.route.simulate(ctx, v)
					s.bytes.Release(int64(len(v.response.Body)))
				case <-ctx.Done():
					return
				}
			}
		})
	}
}

// A Request is a read, as it reaches the mount.
type Request struct {
	*http.Request
	Body  *key.Body
	Scope string
	Outer http.Header // the response's header, as outer middleware has left it
	// Reason is why no policy could cache it. EmptyScope says that one with Public could.
	Reason    why.Reason
	Untrusted bool // its peer is not a proxy that the app believes
}

// A Visit is a request on its way through the handler, and then through the simulation.
type Visit struct {
	route   *Route
	request Request
	client  entry.ClientID
	start   store.Start
	// These have been looked up in memory as the request arrived.
	asIs   attempt
	trials []attempt

	took     time.Duration
	response capture.Response
	flowed   bool        // its body was not kept
	sent     http.Header // with what outer middleware has added
	digest   func() *digest.Digest
	exact    func() uint64
}

// Arrive begins a visit, before the handler is called.
func (r *Route) Arrive(request Request) *Visit {
	request.Request = request.Clone(context.Background()) // the handler may change it
	v := &Visit{route: r, request: request, client: anyone.ClientID(nil, request.Request), start: r.store.Start()}
	v.asIs = r.asIs.look(v)
	for _, t := range r.trials.current() {
		v.trials = append(v.trials, t.look(v))
	}
	return v
}

// anyone tells clients apart by all that they send.
var anyone key.Rules

// Leave ends a visit. Sent is the header that the client has got. If the
// simulation has fallen behind, the visit is left out of it.
func (v *Visit) Leave(response capture.Response, flowed bool, sent http.Header) {
	s := v.route.Simulator
	v.took, v.response, v.flowed, v.sent = s.store.Clock.Now().Sub(v.start.Time), response, flowed, sent.Clone()
	v.response.Header = nil
	compared := sync.OnceValue(func() *entry.Entry { return judge.Plain(v.response) })
	v.digest = sync.OnceValue(func() *digest.Digest { return digest.Of(compared()) })
	v.exact = sync.OnceValue(func() uint64 { return digest.Exact(compared()) })

	if size := int64(len(response.Body)); s.bytes.TryAcquire(size) {
		select {
		case s.queues[maphash.String(s.seed, v.request.URL.Path)%workers] <- v:
			return
		default:
			s.bytes.Release(size)
		}
	}
	v.route.tally.drop()
}

// comparable reports whether the response is a whole page, and not an error or a part of one.
func (v *Visit) comparable() bool {
	switch r := v.response; r.Status {
	case http.StatusNotModified, http.StatusPartialContent, http.StatusRequestedRangeNotSatisfiable, http.StatusTooManyRequests:
		return false
	default:
		return r.Status < http.StatusInternalServerError && !r.Failed && !r.Broken && !v.flowed && v.request.Method != http.MethodHead
	}
}
