package limit

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

var patient = Request{Class: Unknown, MaxWait: defaultWait}

// fullRoute returns an open route whose slots are all taken, and their tickets.
func fullRoute(t *testing.T) (*Route, []*Ticket) {
	r := New(clock.New(), 0, defaultWait).Route("products")
	tickets := make([]*Ticket, firstBurst)
	for i := range tickets {
		tickets[i] = acquire(t, r, patient)
	}
	return r, tickets
}

func acquire(t *testing.T, r *Route, req Request) *Ticket {
	t.Helper()
	ticket, err := r.Acquire(t.Context(), req)
	if err != nil {
		t.Fatalf("Acquire(%+v): %v", req, err)
	}
	ticket.Start()
	return ticket
}

func TestAcquireAtAFullRoute(t *testing.T) {
	for _, tt := range []struct {
		name    string
		request Request
		timeout time.Duration // of the context
		freeAt  time.Duration // when a call ends
		waits   time.Duration
		err     error
	}{
		{"waits for a call to end", patient, time.Hour, 10 * ms, 10 * ms, nil},
		{"waits for the limit to double", patient, time.Hour, time.Hour, doubling, nil},
		{"gives up at MaxWait", Request{Class: Known, MaxWait: 20 * ms}, time.Hour, time.Hour, 20 * ms, ErrBusy},
		{"doesn't wait without a MaxWait", Request{Class: Known}, time.Hour, time.Hour, 0, ErrBusy},
		{"leaves with its context", patient, 30 * ms, time.Hour, 30 * ms, context.DeadlineExceeded},
		{"lets a write through", Request{Class: Exempt}, time.Hour, time.Hour, 0, nil},
		{"lets an uncacheable read through", Request{Class: Uncacheable}, time.Hour, time.Hour, 0, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, tickets := fullRoute(t)
				defer time.AfterFunc(tt.freeAt, func() { tickets[0].Done(OK) }).Stop()
				ctx, cancel := context.WithTimeout(t.Context(), tt.timeout)
				defer cancel()

				start := time.Now()
				_, err := r.Acquire(ctx, tt.request)
				if waited := time.Since(start); !errors.Is(err, tt.err) || waited != tt.waits {
					t.Errorf("got %v after %v, want %v after %v", err, waited, tt.err, tt.waits)
				}
				if r.Status().Queued != 0 || r.timerAt != never {
					t.Errorf("something is left behind: %+v, and a timer for %v", r.Status(), r.timerAt)
				}
			})
		})
	}
}

func TestOpenRouteLetsItsBurstThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for burst, want := range map[int]int{-1: firstBurst, 10: firstBurst, 300: 300} {
			if got := admittedAtOnce(t, New(clock.New(), burst, defaultWait).Route("r")); got != want {
				t.Errorf("with a burst of %d, %d calls at once, want %d", burst, got, want)
			}
		}
	})
}

func TestBurstGrowsWithEachAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for answers, want := range map[int]int{10: firstBurst + 10, 200: fullBurst} {
			r := New(clock.New(), 0, defaultWait).Route("r")
			for range answers {
				acquire(t, r, patient).Done(OK)
			}
			if got := admittedAtOnce(t, r); got != want {
				t.Errorf("after %d answers, %d calls at once, want %d", answers, got, want)
			}
		}
	})
}

// admittedAtOnce returns how many of 400 reads a route lets through without a wait.
func admittedAtOnce(t *testing.T, r *Route) (n int) {
	for range 400 {
		if _, err := r.Acquire(t.Context(), Request{Class: Unknown}); err == nil {
			n++
		}
	}
	return n
}

func TestPausedTicketCountsOnlyInAnOverload(t *testing.T) {
	for s, want := range map[state]int{open: 0, limited: 1} {
		synctest.Test(t, func(t *testing.T) {
			r := New(clock.New(), 0, defaultWait).Route("r")
			ticket, _ := r.Acquire(t.Context(), patient)
			c := &r.gate.control
			c.state = s
			ticket.Pause()
			if c.slots.used() != want {
				t.Errorf("in state %d, a paused ticket has %d slots, want %d", s, c.slots.used(), want)
			}
			ticket.Start()
			if c.slots.used() != 1 {
				t.Errorf("in state %d, a call has %d slots", s, c.slots.used())
			}
		})
	}
}

func TestOnlyTheFirstDoneCounts(t *testing.T) {
	r, tickets := fullRoute(t)
	tickets[0].Done(OK)
	tickets[0].Start()
	tickets[0].Done(Failed)
	if got := r.Status().InFlight; got != firstBurst-1 {
		t.Errorf("%d in flight, want %d", got, firstBurst-1)
	}
}

