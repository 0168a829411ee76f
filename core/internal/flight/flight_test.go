package flight

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestOneLeaderAnswersEveryWaiterOfItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group[int, int]
		var leaders atomic.Int32
		var all sync.WaitGroup
		land := make(chan struct{})
		for i := range 100 {
			all.Go(func() {
				f, leads := g.Join(i % 2)
				if leads {
					leaders.Add(1)
					<-land
					f.Finish(10 + i%2)
				}
				<-f.Done()
				if f.Result != 10+i%2 {
					t.Errorf("key %d got %d", i%2, f.Result)
				}
			})
		}
		synctest.Wait()
		close(land)
		all.Wait()
		if leaders.Load() != 2 || len(g.flights) != 0 {
			t.Errorf("%d leaders, and %d flights left", leaders.Load(), len(g.flights))
		}
	})
}

func TestWaiterThatComesAfterTheFinishDoesNotWait(t *testing.T) {
	var g Group[string, int]
	f, _ := g.Join("k")
	f.Finish(1)
	g.Join("k")
	select {
	case <-f.Done():
	default:
		t.Error("the flight looks unfinished")
	}
}

func TestSecondFinishingTouchesNothing(t *testing.T) {
	var g Group[string, int]
	old, _ := g.Join("k")
	old.Finish(1)
	next, _ := g.Join("k")
	old.Finish(2)
	if f, leads := g.Join("k"); old.Result != 1 || f != next || leads {
		t.Errorf("the result is %d; the next flight was lost: %t", old.Result, leads)
	}
}

func TestLateWaitersShareTheOneRetry(t *testing.T) {
	var g Group[string, int]
	failed, _ := g.Join("k")
	failed.Finish(0)
	retry, leads := failed.Retry()
	if newcomer, _ := g.Join("k"); !leads || newcomer != retry {
		t.Fatal("the retry is not the key's flight")
	}
	retry.Finish(1)
	if late, leads := failed.Retry(); leads || late != retry {
		t.Error("a waiter that woke after the retry finished starts another")
	}
}
