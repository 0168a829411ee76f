package main

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

// print writes the report for people.
func (r *Report) print(w io.Writer) {
	fmt.Fprintf(w, "The %s set, seed %d, on %s with %s.\nOrigin: %s.\n", r.Set, r.Seed, r.Machine, r.Redis, r.Origin)
	for _, t := range r.Drills {
		t.print(w)
	}
	met, missed, doubtful := r.score()
	fmt.Fprintf(w, "\nTargets: %d met, %d missed.\n", met, missed)
	if doubtful > 0 {
		fmt.Fprintf(w, "Rows with a warning, whose figures may say more about the machine than the cache: %d.\n", doubtful)
	}
}

func (t *Table) print(w io.Writer) {
	fmt.Fprintf(w, "\n%s (-run %s)\n%s\n\n", t.Title, t.Name, t.Workload)
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "  \tpeak calls/s\tunder none\tof the limit\tat once\tP99\treal 200s\toldest")
	for _, r := range t.Rows {
		underNone, ofLimit := "-", "-"
		if r.UnderNone > 0 {
			underNone = fmt.Sprintf("%.1f×", r.UnderNone)
		}
		if r.Limit > 0 {
			ofLimit = fmt.Sprintf("%.2f× %.0f", r.OverLimit, r.Limit)
		}
		fmt.Fprintf(columns, "  %s\t%d\t%s\t%s\t%d\t%v\t%s\t%v\n",
			r.Name, r.Peak, underNone, ofLimit, r.AtOnce, r.P99, percent(r.AnsweredShare), r.Oldest)
	}
	columns.Flush()

	fmt.Fprintln(w)
	for _, r := range t.Rows {
		fmt.Fprintf(w, "  %s: %s\n", r.Name, r.Settings)
		for _, v := range r.Verdicts {
			word := "MISSED"
			if v.Met {
				word = "met"
			}
			fmt.Fprintf(w, "    %-7s %s (%s)\n", word, v.Target, v.Measured)
		}
		for _, warning := range r.Warnings {
			fmt.Fprintf(w, "    WARNING %s\n", warning)
		}
		printSamples(w, r.Samples)
	}
}

// printSamples writes about ten of the samples, evenly spaced.
func printSamples(w io.Writer, samples []Sample) {
	for i := 0; i < len(samples); i += max(len(samples)/10, 1) {
		s := samples[i]
		fmt.Fprintf(w, "    at %3.0f s: %6.1f MiB live, %4d goroutines\n", float64(s.At), s.HeapMiB, s.Goroutines)
	}
}

// percent rounds down, so that only all is 100%.
func percent(share float64) string { return fmt.Sprintf("%.2f%%", math.Floor(share*1e4)/100) }
