package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/seawall/seawall/example/drill/internal/origin"
)

// print writes the report as Markdown.
func (r *Report) print(w io.Writer) {
	fmt.Fprintf(w, "Measured on %s, with %s and %s. Seed %d.\n", r.Machine, r.Redis, r.Database, r.Seed)
	fmt.Fprintf(w, "Each instance has a pool of %d, and visitors give up after %g s.\n", origin.PoolSize, patience.Seconds())
	r.printDefaults(w)
	r.printTuned(w)
	r.printWorkloads(w)
	r.printGroups(w)
	r.printTargets(w)
}

var figureNames = []string{"bystanders answered", "their P99", "real pages answered", "their P99", "peak calls/s", "peak active", "peak waiting"}

func (r *Result) figures() []string {
	return []string{
		r.Bystanders.String(), r.Bystanders.P99.String(), r.Pages.String(), r.Pages.P99.String(),
		count(r.PeakCalls), count(r.PeakActive), count(r.PeakWaiting),
	}
}

func (r *Report) printDefaults(w io.Writer) {
	var lines [][]string
	for _, t := range r.Drills {
		title := t.Title
		for _, row := range t.Rows {
			if row.Setup != tuned {
				lines, title = append(lines, append([]string{title, string(row.Setup)}, row.figures()...)), ""
			}
		}
	}
	printTable(w, "With nothing tuned", append([]string{"outage", "cache"}, figureNames...), lines)
}

func (r *Report) printTuned(w io.Writer) {
	var lines [][]string
	for _, t := range r.Drills {
		for _, row := range t.Rows {
			if row.Setup == tuned {
				lines = append(lines, append([]string{t.Title, row.Tuning}, row.figures()...))
			}
		}
	}
	printTable(w, "Tuned", append([]string{"outage", "what was tuned"}, figureNames...), lines)
}

func (r *Report) printWorkloads(w io.Writer) {
	var lines [][]string
	for _, t := range r.Drills {
		lines = append(lines, []string{t.Title, "`" + t.Name + "`", t.Workload})
	}
	printTable(w, "Workloads", []string{"outage", "`-run`", "workload"}, lines)

	fmt.Fprintf(w, "\nRequest rates are multiples of the database's capacity: %s product pages a second", count(r.Capacity))
	if r.CapacityAfter > 0 {
		fmt.Fprintf(w, " (%s when measured again after the run)", count(r.CapacityAfter))
	}
	fmt.Fprintf(w, ".\nEach workload also has bystanders: %g× on another route, of which half miss, %g× signed in and %g× writes.\n",
		bystanders[browse], bystanders[account], bystanders[order])
}

func (r *Report) printGroups(w io.Writer) {
	var lines [][]string
	for _, t := range r.Drills {
		for _, row := range t.Rows {
			lines = append(lines, []string{
				t.Name, string(row.Setup), row.OtherRoute.String(), row.SignedIn.String(), row.Writers.String(),
				row.Uncached.String(), row.Pages.Oldest.String(),
			})
		}
	}
	printTable(w, "Who was answered", []string{"drill", "cache", "another route", "signed in", "writers", "uncached real pages", "oldest page"}, lines)
}

func (r *Report) printTargets(w io.Writer) {
	var lines, warnings [][]string
	for _, t := range r.Drills {
		for _, row := range t.Rows {
			for _, v := range row.Verdicts {
				word := "**MISSED**"
				if v.Met {
					word = "met"
				}
				lines = append(lines, []string{t.Name, string(row.Setup), v.Target, v.Measured, word})
			}
			for _, warning := range row.Warnings {
				warnings = append(warnings, []string{t.Name, string(row.Setup), warning})
			}
		}
	}
	printTable(w, "Targets", []string{"drill", "cache", "target", "measured", "verdict"}, lines)
	printTable(w, "Rows whose figures may owe something to the machine", []string{"drill", "cache", "warning"}, warnings)
	met, missed := r.score()
	fmt.Fprintf(w, "\nTargets: %d met, %d missed.\n", met, missed)
}

// printTable writes nothing if there are no lines.
func printTable(w io.Writer, title string, header []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintf(w, "\n### %s\n\n| %s |\n|%s\n", title, strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, cells := range lines {
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
}
