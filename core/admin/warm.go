package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/seawall/seawall/core"
)

type warmRequest struct {
	URLs        []string          `json:"urls"`
	Headers     map[string]string `json:"headers"`
	Concurrency int               `json:"concurrency"`
	Rate        int               `json:"rate"`
}

func (h *handler) startWarm(r *http.Request, q warmRequest) (any, error) {
	switch {
	case len(q.URLs) == 0:
		return nil, badRequest("urls is empty")
	case q.Concurrency < 0 || q.Concurrency > 512:
		return nil, badRequest("concurrency is %d; want at most 512", q.Concurrency)
	case q.Rate < 0:
		return nil, badRequest("rate is negative")
	}
	site, err := h.site(r, q.Headers)
	if err = cmp.Or(err, checkURLs(q.URLs...)); err != nil {
		return nil, err
	}
	from := r.RemoteAddr
	return h.warm.start(warmReport(len(q.URLs), core.WarmReport{}), func(ctx context.Context) error {
		h.log.Info("seawall: admin: warming", "urls", len(q.URLs), "from", from)
		_, err := h.cache.Warm(ctx, slices.Values(q.URLs), core.WarmOptions{
			Site: site, Concurrency: q.Concurrency, Rate: q.Rate,
			Progress: func(w core.WarmReport) { h.warm.tell(warmReport(len(q.URLs), w)) },
		})
		return err
	})
}

func warmReport(urls int, w core.WarmReport) object {
	problems := []object{}
	for _, p := range w.Problems {
		problems = append(problems, object{"url": redact(p.URL), "reason": p.Reason})
	}
	return object{
		"urls": urls, "warmed": w.Warmed, "fresh": w.Fresh, "notFound": w.NotFound, "uncacheable": w.Uncacheable,
		"mismatched": w.Mismatched, "failed": w.Failed, "localOnly": w.LocalOnly, "problems": problems,
		"missingHeaders": list(w.MissingHeaders), "peakExpiries": w.PeakExpiries, "fittingJitter": w.FittingJitter,
	}
}
