package core

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/seawall/seawall/core/internal/meter"
)

// degrade answers a request that can't have the origin's answer.
func (x *exchange) degrade() Result {
	fallback := x.Fallback
	if fallback == nil {
		fallback = x.policy.Fallback
	}
	switch {
	case x.job != nil:
		x.job.report(jobResult{status: http.StatusServiceUnavailable, shed: true})
	case x.servable():
		return x.replay()
	case x.hasBackup():
		return x.reply(x.copy.Entry, meter.Stale, statusBackup)
	case fallback != nil:
		defer x.done(meter.Shed, 0)
		ownAnswer(x.Writer.Header(), "shed")
		fallback.ServeHTTP(x.Writer, x.Request)
	default:
		x.Writer.Header().Set("Retry-After", "1")
		return x.refuse(meter.Shed, http.StatusServiceUnavailable, "shed")
	}
	return Result{}
}

// limited answers a client that has spent its budget.
func (x *exchange) limited(wait time.Duration) Result {
	if x.hasBackup() {
		return x.degrade()
	}
	x.Writer.Header().Set("Retry-After", strconv.Itoa(cmp.Or(int(max(wait, 0)/time.Second), 1)))
	return x.refuse(meter.Limited, http.StatusTooManyRequests, "budget")
}

// filtered answers a request for what Policy.Exists denies.
func (x *exchange) filtered() Result {
	return x.refuse(meter.Filtered, http.StatusNotFound, "filtered")
}

func (x *exchange) refuse(o meter.Outcome, status int, detail string) Result {
	ownAnswer(x.Writer.Header(), detail)
	http.Error(x.Writer, http.StatusText(status), status)
	x.done(o, 0)
	return Result{}
}

// ownAnswer marks a response that is neither the origin's nor a copy of one.
func ownAnswer(h http.Header, detail string) {
	h.Set("Cache-Control", "no-store")
	h.Set("Cache-Status", "seawall; detail="+detail)
}
