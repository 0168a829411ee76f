package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/background"
)

type warmRequest struct {
	URLs        []string          `json:"urls"`
	Headers     map[string]string `json:"headers"`
	Concurrency int               `json:"concurrency"`
	Rate        int               `json:"rate"`
}

func (h *handler) startWarm(r *http.Request, q warmRequest) (any, error) {
	switch {
	case q.Concurrency < 0 || q.Concurrency > 512:
		return nil, badRequest("concurrency is %d; want at most 512", q.Concurrency)
	case q.Rate < 0:
		return nil, badRequest("rate is negative")
	}
	site, err := h.site(r, q.Headers)
	if err != nil {
		return nil, err
	}
	l := readWarmList(q.URLs, site)
	switch {
	case len(l.urls) == 0 && l.malformed == 0:
		return nil, badRequest("urls is empty")
	case len(l.urls) == 0:
		return nil, badRequest("no line is a URL: line %d is %q: %s", l.problems[0].Line, l.problems[0].URL, l.problems[0].Reason)
	}
	from := r.RemoteAddr
	return h.warm.start(l.report(core.WarmReport{}), func(ctx context.Context) error {
		h.log.Info("seawall: admin: warming", "urls", len(l.urls), "from", from)
		_, err := h.cache.Warm(ctx, slices.Values(l.urls), core.WarmOptions{
			Site: site.Site, Concurrency: q.Concurrency, Rate: q.Rate,
			Progress: func(w core.WarmReport) { h.warm.tell(l.report(w)) },
		})
		return err
	})
}

// A warmList is the lines of a warm-up, parted into URLs and the rest.
type warmList struct {
	urls      []string
	lines     map[string]int // the first of each URL, as Warm's report spells it
	malformed int
	problems  []warmProblem // of the first malformed lines
}

type warmProblem struct {
	Line   int    `json:"line,omitzero"`
	URL    string `json:"url"`
	Reason string `json:"reason"`
}

func readWarmList(lines []string, s site) *warmList {
	l := &warmList{lines: map[string]int{}}
	for number, line := range numbered(lines) {
		if err := checkURL(line); err != nil {
			l.malformed++
			if l.malformed <= maxListed {
				l.problems = append(l.problems, warmProblem{number, excerpt(line), err.Error()})
			}
			continue
		}
		url := s.local(line)
		l.urls = append(l.urls, url)
		if reported := background.ProblemURL(url); l.lines[reported] == 0 {
			l.lines[reported] = number
		}
	}
	return l
}

func (l *warmList) report(w core.WarmReport) object {
	problems := list(l.problems)
	for _, p := range w.Problems {
		problems = append(problems, warmProblem{l.lines[p.URL], excerpt(p.URL), plain(p.Reason)})
	}
	slices.SortStableFunc(problems, func(a, b warmProblem) int { return cmp.Compare(a.Line, b.Line) })
	return object{
		"urls": len(l.urls) + l.malformed, "warmed": w.Warmed, "fresh": w.Fresh, "notFound": w.NotFound, "uncacheable": w.Uncacheable,
		"mismatched": w.Mismatched, "failed": w.Failed, "malformed": l.malformed, "localOnly": w.LocalOnly, "evicted": w.Evicted,
		"problems": problems, "missingHeaders": list(w.MissingHeaders), "peakExpiries": w.PeakExpiries, "fittingJitter": w.FittingJitter,
	}
}
