package reply

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/why"
)

// A Status is a value of Cache-Status (RFC 9211), ready to put in a header.
type Status = []string

// The statuses of an answer from an entry.
var (
	FromMemory       = Status{"seawall; hit"}
	FromRedis        = Status{"seawall; hit; detail=redis"}
	Stale            = Status{"seawall; hit; detail=stale"}
	Backup           = Status{"seawall; hit; detail=backup"}
	BackupAfterError = Status{"seawall; fwd=stale; detail=backup"}
	Collapsed        = Status{"seawall; fwd=miss; collapsed"}
)

// after returns status after what caches behind the handler have said in its fields.
func after(fields entry.Fields, status Status) Status {
	for i := range fields {
		if fields[i].Name == "Cache-Status" {
			return slices.Concat(fields[i].Values, status)
		}
	}
	return status
}

// Bypassed returns the status of a request that could not have been cached.
func Bypassed(reason why.Reason) Status {
	if reason == why.Method {
		return Status{"seawall; fwd=method"}
	}
	return Status{"seawall; fwd=bypass; detail=" + reason.String()}
}

// Forwarded returns the status of a request that went to the origin at the given
// time, when it had the copy old or none. A reason says why the response is not stored.
func Forwarded(old *entry.Entry, at clock.Time, reason why.Reason) Status {
	cause := miss
	if old != nil && at < old.Due() {
		cause = request
	} else if old != nil {
		cause = stale
	}
	if reason != why.None {
		return Status{forwarded[cause] + "detail=" + reason.String()}
	}
	return stored[cause]
}

// The causes of forwarding.
const (
	miss = iota
	request
	stale
)

var (
	forwarded = [...]string{miss: "seawall; fwd=miss; ", request: "seawall; fwd=request; ", stale: "seawall; fwd=stale; "}
	stored    = [...]Status{{forwarded[miss] + "stored"}, {forwarded[request] + "stored"}, {forwarded[stale] + "stored"}}
)

// A Refusal is an answer that is neither the origin's nor a copy of one.
type Refusal struct {
	Status     int
	Detail     string
	RetryAfter time.Duration // zero leaves the header out
}

// The refusals.
var (
	Shed         = Refusal{http.StatusServiceUnavailable, "shed", time.Second}
	Filtered     = Refusal{Status: http.StatusNotFound, Detail: "filtered"}
	OnlyIfCached = Refusal{Status: http.StatusGatewayTimeout, Detail: "only-if-cached"}
)

// ClientClosedRequest is nginx's status for a client that has left. Only logs see it.
const ClientClosedRequest = 499

// OverBudget returns the refusal for a client that may try again after wait.
func OverBudget(wait time.Duration) Refusal {
	return Refusal{http.StatusTooManyRequests, "budget", max(wait, time.Second)}
}

// Mark sets the headers that explain the refusal and keep it out of other caches.
func (r Refusal) Mark(h http.Header) {
	h.Set("Cache-Control", "no-store")
	h.Set("Cache-Status", "seawall; detail="+r.Detail)
}

// Write sends the refusal.
func (r Refusal) Write(w http.ResponseWriter) {
	r.Mark(w.Header())
	if r.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(r.RetryAfter/time.Second)))
	}
	http.Error(w, http.StatusText(r.Status), r.Status)
}
