// Package queue is a bounded queue of work, most urgent first, with at most
// one job for each key.
package queue

import (
	"container/heap"
	"context"
	"sync"

	"github.com/seawall/seawall/core/internal/clock"
)

// A Queue is safe for concurrent use.
type Queue[K comparable, J any] struct {
	ready chan struct{}
	size  int

	mu      sync.Mutex
	room    int // bytes
	waiting byDeadline[K, J]
	keys    map[K]struct{} // waiting or running
	dropped uint64
}

type item[K comparable, J any] struct {
	key      K
	job      J
	deadline clock.Time
	size     int
}

// New returns a Queue whose waiting jobs take at most size bytes.
func New[K comparable, J any](size int) *Queue[K, J] {
	return &Queue[K, J]{ready: make(chan struct{}, 1), size: size, room: size, keys: map[K]struct{}{}}
}

// Has reports whether key has a job waiting or running.
func (q *Queue[K, J]) Has(key K) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, ok := q.keys[key]
	return ok
}

// Push adds a job unless its key has one. A full queue drops the new job, or a less urgent one.
func (q *Queue[K, J]) Push(key K, job J, deadline clock.Time, size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, ok := q.keys[key]; ok {
		return
	}
	for q.room < size {
		q.dropped++
		last := len(q.waiting) - 1 // a leaf of the heap, so among the less urgent
		if size > q.size || q.waiting[last].deadline <= deadline {
			return
		}
		victim := heap.Remove(&q.waiting, last).(*item[K, J])
		q.room += victim.size
		delete(q.keys, victim.key)
	}
	q.room -= size
	q.keys[key] = struct{}{}
	heap.Push(&q.waiting, &item[K, J]{key, job, deadline, size})
	q.signal()
}

func (q *Queue[K, J]) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// Work runs jobs, one at a time, until ctx ends.
func (q *Queue[K, J]) Work(ctx context.Context, run func(J)) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-q.ready:
			if it := q.pop(); it != nil {
				run(it.job)
				q.mu.Lock()
				delete(q.keys, it.key)
				q.mu.Unlock()
			}
		}
	}
}

func (q *Queue[K, J]) pop() *item[K, J] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	it := heap.Pop(&q.waiting).(*item[K, J])
	q.room += it.size
	if len(q.waiting) > 0 {
		q.signal()
	}
	return it
}

// Load returns how many jobs wait and run, and how many were dropped so far.
func (q *Queue[K, J]) Load() (waiting, running int, dropped uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting), len(q.keys) - len(q.waiting), q.dropped
}

type byDeadline[K comparable, J any] []*item[K, J]

func (h byDeadline[K, J]) Len() int           { return len(h) }
func (h byDeadline[K, J]) Less(i, j int) bool { return h[i].deadline < h[j].deadline }
func (h byDeadline[K, J]) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byDeadline[K, J]) Push(x any)        { *h = append(*h, x.(*item[K, J])) }

func (h *byDeadline[K, J]) Pop() any {
	last := len(*h) - 1
	it := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return it
}
