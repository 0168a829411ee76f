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

func bystandersAnswered(share float64) target {
	return func(r *Result) Verdict { return answered(share, "bystanders", r.Bystanders) }
}

func pagesAnswered(share float64) target {
	return func(r *Result) Verdict { return answered(share, "real pages", r.Pages) }
}

func answered(share float64, who string, v Visitors) Verdict {
	return Verdict{
		fmt.Sprintf("%g%% of %s answered", 100*share, who),
		count(v.Answered) + " of " + count(v.Requests), v.Requests > 0 && v.share() >= share,
	}
}

func rebuildsWithin(factor, rate float64, formula string) target {
	return func(r *Result) Verdict {
		return Verdict{
			fmt.Sprintf("cached pages rebuilt at no more than %g × %s = %.1f/s", factor, formula, factor*rate),
			fmt.Sprintf("%d/s", r.PeakRebuilds), float64(r.PeakRebuilds) <= factor*rate,
		}
	}
}

// fillsWithinRate allows a tenth more, as Origin.Rate does: it counts in windows,
// and each instance counts alone while Redis is away.
func fillsWithinRate(rate int) target {
	most := 1.1 * float64(rate)
	return func(r *Result) Verdict {
		return Verdict{fmt.Sprintf("fills at no more than 1.1 × `Rate` = %.1f/s", most), fmt.Sprintf("%d/s", r.PeakFills), float64(r.PeakFills) <= most}
	}
}

func p99Under(d time.Duration) target {
	return func(r *Result) Verdict {
		return Verdict{fmt.Sprint("real pages' P99 under ", seconds(d)), r.Pages.P99.String(), r.Pages.P99 < seconds(d)}
	}
}

func noOlderThan(d time.Duration) target {
	return func(r *Result) Verdict {
		oldest := max(r.Pages.Oldest, r.Bystanders.Oldest)
		return Verdict{
			fmt.Sprintf("no answer older than %g s, plus %v to hand it over", d.Seconds(), seconds(handover)),
			oldest.String(), oldest <= seconds(d+handover),
		}
	}
}

func nobodyWaits(r *Result) Verdict {
	const wait = 100 * time.Millisecond
	return Verdict{fmt.Sprint("nobody waits: the slowest real page takes under ", seconds(wait)), r.Pages.Slowest.String(), r.Pages.Slowest < seconds(wait)}
}

func oneCallPerExpiry(r *Result) Verdict {
	calls := r.CallsPerExpiry
	return Verdict{"1 origin call per expiry in the fleet", fmt.Sprint(calls), len(calls) > 0 && slices.Max(calls) == 1}
}

// scanReachesAtMost also allows the ids that a filter lets through on purpose,
// to check itself: on each instance, one every 10 s.
func scanReachesAtMost(share float64, w workload) target {
	checks := w.instances * (1 + int((w.length-w.onset)/(10*time.Second)))
	return func(r *Result) Verdict {
		return Verdict{
			fmt.Sprintf("at most %g%% of missing ids reach the origin, besides the filter's %d checks on itself", 100*share, checks),
			count(r.ScanCalls) + " of " + count(r.Scans), r.Scans > 0 && float64(r.ScanCalls-checks) <= share*float64(r.Scans),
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
