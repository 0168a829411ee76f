package bloom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// Loads that trouble causes come ever further apart, until a filter has
	// lasted for calm, and ten times as long as its load took.
	minPause, maxPause = time.Second, 5 * time.Minute
	calm               = 30 * time.Second

	// A load that takes this long over stallIDs is stuck.
	stallTime, stallIDs = 10 * time.Minute, 256
)

var errStalled = errors.New("it made no progress for 10 minutes")

func (f *Filter) keepLoaded(ctx context.Context) {
	defer f.set.close()
	for pause := minPause; ctx.Err() == nil; {
		began := time.Now()
		err := f.load(ctx)
		ended := time.Now()
		if err == nil && f.rest(ctx) {
			pause = minPause
			continue
		}
		if time.Since(ended) > max(calm, 10*ended.Sub(began)) {
			pause = minPause
		}
		select {
		case <-time.After(pause - time.Since(ended)):
		case <-ctx.Done():
		}
		pause = min(2*pause, maxPause)
	}
}

// rest waits until the next load, and reports whether that is the scheduled one.
func (f *Filter) rest(ctx context.Context) bool {
	var due <-chan time.Time
	if every := f.options.Rebuild; every > 0 {
		due = time.After(every - rand.N(every/10+1)) // instances that started together drift apart
	}
	select {
	case <-due:
		return true
	case <-f.set.wanted:
	case <-ctx.Done():
	}
	return false
}

func (f *Filter) load(life context.Context) error {
	ctx, abandon := context.WithCancelCause(life)
	defer abandon(nil)
	start, g := time.Now(), f.set.begin(&f.options, abandon)
	ids, err := f.read(ctx, g.table, abandon)
	if life.Err() != nil {
		return errClosed
	}
	if err != nil {
		err = fmt.Errorf("bloom: Options.Load: %w", err)
	}
	switch err = f.set.end(g, ids, err); {
	case err == nil:
		f.log.Info("seawall: the filter is loaded", "ids", ids, "capacity", g.capacity, "bytes", 8*len(g.words), "took", time.Since(start))
	case !errors.Is(err, errOvertaken):
		f.log.Warn("seawall: the filter could not be loaded, and will try again", "error", err)
	}
	return err
}

// read puts the user's ids in t.
func (f *Filter) read(ctx context.Context, t *table, abandon context.CancelCauseFunc) (ids int64, err error) {
	stall := time.AfterFunc(stallTime, func() { abandon(errStalled) })
	defer stall.Stop()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	for id, err := range f.options.Load(ctx) {
		if err != nil {
			return ids, cmp.Or(context.Cause(ctx), err)
		}
		t.add(hash(id))
		ids++
		if ids%stallIDs == 0 {
			stall.Reset(stallTime)
			if ctx.Err() != nil {
				break
			}
		}
	}
	return ids, context.Cause(ctx) // an iterator may end early without saying so
}