func TestOnlyTimeInTheOriginIsEvidence(t *testing.T) {
	for name, tt := range map[string]struct {
		call    func(*Ticket)
		healthy bool
	}{
		"slow":      {func(t *Ticket) { t.Start(); time.Sleep(second); t.Done(OK) }, false},
		"failed":    {func(t *Ticket) { t.Start(); time.Sleep(query); t.Done(Failed) }, false},
		"not found": {func(t *Ticket) { t.Start(); time.Sleep(query); t.Done(NotFound) }, true},
		"abandoned": {func(t *Ticket) { time.Sleep(second); t.Done(Abandoned) }, true},
		"delayed":   {func(t *Ticket) { time.Sleep(second); t.Start(); time.Sleep(query); t.Done(OK) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, healthy := New(clock.New(), 0, defaultWait), true
				var wg sync.WaitGroup
				for i := range 300 {
					if ticket, err := l.Route("r").Acquire(t.Context(), Request{Class: Exempt}); err == nil && i < 150 {
						wg.Go(func() { ticket.Start(); time.Sleep(query); ticket.Done(OK) })
					} else {
						wg.Go(func() { tt.call(ticket) })
					}
					time.Sleep(10 * ms)
					healthy = healthy && l.Healthy()
				}
				wg.Wait()
				if healthy != tt.healthy {
					t.Errorf("healthy throughout: %v, want %v", healthy, tt.healthy)
				}
			})
		})
	}
}

// This is the simulations' scan in small, with goroutines and the public API.
func TestScanThroughThePublicAPI(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, connections := New(clock.New(), 0, defaultWait), make(chan struct{}, 2)
		mount := l.Route("/")
		var wg sync.WaitGroup
		send := func(every, length time.Duration) {
			for range length / every {
				wg.Go(func() {
					if ticket, err := mount.Shape("/products/1").Acquire(t.Context(), patient); err == nil {
						ticket.Start()
						connections <- struct{}{}
						time.Sleep(query)
						<-connections
						ticket.Done(OK)
					}
				})
				time.Sleep(every)
			}
		}

		send(100*ms, 5*second)
		if s := mount.Status(); s.Limit != 0 || s.HeldBack || !l.Healthy() {
			t.Errorf("when calm: %+v, healthy %v", s, l.Healthy())
		}
		send(4*ms, 8*second)
		s := mount.Status()
		if s.Limit < 1 || s.Limit > 4 || s.InFlight > 4 || s.Queued == 0 || s.Wait < 2*second || !s.HeldBack || l.Healthy() {
			t.Errorf("under a scan: %+v, healthy %v", s, l.Healthy())
		}
		start := time.Now()
		if _, err := mount.Shape("/products/2").Acquire(t.Context(), Request{Class: Unknown, MaxWait: second}); !errors.Is(err, ErrBusy) || time.Since(start) > 0 {
			t.Errorf("a request that can't expect its turn got %v after %v", err, time.Since(start))
		}
		wg.Wait()
		time.Sleep(calmPeriod + second)
		if s := mount.Status(); s != (Status{}) || !l.Healthy() {
			t.Errorf("afterwards: %+v, healthy %v", s, l.Healthy())
		}
	})
}

func TestConcurrentCallersLeaveNothingBehind(t *testing.T) {
	r := New(clock.New(), 0, defaultWait).Route("r")
	var wg sync.WaitGroup
	for i := range 3 * fullBurst {
		wg.Go(func() {
			for j := range 10 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+i%3)*ms)
				if ticket, err := r.Acquire(ctx, Request{Class: Class(j % 5), Client: uint64(i % 7), MaxWait: 2 * ms}); err == nil {
					if j%3 == 0 {
						ticket.Pause()
					}
					if j%2 == 0 {
						ticket.Start()
					}
					time.Sleep(ms)
					ticket.Done(Outcome(j % 4))
				}
				cancel()
			}
		})
	}
	wg.Wait()
	if s := r.Status(); s.InFlight != 0 || s.Queued != 0 || r.gate.control.slots.used() != 0 {
		t.Errorf("%+v, with %d slots used", s, r.gate.control.slots.used())
	}
}

func TestRoutesAreBounded(t *testing.T) {
	l := New(clock.New(), 0, defaultWait)
	first, distinct := l.Route("0"), make(map[*Route]bool)
	for i := range 2 * maxRoutes {
		distinct[l.Route(strconv.Itoa(i))] = true
	}
	if len(distinct) != maxRoutes+1 || l.Route("0") != first {
		t.Errorf("%d routes; the first is kept: %v", len(distinct), l.Route("0") == first)
	}
}

func BenchmarkAcquireAndDone(b *testing.B) {
	r, ctx := New(clock.New(), 0, defaultWait).Route("r"), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		t, err := r.Acquire(ctx, patient)
		if err != nil {
			b.Fatal(err)
		}
		t.Start()
		t.Done(OK)
	}
}
