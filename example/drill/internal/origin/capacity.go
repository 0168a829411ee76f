package origin

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Capacity returns how many Product queries db runs in its best second, while
// one pool keeps it busy for length.
func Capacity(ctx context.Context, db Database, length time.Duration) (int, error) {
	o := New(db)
	defer o.Close()
	pool, err := o.NewPool(ctx)
	if err != nil {
		return 0, err
	}
	var done Meter
	start := time.Now()
	o.Open(start)
	done.Start(start)
	callers, ctx := errgroup.WithContext(ctx)
	for first := range PoolSize {
		callers.Go(func() error {
			for id := first; time.Since(start) < length && ctx.Err() == nil; id += PoolSize {
				if err := pool.Query(ctx, Query{Product, id % Products}); err != nil {
					return err
				}
				done.Pass()
			}
			return ctx.Err()
		})
	}
	err = callers.Wait()
	return done.Calls().Peak(), err
}
