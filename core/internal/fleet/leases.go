package fleet

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

const (
	// leaseTime is how long a dead holder blocks a key. A live one renews it four
	// times as often, so it needn't fit the handler's duration.
	leaseTime = 2 * time.Second
	// pollInterval is how often a waiter looks for a lapsed lease or a lost message.
	pollInterval = 200 * time.Millisecond
)

// A Lease is the right to rebuild one key. It is renewed until it is given to Put.
type Lease struct {
	key, token string
	seen       Version // of the entry that its holder means to replace
}

type leases struct {
	conn *conn

	mu      sync.Mutex
	held    map[string]*Lease
	waiting map[string]chan bool // one waiter a key, since it leads that key's flight
}

func newLeases(c *conn) *leases {
	return &leases{conn: c, held: map[string]*Lease{}, waiting: map[string]chan bool{}}
}

// Seen is what the caller of Lock has last seen of its key.
type Seen struct{ Entry, Handover Version }

// An Attempt is the result of Lock.
type Attempt struct {
	// Lease is nil if another instance has it, or Redis can't say.
	Lease *Lease
	// Busy reports that another instance is rebuilding the key, or just was.
	Busy bool
	// Changed reports that the entry is no longer the version that was seen.
	Changed bool
	// Released reports that it has just finished.
	Released bool
	// Handover is the version of the key's handover, before any wait.
	Handover Version
	// Unshareable reports that the other instance's response was not for sharing.
	Unshareable bool
}

func (s *leases) Lock(ctx context.Context, a *Allowance, k Key, seen Seen, wait bool) (attempt Attempt) {
	if !s.conn.breaker.closed() {
		return Attempt{}
	}
	l := &Lease{s.conn.keys.lock(k), s.conn.id + rand.Text()[:12], seen.Entry}
	woken := make(chan bool, 1)

	s.mu.Lock()
	s.waiting[l.key] = woken
	own := l.token
	if s.held[l.key] == nil {
		own = s.conn.id // whatever we hold there was left by a call that timed out
	}
	s.mu.Unlock()
	defer s.stopWaiting(l.key, woken)

	var cmd *redis.Cmd
	var handover *redis.StringCmd
	if s.conn.ask(a, []string{l.key}, func(p redis.Pipeliner) {
		cmd = p.Eval(s.conn.ctx, lockScript, []string{l.key, s.conn.keys.entry(k)}, l.token, leaseTime.Milliseconds(), own, string(seen.Entry), headerSize-1)
		handover = p.GetRange(s.conn.ctx, s.conn.keys.handover(k), 0, headerSize-1)
	}) != nil {
		return Attempt{Lease: s.hold(l)} // the script may land late, and then needs its release
	}
	defer func() { attempt.Handover = Version(handover.Val()) }()
	switch result, err := cmd.Int(); {
	case outOfMemory(err): // it would take no entry either
		s.conn.refusals.set(checkMemory, noMemory, true)
		return Attempt{}
	case err != nil: // as while the key's slot migrates
		return Attempt{}
	case result > 0:
		return Attempt{Lease: s.hold(l), Changed: result == 2}
	case !wait:
		return Attempt{Busy: true}
	}

	*a = Allowance{} // from here on it waits for a handler, not for Redis
	if Version(handover.Val()) != seen.Handover {
		return Attempt{Busy: true}
	}
	timer := time.NewTimer(pollInterval)
	defer timer.Stop()
	select {
	case unshareable := <-woken:
		return Attempt{Busy: true, Released: true, Unshareable: unshareable}
	case <-timer.C:
	case <-ctx.Done():
	}
	return Attempt{Busy: true}
}

func (s *leases) hold(lease *Lease) *Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[lease.key] = lease
	return lease
}

func (s *leases) stopWaiting(key string, woken chan bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[key] == woken {
		delete(s.waiting, key)
	}
}

func (s *leases) wake(key string, unshareable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.waiting[key] <- unshareable:
	default:
	}
}

func (s *leases) forget(done *Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done != nil && s.held[done.key] == done {
		delete(s.held, done.key)
	}
}

func (s *leases) renew() {
	for clock.Sleep(s.conn.ctx, leaseTime/4) {
		s.mu.Lock()
		held := slices.Collect(maps.Values(s.held))
		s.mu.Unlock()
		if len(held) > 0 {
			// A lease that lapses costs one more rebuild, and nothing else.
			_ = s.conn.requests.do(backgroundTimeout, func(p redis.Pipeliner) {
				for _, l := range held {
					p.Eval(s.conn.ctx, renewScript, []string{l.key}, l.token, leaseTime.Milliseconds())
				}
			})
		}
	}
}
