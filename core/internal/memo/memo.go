// Package memo keeps the result of costly work, so that polling doesn't repeat it.
package memo

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errStopped = errors.New("seawall: the cache is closed")

// A Memo does its work when asked, at most once in MaxAge, and never twice at once.
type Memo[T any] struct {
	Work   func(context.Context) (T, error)
	MaxAge time.Duration
	// Go starts the work, so that it outlives an impatient caller. It reports false if it won't.
	Go func(func(context.Context)) bool

	mu      sync.Mutex
	value   T
	err     error
	made    time.Time
	running chan struct{}
}

// Get returns a recent result. If ctx ends before there is one, it returns the
// one before, or ctx's error if this is the first.
func (m *Memo[T]) Get(ctx context.Context) (T, error) {
	if done := m.renew(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.made.IsZero() {
		return m.value, ctx.Err()
	}
	return m.value, m.err
}

// renew returns what to wait for, or nil if the result is recent.
func (m *Memo[T]) renew() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running != nil || !m.made.IsZero() && time.Since(m.made) < m.MaxAge {
		return m.running
	}
	if m.Go(m.work) {
		m.running = make(chan struct{})
	} else {
		m.err, m.made = errStopped, time.Now()
	}
	return m.running
}

func (m *Memo[T]) work(ctx context.Context) {
	value, err := m.Work(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.running)
	m.value, m.err, m.made, m.running = value, err, time.Now(), nil
}
