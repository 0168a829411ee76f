package admin

import (
	"testing"
	"time"

	"github.com/seawall/seawall/core"
)

func TestSlowRedisHitsCountAsWaiters(t *testing.T) {
	// Of 200 reads from Redis 150 were slow, as were the 10 misses.
	after := core.RouteStats{Memory: 1000, Redis: 200, Miss: 10, Latency: core.Histogram{
		Bounds: []time.Duration{100 * time.Millisecond, time.Second}, Counts: []uint64{1050, 100, 60},
	}}
	if c := interval(2*time.Second).counts(&core.RouteStats{}, &after); c.Waited != 75 || c.Fresh != 525 {
		t.Errorf("%v waited and %v were fresh each second; want 75 and 525", c.Waited, c.Fresh)
	}
}
