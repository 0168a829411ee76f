package queue

import (
	"context"
	"testing"
	"testing/synctest"
)

// drain runs what is in q, and returns the jobs in their order.
func drain(t *testing.T, q *Queue[string, string]) (order string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go q.Work(ctx, func(job string) { order += job })
	synctest.Wait()
	return order
}

func TestUrgentJobsRunFirstAndOncePerKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[string, string](10)
		q.Push("c", "c", 3, 1)
		q.Push("a", "a", 1, 1)
		q.Push("b", "b", 2, 1)
		q.Push("c", "again", 0, 1)
		if got := drain(t, q); got != "abc" || q.Has("a") {
			t.Errorf("ran %s; a is still there: %t", got, q.Has("a"))
		}
	})
}

func TestFullQueueDropsTheLessUrgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[string, string](4)
		q.Push("b", "b", 2, 2)
		q.Push("c", "c", 3, 2)
		q.Push("d", "d", 4, 1)
		q.Push("a", "a", 1, 2)
		q.Push("huge", "huge", 0, 5)
		if waiting, _, dropped := q.Load(); waiting != 2 || dropped != 3 || q.Has("c") {
			t.Errorf("%d wait and %d were dropped; c is still there: %t", waiting, dropped, q.Has("c"))
		}
		got := drain(t, q)
		synctest.Wait()
		q.Push("e", "e", 5, 4)
		got += drain(t, q)
		if got != "abe" {
			t.Errorf("ran %s", got)
		}
	})
}

func TestBacklogWakesEveryWorkerAndRunningJobsKeepTheirKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[int, int](10)
		for i := range 3 {
			q.Push(i, i, 0, 1)
		}
		for range 4 {
			go q.Work(t.Context(), func(int) { <-t.Context().Done() })
		}
		synctest.Wait()
		q.Push(0, 0, 0, 1)
		if waiting, running, _ := q.Load(); waiting != 0 || running != 3 {
			t.Errorf("%d wait and %d run", waiting, running)
		}
	})
}
