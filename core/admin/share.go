package admin

import "net/http"

type shareRequest struct {
	Share *float64 `json:"share"` // a pointer, since leaving it out must not mean 0
}

func (h *handler) setShare(r *http.Request, q shareRequest) (any, error) {
	if q.Share == nil || *q.Share < 0 || *q.Share > 1 {
		return nil, badRequest("want a share from 0 to 1")
	}
	h.log.Info("seawall: admin: setting the share", "share", *q.Share, "from", r.RemoteAddr)
	// The share is set before a ramp is stopped, so that it needn't wait, and
	// after, since a ramp that stops may go back a step.
	err := h.cache.SetShare(r.Context(), *q.Share)
	if h.ramp.stop(r.Context()) {
		err = h.cache.SetShare(r.Context(), *q.Share)
	}
	return object{"share": *q.Share}, err
}
