package main

import "time"

// A Report is all that a run found. It is the JSON file's shape.
type Report struct {
	Date     time.Time `json:"date"`
	Seed     uint64    `json:"seed"`
	Machine  string    `json:"machine"`
	Redis    string    `json:"redis"`
	Database string    `json:"database"`
	// Capacity is what the workloads were scaled to. A real database is measured again afterwards.
	Capacity      int      `json:"capacity_per_s"`
	CapacityAfter int      `json:"capacity_after_per_s,omitempty"`
	Drills        []*Table `json:"drills"`
}

// A Table is the results of one drill.
type Table struct {
	Name     string    `json:"name"`
	Title    string    `json:"title"`
	Workload string    `json:"workload"`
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
	Setup  setup  `json:"setup"`
	Tuning string `json:"tuning,omitempty"`

	// Bystanders are the three groups after them, together.
	Bystanders Visitors `json:"bystanders"`
	OtherRoute Visitors `json:"other_route"`
	SignedIn   Visitors `json:"signed_in"`
	Writers    Visitors `json:"writers"`
	// Pages are those that exist on the routes that the outage hits. Uncached
	// are the ones among them that the run did not start with.
	Pages    Visitors `json:"real_pages"`
	Uncached Visitors `json:"uncached_real_pages"`

	// These count every query, the bystanders' included. An active one has a
	// connection, and a waiting one waits for its instance's pool.
	PeakCalls   int `json:"peak_calls_per_s"`
	PeakActive  int `json:"peak_active"`
	PeakWaiting int `json:"peak_waiting"`
	// Load is the calls in the second before each multiple of loadStep.
	Load []int `json:"calls_per_s"`

	// These count some of the queries, for the targets.
	PeakFills      int   `json:"peak_fills_per_s"`
	PeakRebuilds   int   `json:"peak_popular_rebuilds_per_s"`
	CallsPerExpiry []int `json:"hot_page_calls_per_expiry,omitempty"`
	Scans          int   `json:"missing_id_requests,omitempty"`
	ScanCalls      int   `json:"missing_id_calls,omitempty"`

	Samples  []Sample  `json:"samples,omitempty"`
	Verdicts []Verdict `json:"targets,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Visitors is what a group of them got during the outage. A request is answered
// if it got the right page, with a 200, before the visitor gave up.
type Visitors struct {
	Requests int     `json:"requests"`
	Answered int     `json:"answered"`
	P99      Seconds `json:"p99_s"` // of all requests, answered or not
	Slowest  Seconds `json:"slowest_s"`
	Oldest   Seconds `json:"oldest_answer_s"`
}

func (v Visitors) share() float64 { return float64(v.Answered) / float64(max(v.Requests, 1)) }

// score counts the targets.
func (r *Report) score() (met, missed int) {
	for _, t := range r.Drills {
		for _, row := range t.Rows {
			for _, v := range row.Verdicts {
				if v.Met {
					met++
				} else {
					missed++
				}
			}
		}
	}
	return met, missed
}
