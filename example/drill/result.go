package main

import (
	"fmt"
	"time"
)

// A Report is all that a run found. It is the JSON file's shape.
type Report struct {
	Set     string    `json:"set"`
	Date    time.Time `json:"date"`
	Seed    uint64    `json:"seed"`
	Machine string    `json:"machine"`
	Redis   string    `json:"redis"`
	Origin  string    `json:"origin"`
	Drills  []*Table  `json:"drills"`
}

// A Table is the results of one drill.
type Table struct {
	Name     string    `json:"name"`
	Title    string    `json:"title"`
	Workload string    `json:"workload"`
	Zipf     bool      `json:"zipf"`
	Faults   []Span    `json:"faults,omitempty"`
	Rows     []*Result `json:"rows"`
}

// A Span is the time of a fault.
type Span struct {
	What string  `json:"what"`
	From Seconds `json:"from_s"`
	To   Seconds `json:"to_s"`
}

// A Result is the figures of one row.
type Result struct {
	Name     string `json:"name"`
	Settings string `json:"settings"`
	Beside   int    `json:"rows_run_beside"` // that shared the machine

	// The origin's side.
	Peak           int     `json:"peak_calls_per_s"`
	UnderNone      float64 `json:"times_under_none,omitempty"`
	Limit          float64 `json:"arithmetic_limit_per_s,omitempty"`
	OverLimit      float64 `json:"times_the_limit,omitempty"`
	Calls          int     `json:"calls"`
	AtOnce         int     `json:"most_calls_at_once"`
	CallsPerExpiry []int   `json:"hot_key_calls_per_expiry,omitempty"`
	Scans          int     `json:"missing_id_requests,omitempty"`
	ScanCalls      int     `json:"missing_id_calls,omitempty"`

	// The visitors' side: requests for pages that exist.
	Requests      int     `json:"requests"`
	Answered      int     `json:"real_200s"`
	AnsweredShare float64 `json:"real_200_share"`
	P50           Seconds `json:"p50_s"`
	P99           Seconds `json:"p99_s"`
	Slowest       Seconds `json:"slowest_s"`
	Oldest        Seconds `json:"oldest_answer_s"`

	// Whether the figures can be trusted.
	KeptUp      bool     `json:"generator_kept_up"`
	LagP99      Seconds  `json:"generator_lag_p99_s"`
	Warmup      Seconds  `json:"warmup_s"`
	RedisErrors uint64   `json:"redis_errors"`
	Warnings    []string `json:"warnings,omitempty"`

	Verdicts []Verdict `json:"targets,omitempty"`

	// Load is the origin's calls in the second before each multiple of Step.
	Load    []int    `json:"calls_per_s"`
	Step    Seconds  `json:"step_s"`
	Samples []Sample `json:"samples,omitempty"`
}

// compare fills in the ratios to the plain cache, once that has run.
func (t *Table) compare() {
	if len(t.Rows) == 0 || t.Rows[0].Name != "none" {
		return
	}
	for _, r := range t.Rows[1:] {
		if r.Peak > 0 {
			r.UnderNone = float64(t.Rows[0].Peak) / float64(r.Peak)
		}
	}
}

// score counts the targets, and the rows whose figures are in doubt.
func (r *Report) score() (met, missed, doubtful int) {
	for _, t := range r.Drills {
		for _, row := range t.Rows {
			for _, v := range row.Verdicts {
				if v.Met {
					met++
				} else {
					missed++
				}
			}
			if len(row.Warnings) > 0 {
				doubtful++
			}
		}
	}
	return met, missed, doubtful
}

// Seconds is a duration that reads well both in JSON and in a table.
type Seconds float64

func seconds(d time.Duration) Seconds { return Seconds(d.Seconds()) }

func (s Seconds) String() string {
	switch {
	case s >= 1:
		return fmt.Sprintf("%.1f s", float64(s))
	case s >= 0.01:
		return fmt.Sprintf("%.0f ms", float64(s*1000))
	}
	return fmt.Sprintf("%.1f ms", float64(s*1000))
}
