package background

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
)

// A Report says what became of a warm-up's URLs. core.WarmReport describes its fields.
type Report struct {
	Warmed, Fresh, NotFound, Uncacheable, Mismatched, Failed int

	LocalOnly, Evicted int
	Problems           []Problem
	MissingHeaders     []string
	PeakExpiries       int
	FittingJitter      float64
}

// A Problem is a URL that was not warmed, and why.
type Problem struct{ URL, Reason string }

const maxProblems, maxProblemURL = 100, 2048

// ProblemURL returns a URL as a Problem has it.
func ProblemURL(url string) string {
	url = key.Redact(url)
	return url[:min(len(url), maxProblemURL)]
}

// A tally builds a Report from the results of a warm-up's jobs.
type tally struct {
	mu           sync.Mutex
	report       Report
	firstFailure error
	expiries     map[int64]int // by second
	lifetime     time.Duration // the longest seen
}

func (t *tally) count(url string, r Result) {
	url, problem := ProblemURL(url), r.Failure()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch report := &t.report; {
	case rfc.NotFound(r.Status) && !r.Intercepted:
		report.NotFound++
		problem = fmt.Errorf("not found: status %d", r.Status)
	case r.Uncacheable():
		report.Uncacheable++
	case problem != nil:
		report.Failed++
		if report.Failed == 1 {
			t.firstFailure = fmt.Errorf("%s: %w", url, problem)
		}
	case len(r.MissingHeaders) > 0:
		report.Mismatched++
		problem = MismatchError(r.MissingHeaders)
		report.MissingHeaders = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.MissingHeaders, report.MissingHeaders))))
	case r.Filled:
		report.Warmed++
		t.expect(r.Entry)
	default:
		report.Fresh++
	}
	if problem != nil && len(t.report.Problems) < maxProblems {
		t.report.Problems = append(t.report.Problems, Problem{url, problem.Error()})
	}
}

// expect notes when a new entry will expire.
func (t *tally) expect(e *entry.Entry) {
	if t.expiries == nil {
		t.expiries = map[int64]int{}
	}
	second := int64(e.Expires) / int64(time.Second)
	t.expiries[second]++
	t.report.PeakExpiries = max(t.report.PeakExpiries, t.expiries[second])
	t.lifetime = max(t.lifetime, e.Expires.Sub(e.Born))
}

func (t *tally) snapshot(originRate int) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	report := t.report
	report.Problems = slices.Clone(report.Problems)
	if originRate > 0 && report.PeakExpiries > originRate {
		// A second's count scatters round the even share by about its square root.
		even := math.Pow(math.Sqrt(float64(originRate)+4)-2, 2)
		report.FittingJitter = math.Ceil(100*float64(report.Warmed)/even/t.lifetime.Seconds()) / 100
	}
	return report
}

// err returns the error of a warm-up that has ended with r.
func (t *tally) err(r *Report) error {
	switch {
	case r.Mismatched > 0:
		return fmt.Errorf("seawall: warm: %d URLs: %w", r.Mismatched, MismatchError(r.MissingHeaders))
	case r.Failed > 0:
		return fmt.Errorf("seawall: warm: %d URLs failed; the first: %w", r.Failed, t.firstFailure)
	case r.LocalOnly > 0:
		return fmt.Errorf("seawall: warm: Redis did not take %d entries", r.LocalOnly)
	case len(r.Problems) > 0 && r.Warmed+r.Fresh == 0:
		return fmt.Errorf("seawall: warm: no URL was stored; %s: %s", r.Problems[0].URL, r.Problems[0].Reason)
	}
	return nil
}
