package main

import (
	"fmt"
	"slices"
	"time"
)

// A target judges a row's figures.
type target func(*Result) Verdict

// A Verdict says whether a target was met.
type Verdict struct {
	Target   string `json:"target"`
	Measured string `json:"measured"`
	Met      bool   `json:"met"`
}

// handover is allowed between the origin's reading of a page, which is when
// its age starts here, and the cache's getting it, which is when its TTL does.
const handover = 100 * time.Millisecond

func peakWithin(factor, limit float64, formula string) target {
	return func(r *Result) Verdict {
		return Verdict{
			fmt.Sprintf("peak at most %g × %s = %.1f/s", factor, formula, factor*limit),
			fmt.Sprintf("%d/s", r.Peak), float64(r.Peak) <= factor*limit,
		}
	}
}

// rateWithin allows a tenth more, as Origin.Rate does: it counts in windows,
// and each instance counts alone while Redis is away.
func rateWithin(rate int) target { return peakWithin(1.1, float64(rate), "Rate") }

func atOnceWithin(calls int) target {
	return func(r *Result) Verdict {
		return Verdict{fmt.Sprintf("at most %d origin calls at once", calls), fmt.Sprint(r.AtOnce), r.AtOnce <= calls}
	}
}

func answered(share float64) target {
	return func(r *Result) Verdict {
		return Verdict{
			fmt.Sprintf("%g%% of requests for real pages answered 200", 100*share),
			fmt.Sprintf("%d of %d", r.Answered, r.Requests), r.Requests > 0 && r.AnsweredShare >= share,
		}
	}
}

func p99Under(d time.Duration) target {
	return func(r *Result) Verdict {
		return Verdict{fmt.Sprint("P99 under ", seconds(d)), r.P99.String(), r.P99 < seconds(d)}
	}
}

func noOlderThan(d time.Duration) target {
	return func(r *Result) Verdict {
		return Verdict{
			fmt.Sprintf("no answer older than %g s, plus %v to hand it over", d.Seconds(), seconds(handover)),
			r.Oldest.String(), r.Oldest <= seconds(d+handover),
		}
	}
}

func nobodyWaits(r *Result) Verdict {
	const wait = 100 * time.Millisecond
	return Verdict{fmt.Sprint("nobody waits: the slowest answer is under ", seconds(wait)), r.Slowest.String(), r.Slowest < seconds(wait)}
}

func oneCallPerExpiry(r *Result) Verdict {
	calls := r.CallsPerExpiry
	return Verdict{"1 origin call per expiry in the fleet", fmt.Sprint(calls), len(calls) > 0 && slices.Max(calls) == 1}
}

func scanReachesAtMost(share float64) target {
	return func(r *Result) Verdict {
		reached := float64(r.ScanCalls) / float64(r.Scans) // NaN, and so a miss, if there was no scan
		return Verdict{
			fmt.Sprintf("at most %g%% of missing ids reach the origin", 100*share),
			fmt.Sprintf("%d of %d, %.4f%%", r.ScanCalls, r.Scans, 100*reached), reached <= share,
		}
	}
}

func flatHeap(r *Result) Verdict {
	return flat("live heap", "%.1f MiB", r.Samples, func(s Sample) float64 { return s.HeapMiB })
}

func flatGoroutines(r *Result) Verdict {
	return flat("goroutines", "%.0f", r.Samples, func(s Sample) float64 { return float64(s.Goroutines) })
}

// flat compares the last fifth of a run with the second, when caches have
// filled. Medians leave out the swell during each fault.
func flat(what, format string, samples []Sample, value func(Sample) float64) Verdict {
	v := Verdict{Target: "flat " + what + ": the last fifth's median at most 1.1 × the second's", Measured: "too few samples"}
	median := func(samples []Sample) float64 {
		var values []float64
		for _, s := range samples {
			values = append(values, value(s))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	if n := len(samples) / 5; n > 0 {
		early, late := median(samples[n:2*n]), median(samples[len(samples)-n:])
		v.Measured, v.Met = fmt.Sprintf(format+", then "+format, early, late), late <= 1.1*early
	}
	return v
}
