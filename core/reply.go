package core

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// Values of Cache-Status (RFC 9211), ready to put in a header.
var (
	statusMemory           = []string{"seawall; hit"}
	statusRedis            = []string{"seawall; hit; detail=redis"}
	statusStale            = []string{"seawall; hit; detail=stale"}
	statusBackup           = []string{"seawall; hit; detail=backup"}
	statusBackupAfterError = []string{"seawall; fwd=stale; detail=backup"}
	statusJoined           = []string{"seawall; fwd=miss; collapsed"}
)

func bypassStatus(reason why.Reason) string {
	if reason == why.Method {
		return "seawall; fwd=method"
	}
	return "seawall; fwd=bypass; detail=" + reason.String()
}

// explain sets Cache-Status, after what caches behind the handler have said.
func explain(h http.Header, fields entry.Fields, status string) {
	h["Cache-Status"] = append(slices.Clip(fields.Values("Cache-Status")), status)
}

// replay answers with the request's copy.
func (x *exchange) replay() Result {
	switch e := x.copy.Entry; {
	case x.copy.source == meter.Joined:
		return x.reply(e, meter.Joined, statusJoined)
	case x.cache.clock.Now() >= e.Expires && !x.current():
		return x.reply(e, meter.Stale, statusStale)
	case x.copy.source == meter.Redis:
		return x.reply(e, meter.Redis, statusRedis)
	default:
		return x.reply(e, meter.Memory, statusMemory)
	}
}

func (x *exchange) reply(e *entry.Entry, from meter.Outcome, status []string) Result {
	if x.job != nil {
		x.claimPin(x.key)
		x.job.report(jobResult{entry: e, key: x.key, status: e.Status, exchange: x})
		return Result{}
	}
	defer x.done(outcome(e, from), e.Status)
	h, now := x.Writer.Header(), x.cache.clock.Now()
	if e.Is(entry.Unwritten) {
		setFields(h, e, now, status)
		return Result{Ending: Ending{Status: e.Status, Note: e.Body}}
	}
	if writeHead(x.Writer, h, x.Request, x.traits, e, now, status) {
		writeBody(x.Writer, x.Request, x.traits, e)
	}
	return Result{}
}

func setFields(h http.Header, e *entry.Entry, now clock.Time, status []string) {
	e.Fields.Apply(h)
	if behind := e.Fields.Values("Cache-Status"); behind != nil {
		status = slices.Concat(behind, status)
	}
	h["Cache-Status"], h["Age"] = status, age(e.AgeAt(now))
}

// writeHead sets an entry's header, and reports whether a body is to follow.
// If not, the answer is complete.
func writeHead(w http.ResponseWriter, h http.Header, r *http.Request, traits key.Traits, e *entry.Entry, now clock.Time, status []string) bool {
	setFields(h, e, now, status)
	switch {
	case traits&key.Conditional != 0 && notModified(r, e.Status, e.Fields):
		dropBodyFields(h)
		w.WriteHeader(http.StatusNotModified)
	case r.Method == http.MethodHead:
		if e.Status != http.StatusNoContent {
			h["Content-Length"] = []string{strconv.Itoa(len(e.Body))}
		}
		if _, typed := h["Content-Type"]; !typed && len(e.Body) > 0 && !e.Fields.Has("Content-Encoding") {
			h["Content-Type"] = []string{http.DetectContentType(e.Body)}
		}
		w.WriteHeader(e.Status)
	default:
		return true
	}
	return false
}

func writeBody(w http.ResponseWriter, r *http.Request, traits key.Traits, e *entry.Entry) {
	if traits&key.Ranged != 0 && e.Status == http.StatusOK && rfc.HasMember(e.Fields.Values("Accept-Ranges"), "bytes") {
		modified, _ := http.ParseTime(e.Fields.Get("Last-Modified"))
		delete(w.Header(), "Content-Length")
		http.ServeContent(w, r, "", modified, bytes.NewReader(e.Body))
		return
	}
	w.WriteHeader(e.Status)
	if len(e.Body) > 0 {
		_, _ = w.Write(e.Body) // the client has gone, and there is nobody to tell
	}
}

func notModified(r *http.Request, status int, fields entry.Fields) bool {
	return status == http.StatusOK && rfc.NotModified(r.Header, fields.Get("Etag"), fields.Get("Last-Modified"))
}

// dropBodyFields makes a response's header fit for its 304 (RFC 9110 §15.4.5).
func dropBodyFields(h http.Header) {
	for _, name := range [...]string{"Content-Type", "Content-Length", "Content-Encoding", "Trailer"} {
		delete(h, name)
	}
}

// ages holds the values of Age for three days, made as they are first needed.
var ages [1024]atomic.Pointer[[256]string]

func age(d time.Duration) []string {
	n := int64(d / time.Second)
	if n >= int64(len(ages))*256 {
		return []string{strconv.FormatInt(n, 10)}
	}
	block, i := ages[n/256].Load(), n%256
	if block == nil {
		block = new([256]string)
		for j := range block {
			block[j] = strconv.FormatInt(n-i+int64(j), 10)
		}
		ages[n/256].Store(block)
	}
	return block[i : i+1 : i+1]
}
