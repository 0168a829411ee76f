package bloom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// Options configure a Filter. Only Load is required.
type Options struct {
	// Name tells a cache's filters apart, and is the same on every instance. Default: "".
	Name string

	// Capacity is how many ids the filter is sized for. With more, it is rebuilt
	// larger. Default: a million.
	Capacity int

	// ErrorRate is the most of the missing ids that a full filter lets through.
	// Default: 0.0001, which takes 2.6 bytes an id.
	ErrorRate float64

	// Load yields every id that exists, in the spelling that Exists is given,
	// and ends with ctx. An error voids the load, which is tried again.
	Load func(ctx context.Context) iter.Seq2[string, error]

	// Rebuild is the longest time between loads, which drop deleted ids.
	// Default: 6 h. Negative: only when the filter is full or wrong.
	Rebuild time.Duration
}

func (o *Options) complete() error {
	o.Capacity = cmp.Or(o.Capacity, 1_000_000)
	o.ErrorRate = cmp.Or(o.ErrorRate, 0.0001)
	o.Rebuild = cmp.Or(o.Rebuild, 6*time.Hour)
	switch size := bytesFor(int64(o.Capacity), o.ErrorRate); {
	case o.Load == nil:
		return errors.New("bloom: Options.Load is nil; it must yield the ids that exist")
	case o.Capacity < 0:
		return fmt.Errorf("bloom: Options.Capacity is %d; want the number of ids to expect", o.Capacity)
	case !(1e-12 <= o.ErrorRate && o.ErrorRate < 1):
		return fmt.Errorf("bloom: Options.ErrorRate is %v; want a share from 1e-12 to under 1, such as 0.0001 for 0.01%%", o.ErrorRate)
	case size > maxBytes:
		return fmt.Errorf("bloom: Options.Capacity is %d, which would take %.1f GiB; the most is %d GiB", o.Capacity, size/(1<<30), maxBytes>>30)
	}
	return nil
}
