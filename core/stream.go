package core

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/record"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A response that flushes may be a stream, or a page that is about to end.
// Where it could be either, it keeps its slot and its waiters this long.
const streamSlot, streamWait = 100 * time.Millisecond, time.Second

// decide tells the recorder what to do with the body.
func (f *fill) decide(event record.Event) record.Mode {
	switch {
	case f.aside:
		return f.relay(event)
	case event == record.Started:
		f.assess()
	case f.rec.Status == 0: // hijacked before anything was written
		f.rec.Settle(http.StatusSwitchingProtocols)
		f.rec.Fields.Apply(f.Writer.Header())
		f.sent = true
	}
	replaced := f.backedUp || f.confirmed()
	switch {
	case replaced && event >= record.Overflowed:
		return record.Drop
	case replaced, event == record.Started && f.holds():
		return record.Hold
	case event == record.Flushed && f.reason == why.None && !f.overdue.Load():
		return f.tee()
	case event == record.Overflowed:
		f.reason = cmp.Or(f.reason, why.Size)
	default:
		f.reason = cmp.Or(f.reason, why.Stream)
	}
	return f.letThrough(event)
}

// holds reports whether a response that has just started is kept back: to be
// stored, so that a slow client can't occupy a slot, or for onSend.
func (f *fill) holds() bool {
	return f.reason == why.None || (f.way != ungated || f.onSend != nil) && f.reason != why.Size && !rfc.IsStream(f.rec.Header())
}

// letThrough gives up on sharing a response whose handler is still writing.
func (f *fill) letThrough(event record.Event) record.Mode {
	if event != record.Started || rfc.IsStream(f.rec.Header()) {
		f.claim.leaveGate() // even the pool for uncacheable reads is not for streams
	}
	if f.overdue.Load() {
		f.route.finite.Store(nil)
	}
	f.endUnshared(f.verdict(f.rec.Status), f.rec.Status)
	f.job.cancel() // nobody is listening
	if f.send(); f.bodyless {
		return record.Drop
	}
	return record.Pass
}

// tee starts sending a response that may yet be stored.
func (f *fill) tee() record.Mode {
	if !f.sent {
		f.send()
		f.checkOuter()
		if f.way == ungated {
			f.after(f.cache.options.Origin.FillTimeout, f.timeOut)
		}
		if !f.expectsEnd() {
			f.after(streamSlot, f.claim.leaveGate)
			f.after(streamWait, f.takeForStream)
		}
	}
	if f.bodyless {
		return record.Hold
	}
	return record.Tee
}

func (f *fill) takeForStream() {
	if f.way == together {
		f.cache.memory.Note(f.key, memory.Solitary)
	}
	f.freeWaiters(solitary, http.StatusOK)
}

// expectsEnd reports whether a flushed response is a page, and so keeps its
// slot and waiters like any other: by its header, or by the route's history.
func (f *fill) expectsEnd() bool {
	kind, known := f.contentType(), f.route.finite.Load()
	return f.rec.Fields.Has("Content-Length") || strings.HasPrefix(kind, "text/html") || known != nil && *known == kind
}

func (f *fill) contentType() string {
	return cmp.Or(f.rec.Fields.Get("Content-Type"), http.DetectContentType(f.rec.Body))
}

// ended notes that a flushed response came to an end, unless its type is one for streams.
func (f *fill) ended() {
	kind := f.contentType()
	for _, streaming := range [...]string{"stream", "ndjson", "jsonl", "json-seq", "grpc", "audio/", "video/"} {
		if strings.Contains(kind, streaming) {
			return
		}
	}
	if !f.expectsEnd() {
		f.route.finite.Store(&kind)
	}
}
