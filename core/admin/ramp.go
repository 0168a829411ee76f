package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/seawall/seawall/core"
)

type rampRequest struct {
	Steps           []float64 `json:"steps"`
	HitRate         float64   `json:"hitRate"`
	HoldSeconds     uint16    `json:"holdSeconds"`
	DeadlineSeconds uint16    `json:"deadlineSeconds"`
}

func (h *handler) startRamp(r *http.Request, q rampRequest) (any, error) {
	switch {
	case len(q.Steps) > 100 || !slices.IsSorted(q.Steps) || slices.ContainsFunc(q.Steps, func(s float64) bool { return s <= 0 || s > 1 }):
		return nil, badRequest("steps must be up to 100 rising shares, above 0 and at most 1")
	case q.HitRate < 0 || q.HitRate > 1:
		return nil, badRequest("hitRate is %v; want 0 to 1", q.HitRate)
	}
	fleet, from := h.cache.Stats().Fleet, r.RemoteAddr
	if fleet.Ramp != nil {
		return nil, refusal(http.StatusConflict, "a ramp is running already, on %s", cmp.Or(fleet.Ramp.Host, "an unnamed instance"))
	}
	return h.ramp.start(rampReport(core.RampReport{Share: fleet.Share}), func(ctx context.Context) error {
		h.log.Info("seawall: admin: ramping", "from", from)
		report, err := h.cache.Ramp(ctx, core.RampOptions{
			Steps: q.Steps, HitRate: q.HitRate,
			Hold: time.Duration(q.HoldSeconds) * time.Second, Deadline: time.Duration(q.DeadlineSeconds) * time.Second,
		})
		h.ramp.tell(rampReport(report))
		return err
	})
}

// stopRamp can stop one that the page didn't start only by setting the share, which then stays at its step.
func (h *handler) stopRamp(r *http.Request) (any, error) {
	if stopped := h.ramp.stop(r.Context()); stopped {
		return h.ramp.current(), nil
	}
	var err error
	if fleet := h.cache.Stats().Fleet; fleet.Ramp != nil {
		h.log.Info("seawall: admin: stopping a ramp", "host", fleet.Ramp.Host, "from", r.RemoteAddr)
		err = h.cache.SetShare(r.Context(), fleet.Share)
	}
	return h.ramp.current(), err
}

// rampStatus is core.RampStatus.
type rampStatus struct {
	Host     string    `json:"host"`
	Self     bool      `json:"self"`
	Step     int       `json:"step"`
	Steps    int       `json:"steps"`
	Share    float64   `json:"share"`
	Target   float64   `json:"target"`
	Deadline time.Time `json:"deadline,omitzero"`
	Waiting  string    `json:"waiting"`
}

func rampReport(report core.RampReport) object {
	shown := []object{}
	for _, s := range report.Steps {
		shown = append(shown, object{"share": s.Share, "hitRate": s.HitRate, "requests": s.Requests, "calls": s.Calls, "troubled": s.Troubled})
	}
	return object{"share": report.Share, "steps": shown}
}
