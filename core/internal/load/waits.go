package load

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/seawall/seawall/core/internal/key"
)

// maxDepth bounds loaders that ask for new keys without end.
const maxDepth = 64

var (
	errCycle   = errors.New("seawall: a value's load needs that same value: its loaders form a cycle")
	errTooDeep = fmt.Errorf("seawall: loads are nested more than %d deep", maxDepth)
)

// waits knows who waits for which value on this instance, so that nothing comes
// to wait for itself: for a load that waits for it, or for a slot that it holds.
// The zero value is ready to use.
type waits struct {
	mu    sync.Mutex
	nodes map[key.Key]*node
}

// A node lasts as long as something refers to it.
type node struct {
	references int
	needs      map[*node]int // what its loader waits for
	// urgent ends once admitted work has waited for the value.
	urgent context.Context
	urge   context.CancelFunc
}

func (w *waits) acquire(k key.Key) *node {
	n := w.nodes[k]
	if n == nil {
		if w.nodes == nil {
			w.nodes = map[key.Key]*node{}
		}
		n = &node{needs: map[*node]int{}}
		n.urgent, n.urge = context.WithCancel(context.Background())
		w.nodes[k] = n
	}
	n.references++
	return n
}

func (w *waits) release(k key.Key) {
	w.nodes[k].references--
	if w.nodes[k].references == 0 {
		delete(w.nodes, k)
	}
}

// begin notes that a caller waits for k, until it calls end.
func (w *waits) begin(p parent, k key.Key, admitted bool) (end func(), err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case p.depth >= maxDepth:
		return nil, errTooDeep
	case p.key == k, w.nodes[p.key] != nil && w.nodes[k].reaches(w.nodes[p.key], map[*node]bool{}):
		return nil, errCycle
	}
	from, to := w.acquire(p.key), w.acquire(k) // all callers that are no load have the empty key, which nothing needs
	from.needs[to]++
	if admitted {
		to.urge()
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		from.needs[to]--
		if from.needs[to] == 0 {
			delete(from.needs, to)
		}
		w.release(p.key)
		w.release(k)
	}, nil
}

// reaches reports whether n, which may be nil, waits for target, however indirectly.
func (n *node) reaches(target *node, seen map[*node]bool) bool {
	if n == nil || seen[n] {
		return false
	}
	seen[n] = true
	for next := range n.needs {
		if next == target || next.reaches(target, seen) {
			return true
		}
	}
	return false
}

// patience returns a copy of ctx that ends once admitted work waits for k.
func (w *waits) patience(ctx context.Context, k key.Key) (context.Context, context.CancelFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	patience, cancel := context.WithCancel(w.acquire(k).urgent)
	unfollow := context.AfterFunc(ctx, cancel)
	return patience, func() {
		unfollow()
		cancel()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.release(k)
	}
}
