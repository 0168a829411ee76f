package origin

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// burst makes n queries at once, and returns how long the last took on synctest's clock.
func burst(ctx context.Context, o *Origin, n int) time.Duration {
	start := time.Now()
	var queries sync.WaitGroup
	for range n {
		queries.Go(func() { _ = o.Query(ctx, Service) })
	}
	queries.Wait()
	return time.Since(start)
}

func TestWarmupIsFreeAndUncounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := New()
		took := burst(t.Context(), o, 2*Pool)
		if calls, _ := o.Load(); took != 0 || calls.Total() != 0 {
			t.Errorf("took %v, counted %d", took, calls.Total())
		}
	})
}

func TestOverloadQueuesAndSlows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := New()
		o.Open(time.Now(), 0)
		if took := burst(t.Context(), o, Pool); took != Service {
			t.Errorf("a full pool took %v, want %v", took, Service)
		}
		const rounds = 100
		if took := burst(t.Context(), o, rounds*Pool); took < (MaxSlowdown-1)*rounds*Service || took > MaxSlowdown*rounds*Service {
			t.Errorf("%d pools took %v, want nearly %v", rounds, took, MaxSlowdown*rounds*Service)
		}
		if calls, atOnce := o.Load(); calls.Peak() != (rounds+1)*Pool || atOnce != rounds*Pool {
			t.Errorf("peak %d, %d at once: the queue hid the demand", calls.Peak(), atOnce)
		}
	})
}

func TestQueuedCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := New()
		o.Open(time.Now(), 0)
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { burst(t.Context(), o, Pool) })
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), Service/2)
		defer cancel()
		if err := o.Query(ctx, Service); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Query = %v", err)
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
