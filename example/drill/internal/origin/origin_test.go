package origin

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func newPool(t *testing.T) (*Origin, *Pool) {
	t.Helper()
	o := New(NewSimulated())
	p, err := o.NewPool(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return o, p
}

// burst makes n queries at once, and returns how long the last took on synctest's clock.
func burst(ctx context.Context, p *Pool, n int) time.Duration {
	start := time.Now()
	var queries sync.WaitGroup
	for range n {
		queries.Go(func() { _ = p.Query(ctx, Query{Kind: Product}) })
	}
	queries.Wait()
	return time.Since(start)
}

func TestWarmupIsFreeAndUncounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, p := newPool(t)
		if took := burst(t.Context(), p, 2*PoolSize); took != 0 || o.Waiting.Calls().Total() != 0 {
			t.Errorf("took %v, counted %d", took, o.Waiting.Calls().Total())
		}
	})
}

func TestOverloadWaitsForThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, p := newPool(t)
		o.Open(time.Now())
		const n = 3 * SimulatedCapacity
		if took := burst(t.Context(), p, n); took != 3*time.Second {
			t.Errorf("three seconds of work took %v", took)
		}
		if peak, active, waiting := o.Waiting.Calls().Peak(), o.Active.Most(), o.Waiting.Most(); peak != n || active != PoolSize || waiting != n-PoolSize {
			t.Errorf("peak %d, %d active and %d waiting; want %d, %d and the rest", peak, active, waiting, n, PoolSize)
		}
	})
}

func TestWaitingCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, p := newPool(t)
		o.Open(time.Now())
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { burst(t.Context(), p, PoolSize) })
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), slice/2)
		defer cancel()
		if err := p.Query(ctx, Query{Kind: Product}); !errors.Is(err, context.DeadlineExceeded) || o.Failures() > 0 {
			t.Errorf("Query = %v, with %d failures", err, o.Failures())
		}
	})
}

func TestCapacityOfTheSimulatedDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got, err := Capacity(t.Context(), NewSimulated(), 3*time.Second); got != SimulatedCapacity || err != nil {
			t.Errorf("Capacity = %d, %v; want %d", got, err, SimulatedCapacity)
		}
	})
}

func TestPeakSpansTwoSeconds(t *testing.T) {
	var calls Timeline
	for _, ms := range []time.Duration{900, 990, 1010, 1890, 1900, 5000} {
		calls.add(ms * time.Millisecond)
	}
	if got := calls.Peak(); got != 4 {
		t.Errorf("Peak = %d, want 4", got)
	}
}
