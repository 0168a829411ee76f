package alarm

import (
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

func TestAlarmsRingOnTimeUnlessTheyAreStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 100*time.Millisecond + 1 // never the moment of a Stop
		c, random := clock.New(), rand.New(rand.NewPCG(1, 2))
		q, alarms := NewQueue(c, delay), make([]Alarm, 1000)
		var mu sync.Mutex
		rang, want := map[int]clock.Time{}, map[int]clock.Time{}
		for i := range alarms {
			want[i] = c.Now().Add(delay)
			q.Set(&alarms[i], func() {
				mu.Lock()
				defer mu.Unlock()
				rang[i] = c.Now()
			})
			time.Sleep([]time.Duration{0, 0, 1, 5, 20, 300}[random.IntN(6)] * time.Millisecond)

			j := max(i-random.IntN(5), 0)
			pending := want[j] > c.Now()
			if stopped := alarms[j].Stop(); stopped != pending {
				t.Fatalf("alarm %d: Stop reports %t", j, stopped)
			} else if stopped {
				delete(want, j)
			}
		}
		time.Sleep(time.Second)
		mu.Lock()
		defer mu.Unlock()
		if !maps.Equal(rang, want) || len(want) < 100 || len(want) > 900 {
			t.Errorf("%d have rung, of %d that should, or at the wrong times", len(rang), len(want))
		}
	})
}

func TestAlarmThatBlocksHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, release := NewQueue(clock.New(), time.Second), make(chan struct{})
		var first, second, unset Alarm
		q.Set(&first, func() { <-release })
		q.Set(&second, func() { close(release) })
		<-release
		if first.Stop() || unset.Stop() {
			t.Error("an alarm that isn't pending has been stopped")
		}
	})
}
