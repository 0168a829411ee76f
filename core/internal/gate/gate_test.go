package gate

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/store/memory"
)

// A fleet counts in its store, and is away if it has none.
type fleet struct {
	store     limiter.Store
	instances int
}

var alone = fleet{instances: 1}

func newFleet() fleet { return fleet{memory.NewStoreWithOptions(limiter.StoreOptions{}), 1} }

func (f fleet) Instances() int { return f.instances }

func (f fleet) Count(name string, n int64, rate limiter.Rate) (limiter.Context, error) {
	if f.store == nil {
		return limiter.Context{}, errors.New("away")
	}
	return f.store.Increment(context.Background(), name, n, rate)
}

func wantLoad(t *testing.T, g *Gate, inside, queued int) {
	t.Helper()
	synctest.Wait()
	if i, q := g.Load(); i != inside || q != queued {
		t.Errorf("%d inside and %d queued, want %d and %d", i, q, inside, queued)
	}
}

func TestFullGateRefusesAfterTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := New(2, 0), time.Now()
		var got []bool
		for _, wait := range []time.Duration{0, time.Hour, 0, time.Second} {
			got = append(got, g.Enter(t.Context(), wait, alone))
		}
		if !slices.Equal(got, []bool{true, true, false, false}) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", got, time.Since(start))
		}
		wantLoad(t, g, 2, 0)
	})
}

func TestQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(1, 0)
		ctx, cancel := context.WithCancel(t.Context())
		for range 2 * queuePerSlot {
			go g.Enter(ctx, time.Hour, alone)
		}
		wantLoad(t, g, 1, queuePerSlot)
		cancel()
		wantLoad(t, g, 1, 0)
	})
}

func TestClientsEnterInOrderAndBeforeBackgroundCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, order := New(1, 0), ""
		g.Enter(t.Context(), 0, alone)
		var all sync.WaitGroup
		for _, who := range "-abc" {
			all.Go(func() {
				if who == '-' && g.Yield(t.Context(), time.Hour, alone) || g.Enter(t.Context(), time.Hour, alone) {
					order += string(who)
					time.Sleep(time.Second)
					g.Leave()
				}
			})
			synctest.Wait()
		}
		g.Leave()
		all.Wait()
		if order != "abc-" {
			t.Errorf("they entered as %s", order)
		}
	})
}

func TestRateHoldsInEverySecond(t *testing.T) {
	for name, tt := range map[string]struct {
		rate, gates int
		shared      fleet
		want        int
	}{
		"alone":         {200, 1, alone, 200},
		"slow":          {10, 1, alone, 10},
		"shared":        {200, 3, newFleet(), 200},
		"an equal part": {400, 1, fleet{instances: 4}, 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var all sync.WaitGroup
			seconds, start := map[time.Duration]int{}, time.Now()
			for range tt.gates {
				g := New(0, tt.rate)
				for range 3 * tt.want {
					all.Go(func() {
						if g.Enter(t.Context(), 2*time.Second, tt.shared) {
							mu.Lock()
							defer mu.Unlock()
							seconds[time.Since(start)/time.Second]++
						}
					})
				}
			}
			all.Wait()
			for second := range time.Duration(2) {
				if n := seconds[second]; n > tt.want*11/10 || n < tt.want*9/10 {
					t.Errorf("%s: %d calls in second %d, want about %d", name, n, second, tt.want)
				}
			}
		})
	}
}

func TestCallRefusedByTheRateGivesItsSlotBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(1, 1)
		g.Enter(t.Context(), 0, alone)
		g.Leave()
		if g.Enter(t.Context(), 0, alone) || g.Enter(t.Context(), time.Second/2, alone) {
			t.Error("two calls in one second")
		}
		if !g.Enter(t.Context(), time.Second, alone) {
			t.Error("no call in the next second")
		}
	})
}

// This also pins what Quota assumes of the limiter: Remaining tells the count,
// and a window is fixed from its first call.
func TestQuotaGrantsWhatIsLeftOfTheWindow(t *testing.T) {
	five, hundred := Window{5, time.Minute}, Window{100, time.Minute}
	for _, tt := range []struct {
		shared       fleet
		fleet, local Window
	}{{newFleet(), five, hundred}, {alone, hundred, five}} {
		synctest.Test(t, func(t *testing.T) {
			q, end := NewQuota(), time.Now().Add(time.Minute)
			var got []int64
			for _, name := range []string{"a", "a", "a", "b", "a"} {
				g := q.Take(tt.shared, name, 3, tt.fleet, tt.local)
				if got = append(got, g.Calls); len(got) <= 3 && g.Reset.Sub(end) != time.Second {
					t.Errorf("the window ends %v late", g.Reset.Sub(end))
				}
				time.Sleep(16 * time.Second)
			}
			if !slices.Equal(got, []int64{3, 2, 0, 3, 3}) {
				t.Errorf("%+v: granted %v", tt, got)
			}
		})
	}
}

func TestQuotaStartsAgainRatherThanGrow(t *testing.T) {
	q, once := NewQuota(), Window{1, time.Hour}
	take := func(name string) bool { return q.Take(alone, name, 1, once, once).Calls == 1 }
	for i := range maxLocalNames - 1 {
		take(strconv.Itoa(i))
	}
	if take("0") || take("1") {
		t.Error("a name is forgotten before the limit")
	}
	take("last")
	if !take("0") {
		t.Error("a name is remembered past the limit")
	}
}
