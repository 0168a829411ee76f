// Package flight lets concurrent requests for one key wait for one of them.
//
// It differs from singleflight in that the work stays on its leader's
// goroutine, waiters may leave, and a flight can finish before its leader has returned.
package flight

import "sync"

// A Group holds the flights in progress. The zero value is ready to use.
type Group[K comparable, R any] struct {
	mu      sync.Mutex
	flights map[K]*Flight[K, R]
}

// A Flight is one attempt to produce a key's result.
type Flight[K comparable, R any] struct {
	// Result may be read once Done is closed.
	Result R

	done  chan struct{} // made for the first waiter: most flights have none
	group *Group[K, R]
	key   K
	retry *Flight[K, R]
}

// Join returns key's flight, and whether the caller leads it. A leader must call Finish.
func (g *Group[K, R]) Join(key K) (f *Flight[K, R], leads bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.join(key)
}

func (g *Group[K, R]) join(key K) (*Flight[K, R], bool) {
	if f := g.flights[key]; f != nil {
		return f, false
	}
	if g.flights == nil {
		g.flights = map[K]*Flight[K, R]{}
	}
	f := &Flight[K, R]{group: g, key: key}
	g.flights[key] = f
	return f, true
}

// Done returns a channel that is closed once the flight has finished.
func (f *Flight[K, R]) Done() <-chan struct{} {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	if f.done == nil {
		f.done = make(chan struct{})
		if f.group.flights[f.key] != f {
			close(f.done)
		}
	}
	return f.done
}

// Retry is Join for the waiters of a flight that has finished. They all get the
// same next flight, however late they wake, so there is exactly one retry.
func (f *Flight[K, R]) Retry() (next *Flight[K, R], leads bool) {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	if f.retry == nil {
		f.retry, leads = f.group.join(f.key)
	}
	return f.retry, leads
}

// Finish gives the waiters their result. Only the first call counts.
func (f *Flight[K, R]) Finish(result R) {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	if f.group.flights[f.key] == f {
		delete(f.group.flights, f.key)
		f.Result = result
		if f.done != nil {
			close(f.done)
		}
	}
}
