package memo

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestSlowWorkIsSharedAndHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, open := 0, true
		m := Memo[int]{
			MaxAge: time.Minute,
			Work:   func(context.Context) (int, error) { runs++; time.Sleep(10 * time.Second); return runs, nil },
			Go: func(work func(context.Context)) bool {
				if open {
					go work(t.Context())
				}
				return open
			},
		}
		expect := func(patience time.Duration, want int, wantErr error) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if got, err := m.Get(ctx); got != want || !errors.Is(err, wantErr) {
				t.Errorf("Get = %d, %v; want %d, %v", got, err, want, wantErr)
			}
		}

		expect(time.Second, 0, context.DeadlineExceeded)
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { expect(time.Hour, 1, nil) })
		}
		callers.Wait()
		expect(time.Hour, 1, nil)

		time.Sleep(time.Minute)
		expect(time.Second, 1, nil)
		expect(time.Hour, 2, nil)

		time.Sleep(time.Minute)
		open = false
		expect(time.Hour, 2, errStopped)
	})
}
