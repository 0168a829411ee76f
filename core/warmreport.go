package core

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
)

// A WarmReport says what became of a warm-up's URLs. Each counts in one of the
// first six fields.
type WarmReport struct {
	Warmed      int // fetched and stored
	Fresh       int // already in the cache
	NotFound    int // answered with 404 or 410
	Uncacheable int // answered with something that may not be stored
	Mismatched  int // stored under a key that clients are unlikely to ask for
	Failed      int

	// LocalOnly is how many entries Redis did not take, being away or over budget.
	LocalOnly int
	// Evicted is, without Redis, about how many entries memory dropped meanwhile
	// for want of room. Options.MaxMemory is then too small for the URLs.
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

func (w *warmup) count(url string, r jobResult) {
	url = url[:min(len(url), 2048)]
	var missing []string
	problem := r.failure()
	if problem == nil {
		missing = r.exchange.missingHeaders(r.key)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch report := &w.report; {
	case rfc.NotFound(r.status) && !r.astray:
		report.NotFound++
		problem = fmt.Errorf("not found: status %d", r.status)
	case r.uncacheable():
		report.Uncacheable++
	case problem != nil:
		if report.Failed++; report.Failed == 1 {
			w.firstFailure = fmt.Errorf("%s: %w", url, problem)
		}
	case len(missing) > 0:
		report.Mismatched++
		problem = missingError(missing)
		report.MissingHeaders = slices.Compact(slices.Sorted(slices.Values(append(missing, report.MissingHeaders...))))
	case r.filled:
		report.Warmed++
		w.expect(r.entry)
	default:
		report.Fresh++
	}
	if problem != nil && len(w.report.Problems) < 100 {
		w.report.Problems = append(w.report.Problems, WarmProblem{url, problem.Error()})
	}
}

// recount is count for a second pass.
func (w *warmup) recount(_ string, r jobResult) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.failure() != nil {
		w.report.LocalOnly++
	}
}

func (w *warmup) expect(e *entry.Entry) {
	second := int64(e.Expires) / int64(time.Second)
	w.expiries[second]++
	w.report.PeakExpiries = max(w.report.PeakExpiries, w.expiries[second])
	w.lifetime = max(w.lifetime, e.Expires.Sub(e.Born))
}

// tell gives Progress the report, if that is due, and returns it.
func (w *warmup) tell(last bool) WarmReport {
	if now := w.cache.clock.Now(); last || w.Progress != nil && now.Sub(w.told) >= time.Second {
		w.told = now
	} else {
		return WarmReport{}
	}
	w.mu.Lock()
	report := w.report
	report.Problems = slices.Clone(report.Problems)
	if rate := float64(w.cache.options.Origin.Rate); rate > 0 && float64(report.PeakExpiries) > rate {
		// A second's count scatters round the even share by about its square root.
		even := math.Pow(math.Sqrt(rate+4)-2, 2)
		report.FittingJitter = math.Ceil(100*float64(report.Warmed)/even/w.lifetime.Seconds()) / 100
	}
	w.mu.Unlock()
	if w.cache.fleet == nil {
		report.Evicted = int(w.cache.memory.Usage().Evictions - w.before.Memory.Evictions)
	}
	if w.Progress != nil {
		w.Progress(report)
	}
	return report
}

func (w *warmup) err(r *WarmReport) error {
	switch {
	case r.Mismatched > 0:
		return fmt.Errorf("seawall: warm: %d URLs: %w", r.Mismatched, missingError(r.MissingHeaders))
	case r.Failed > 0:
		return fmt.Errorf("seawall: warm: %d URLs failed; the first: %w", r.Failed, w.firstFailure)
	case r.LocalOnly > 0:
		return fmt.Errorf("seawall: warm: Redis did not take %d entries", r.LocalOnly)
	case len(r.Problems) > 0 && r.Warmed+r.Fresh == 0:
		return fmt.Errorf("seawall: warm: no URL was stored; %s: %s", r.Problems[0].URL, r.Problems[0].Reason)
	}
	return nil
}
