package core

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/seawall/seawall/core/internal/background"
)

// WarmOptions configure Warm.
type WarmOptions struct {
	// Site says how clients ask for the URLs.
	Site

	// Concurrency is the most requests at once, up to 512. Default: 8.
	Concurrency int

	// Rate is the most requests a second. Origin's limits hold too, and clients
	// go first. Default: no limit of its own.
	Rate int

	// Progress gets the report so far, about once a second and at the end, one
	// call at a time. Default: none.
	Progress func(WarmReport)
}

// Warm fills the cache with urls, through the app's own router. Each is a path
// or an absolute URL. An entry's jitter comes from its key, so expiries are
// even, and the same in each run.
//
// It returns when the entries are in Redis. If that falters it waits up to 2 s,
// and at the end fetches again up to 16,384 URLs that were lost.
// The error is nil unless the options are bad, ctx ended, some
// URL is Failed, Mismatched or LocalOnly, or none could be stored.
func (c *Cache) Warm(ctx context.Context, urls iter.Seq[string], o WarmOptions) (WarmReport, error) {
	root, site, err := c.enter(o.Site)
	if err != nil {
		return WarmReport{}, err
	}
	if most := background.MaxRunning / 2; o.Concurrency < 0 || o.Concurrency > most {
		return WarmReport{}, fmt.Errorf("seawall: WarmOptions.Concurrency is %d; want 1 to %d", o.Concurrency, most)
	}
	w := &background.Warmer{
		Pool: c.pool, Store: c.store, Root: root, Site: site,
		Concurrency: cmp.Or(o.Concurrency, 8), Rate: o.Rate, OriginRate: c.options.Origin.Rate,
	}
	if o.Progress != nil {
		w.Progress = func(r background.Report) { o.Progress(warmReport(r)) }
	}
	report, err := w.Run(ctx, urls)
	return warmReport(report), err
}

// A WarmReport says what became of a warm-up's URLs. Each counts in one of the
// first six fields.
type WarmReport struct {
	Warmed      int // fetched and stored
	Fresh       int // already in the cache
	NotFound    int // answered with 404 or 410
	Uncacheable int // answered with something that may not be stored
	Mismatched  int // stored under a key that clients are unlikely to ask for
	Failed      int // a 5xx, 408, 429, panic or timeout, a bad URL, or a minute without room at the origin

	// LocalOnly is how many entries Redis did not take, being away or over budget.
	LocalOnly int
	// Evicted is, without Redis, about how many of the URLs' entries memory had
	// dropped by the end, for want of room. Options.MaxMemory is then too small for them.
	Evicted int
	// Problems has the first hundred URLs that are neither Warmed nor Fresh.
	Problems []WarmProblem
	// MissingHeaders are what the keys of the Mismatched depend on, and Site didn't give.
	MissingHeaders []string

	// PeakExpiries is the most of the Warmed that will expire in one second.
	PeakExpiries int
	// FittingJitter, if that peak is over Origin.Rate, is the Policy.Jitter that
	// would bring it under. At 1 or more, it takes a longer TTL.
	FittingJitter float64
}

// A WarmProblem is a URL that was not warmed, and why.
type WarmProblem struct{ URL, Reason string }

func warmReport(r background.Report) WarmReport {
	report := WarmReport{
		Warmed: r.Warmed, Fresh: r.Fresh, NotFound: r.NotFound, Uncacheable: r.Uncacheable, Mismatched: r.Mismatched, Failed: r.Failed,
		LocalOnly: r.LocalOnly, Evicted: r.Evicted, MissingHeaders: r.MissingHeaders,
		PeakExpiries: r.PeakExpiries, FittingJitter: r.FittingJitter,
	}
	for _, p := range r.Problems {
		report.Problems = append(report.Problems, WarmProblem(p))
	}
	return report
}
