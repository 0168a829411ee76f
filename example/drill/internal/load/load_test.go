package load

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestScheduleDependsOnTheSeedAlone(t *testing.T) {
	streams := []Stream{{Rate: 1000, Pick: Uniform(50)}, {Rate: 1000, Pick: Unique(50)}}
	schedule := Schedule(1, time.Second, streams)
	first := slices.Collect(schedule)
	if !slices.Equal(first, slices.Collect(schedule)) {
		t.Error("one seed gave two schedules")
	}
	if slices.Equal(first, slices.Collect(Schedule(2, time.Second, streams))) {
		t.Error("two seeds gave one schedule")
	}
}

func TestStreamsKeepTheirRates(t *testing.T) {
	streams := []Stream{{Rate: 3000, Pick: Uniform(1)}, {Rate: 0, Pick: Uniform(1)}, {Rate: 1000, Pick: Uniform(1)}}
	var counts [3]float64
	for a := range Schedule(1, 20*time.Second, streams) {
		counts[a.Stream]++
	}
	for i, s := range streams {
		if rate := counts[i] / 20; math.Abs(rate-float64(s.Rate)) > 0.03*float64(s.Rate) {
			t.Errorf("stream %d has %.0f requests/s, want %d", i, rate, s.Rate)
		}
	}
}

func TestUniqueNeverRepeats(t *testing.T) {
	last := 99
	for a := range Schedule(1, time.Second, []Stream{{Rate: 1000, Pick: Unique(100)}}) {
		if a.ID <= last {
			t.Fatalf("id %d after %d", a.ID, last)
		}
		last = a.ID
	}
}

func TestZipfFallsWithRank(t *testing.T) {
	var counts [10]float64
	for a := range Schedule(1, time.Second, []Stream{{Rate: 200_000, Pick: Zipf(len(counts))}}) {
		counts[a.ID]++
	}
	for k, n := range counts {
		if ratio := counts[0] / n; math.Abs(ratio/float64(k+1)-1) > 0.05 {
			t.Errorf("id 0 is %.2f times as popular as id %d, want %d", ratio, k, k+1)
		}
	}
}

func TestPlay(t *testing.T) {
	for _, tc := range []struct {
		name        string
		behind      time.Duration
		maxInFlight int
		keptUp      bool
	}{
		{"slow answers delay no request", 0, 1000, true},
		{"a late start is reported", time.Second / 2, 1000, false},
		{"dropped requests are reported", 0, 10, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now().Add(-tc.behind)
				pace := Play(t.Context(), start, Schedule(1, time.Second, []Stream{{Rate: 100, Pick: Uniform(1)}}), tc.maxInFlight, func(a Arrival) {
					if at := time.Since(start); at != max(a.At, tc.behind) {
						t.Errorf("planned for %v, sent at %v", a.At, at)
					}
					time.Sleep(time.Minute)
				})
				if pace.KeptUp() != tc.keptUp {
					t.Errorf("KeptUp = %v", pace.KeptUp())
				}
			})
		})
	}
}

func TestQuantilesErrOnTheLongSide(t *testing.T) {
	var h Histogram
	for i := range 1000 {
		h.Add(time.Duration(i+1) * time.Millisecond)
	}
	for q, want := range map[float64]time.Duration{0.5: 500 * time.Millisecond, 0.99: 990 * time.Millisecond, 1: time.Second} {
		if got := h.Quantile(q); got < want || got > want+want/100 {
			t.Errorf("Quantile(%v) = %v, want %v or up to 1%% more", q, got, want)
		}
	}
}

func TestStreamWaitsForItsStart(t *testing.T) {
	streams := []Stream{{Rate: 1000, Pick: Between(5, 7), From: time.Second}}
	arrivals := slices.Collect(Schedule(1, 2*time.Second, streams))
	if n := len(arrivals); n < 900 || n > 1100 {
		t.Errorf("%d arrivals in the stream's one second, want about 1000", n)
	}
	for _, a := range arrivals {
		if a.At < time.Second || a.ID < 5 || a.ID > 6 {
			t.Fatalf("%+v, want id 5 or 6 after 1 s", a)
		}
	}
}
