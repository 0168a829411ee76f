package fleet

import (
	"context"

	"github.com/seawall/seawall/core/internal/clock"
)

// A backoff is a pause that doubles, from a heartbeat to 16 s. The zero value is ready to use.
type backoff struct{ doublings int }

// wait reports false if ctx has ended.
func (b *backoff) wait(ctx context.Context) bool {
	pause := heartbeat << b.doublings
	b.doublings = min(b.doublings+1, 6)
	return clock.Sleep(ctx, pause)
}

func (b *backoff) reset() { b.doublings = 0 }
