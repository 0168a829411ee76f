package fill

import (
	"cmp"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A response that flushes may be a stream, or a page that is about to end.
// Where it could be either, it keeps its ticket and its waiters this long.
const streamTicket, streamWait = 100 * time.Millisecond, time.Second

// bypassBuffer is how much of an uncacheable response is held back. Up to there,
// its ticket covers the handler's work and nothing of the client's reading.
const bypassBuffer = 32 << 10

// decide tells the recorder what to do with the body while the handler runs.
func (c *Call) decide(event capture.Event, r capture.Response) capture.Mode {
	switch {
	case c.progress.state.Load() == delegated:
		return c.relay(r)
	case event == capture.Started:
		c.assess(r)
		if c.verdict.Reason != why.None && c.order.Role == coalesce.Bypass && !c.order.writes() {
			c.recorder.Limit(bypassBuffer)
		}
	case !r.Written: // it was hijacked first, so the handler sends the header itself
		r.Status, c.client.headerSent = http.StatusSwitchingProtocols, true
		r.Fields.Apply(c.client.header())
	}
	replaced := c.useBackup || c.request.confirmedBy(r)
	switch {
	case replaced && event >= capture.Overflowed:
		return capture.Drop
	case replaced, event == capture.Started && c.holds(r):
		return capture.Hold
	case event == capture.Flushed && c.verdict.Reason == why.None && !c.progress.overdue.Load():
		return c.tee(r)
	case event == capture.Overflowed:
		c.object(why.Size)
	case event == capture.Starved:
		c.object(why.Buffers)
	default:
		c.object(why.Stream)
	}
	return c.pass(event, r)
}

// holds reports whether a response that has just started is kept back: to be
// stored, or so that a slow client can't keep a ticket.
func (c *Call) holds(r capture.Response) bool {
	return c.verdict.Reason != why.Size && !rfc.IsStream(r.Header["Content-Type"]) && r.Status != http.StatusSwitchingProtocols
}

// pass gives up on sharing a response whose handler is still writing.
func (c *Call) pass(event capture.Event, r capture.Response) capture.Mode {
	switch ticket := c.order.Ticket; {
	case event == capture.Hijacked, r.Status == http.StatusSwitchingProtocols, rfc.IsStream(r.Header["Content-Type"]):
		ticket.Return()
	case event != capture.Flushed:
		c.recorder.WhenBlocked(func() { ticket.Measure(limit.Abandoned) })
	case !c.route.history.expectsEnd(r):
		c.progress.after(streamTicket, ticket.Return)
	}
	if c.progress.overdue.Load() {
		c.route.history.finiteType.Store(nil)
	}
	outcome := unshared(r.Status, c.verdict.Reason)
	outcome.Abandoned = true
	c.progress.report(outcome)
	c.client.sendHeader(r, c.verdict.Reason, true)
	if c.client.notModified {
		return capture.Drop
	}
	return capture.Pass
}

// tee starts sending a response that may yet be stored.
func (c *Call) tee(r capture.Response) capture.Mode {
	if !c.client.headerSent {
		c.client.sendHeader(r, why.None, true)
		c.verdict = c.judged.Sent(c.verdict, c.client.header())
		if c.order.Role == coalesce.Bypass {
			c.progress.after(c.route.Timeout, c.progress.timeOut)
		}
		if !c.route.history.expectsEnd(r) {
			c.progress.after(streamTicket, c.order.Ticket.Return)
			c.progress.after(streamWait, func() { c.progress.dismiss(coalesce.Unshared, http.StatusOK) })
		}
	}
	if c.client.notModified {
		return capture.Hold
	}
	return capture.Tee
}

// history is what a route's earlier responses have shown.
type history struct {
	// finiteType is a Content-Type of which a flushed response has come to an
	// end. It tells slow JSON from a proxy, which is a page, from a watch, which is a stream.
	finiteType atomic.Pointer[string]
	// lateObjection says that outer middleware has added a cookie or a Vary as late as the first write.
	lateObjection atomic.Bool
}

// expectsEnd reports whether a flushed response is a page, and so keeps its
// ticket and waiters like any other.
func (h *history) expectsEnd(r capture.Response) bool {
	kind, known := contentType(r), h.finiteType.Load()
	return r.Fields.Has("Content-Length") || strings.HasPrefix(kind, "text/html") || known != nil && *known == kind
}

// ended notes that a flushed response came to an end, unless its type is one for streams.
func (h *history) ended(r capture.Response) {
	kind := contentType(r)
	for _, streaming := range [...]string{"stream", "ndjson", "jsonl", "json-seq", "grpc", "audio/", "video/"} {
		if strings.Contains(kind, streaming) {
			return
		}
	}
	if !h.expectsEnd(r) {
		h.finiteType.Store(&kind)
	}
}

func contentType(r capture.Response) string {
	return cmp.Or(r.Fields.Get("Content-Type"), http.DetectContentType(r.Body))
}
