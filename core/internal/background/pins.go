package background

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

const (
	maxPins = 1024
	// burst is how long a pin waits after an invalidation, since they seldom come alone.
	burst = 10 * time.Millisecond
)

// Pins refreshes pinned URLs on their schedules, and after an invalidation.
type Pins struct {
	pool       *Pool
	store      *store.Store
	started    sync.Once
	fetchEnded chan struct{}
	failureLog clock.Throttle

	mu      sync.Mutex
	all     []*pin
	fetches int // numbers the jobs in the pool's queue
}

type pin struct {
	url    string
	root   Root
	target Target
	every  time.Duration

	// Guarded by Pins.mu.
	key      key.Key // once a request has arrived
	next     clock.Time
	names    []entry.Name // of the last good copy, which reflects the invalidations up to since
	since    memory.Tick
	fetching bool
}

func (p *pin) job() *Job { return &Job{Kind: Pin, Root: p.root, Target: p.target, Every: p.every} }

// NewPins returns an empty set of pins, whose entries are in s.
func NewPins(pool *Pool, s *store.Store) *Pins {
	return &Pins{pool: pool, store: s, fetchEnded: make(chan struct{}, 1)}
}

// Add pins the target of j, and returns after its first fetch. If the origin
// failed, the pin stays in spite of the error.
func (s *Pins) Add(ctx context.Context, url string, j *Job) error {
	p := &pin{url: url, root: j.Root, target: j.Target, every: j.Every, fetching: true}
	if !s.insert(p) {
		return fmt.Errorf("there are %d pins already", maxPins)
	}
	s.started.Do(func() { s.pool.Tasks.Go(s.run) })

	since := s.store.Memory.Tick()
	r := s.pool.Do(ctx, j)
	s.fetched(p, since, r)
	err, hopeless := r.Failure(), r.Uncacheable()
	if err == nil && len(r.MissingHeaders) > 0 {
		err, hopeless = MismatchError(r.MissingHeaders), true
	}
	if hopeless || err != nil && ctx.Err() != nil {
		s.remove(func(other *pin) bool { return other == p })
	}
	return err
}

// Remove ends the pins of url.
func (s *Pins) Remove(url string) { s.remove(func(p *pin) bool { return p.url == url }) }

// insert replaces a pin of the same request, if there is one.
func (s *Pins) insert(p *pin) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all, func(other *pin) bool { return reflect.DeepEqual(other.target, p.target) }); i >= 0 {
		p.key, s.all[i] = s.all[i].key, p
		return true
	}
	if len(s.all) >= maxPins {
		return false
	}
	s.all = append(s.all, p)
	return true
}

func (s *Pins) remove(match func(*pin) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, match)
	s.publishKeys()
}

func (s *Pins) publishKeys() {
	keys := map[key.Key]bool{}
	for _, p := range s.all {
		keys[p.key] = true
	}
	s.store.SetPinned(keys)
}

func (s *Pins) run(ctx context.Context) {
	for {
		select {
		case <-time.After(s.enqueueDue(ctx)):
		case <-s.fetchEnded:
		case <-s.store.Invalidations:
			clock.Sleep(ctx, burst)
		case <-ctx.Done():
			return
		}
	}
}

// enqueueDue queues the pins that are due or invalidated, ahead of every
// refresh. It returns the time until the next is due.
func (s *Pins) enqueueDue(ctx context.Context) time.Duration {
	now, since, wait := s.pool.Clock.Now(), s.store.Memory.Tick(), time.Hour
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.all {
		switch {
		case p.fetching:
		case p.next <= now || p.names != nil && s.store.Memory.Invalidated(p.names, p.since):
			p.fetching = true
			s.fetches++
			s.pool.Enqueue(key.Key("pin "+strconv.Itoa(s.fetches)), p.job(), 0, func(r Result) {
				s.fetched(p, since, r)
				if r.Failure() != nil && r.Reason != why.Invalidated && ctx.Err() == nil && s.failureLog.Allow(s.pool.Clock.Now()) {
					s.pool.Logger.Warn("seawall: a pinned URL could not be refreshed", "url", key.Redact(p.url), "error", r.Failure())
				}
			})
		default:
			wait = min(wait, p.next.Sub(now))
		}
	}
	return wait
}

// fetched schedules a pin's next fetch, after one that began at since.
func (s *Pins) fetched(p *pin, since memory.Tick, r Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The key counts even if the origin failed, since another instance may have a copy.
	if r.Key != "" && r.Key != p.key {
		p.key = r.Key
		s.publishKeys()
	}
	now := s.pool.Clock.Now()
	p.fetching, p.names, p.next = false, nil, now.Add(min(p.every, time.Second))
	if r.Failure() == nil {
		p.names, p.since, p.next = r.Entry.Names, since, r.Entry.PinDue(p.every)
	} else if r.Reason == why.Invalidated {
		p.next = now.Add(burst) // the origin is well, and has something newer
	}
	select {
	case s.fetchEnded <- struct{}{}:
	default:
	}
}
