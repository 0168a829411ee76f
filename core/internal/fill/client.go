package fill

import (
	"net/http"
	"slices"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// client sends the header of the handler's response to the call's own client.
type client struct {
	order *Order
	start clock.Time
	// checksValidators says that the handler didn't see the client's, so a 304 is ours to send.
	checksValidators bool

	headerSent  bool
	notModified bool // it went as a 304, so no body follows
}

// setHeader puts the response's header in the client's writer, without sending it.
func (c *client) setHeader(r capture.Response, reason why.Reason, running bool) {
	if c.order.BeforeSend != nil {
		c.order.BeforeSend(r, running)
	}
	r.Fields.Apply(c.order.Writer.Header())
	if c.order.Scoped {
		reply.Private(c.header())
	}
	c.explain(r.Fields, reason)
}

// sendHeader does nothing if the header has gone already.
func (c *client) sendHeader(r capture.Response, reason why.Reason, running bool) {
	if c.headerSent {
		return
	}
	c.headerSent = true
	c.setHeader(r, reason, running)
	w := c.order.Writer
	if c.notModified = c.checksValidators && reply.Matches(c.order.Request, r.Status, r.Fields); c.notModified {
		reply.NotModified(w)
	} else {
		w.WriteHeader(r.Status)
	}
	if c.notModified || r.Status == http.StatusSwitchingProtocols {
		_, _ = w.Write(nil) // for outer writers that send the header, or add to it, only now
	}
}

// explain sets Cache-Status, after what caches behind the handler have said.
func (c *client) explain(fields entry.Fields, reason why.Reason) {
	c.header()["Cache-Status"] = slices.Concat(fields.Values("Cache-Status"), c.status(reason))
}

func (c *client) header() http.Header { return c.order.Writer.Header() }

func (c *client) status(reason why.Reason) reply.Status {
	switch l := c.order.Lookup; {
	case l != nil && l.Purpose == store.ForAudit:
		return reply.Bypassed(why.Audit)
	case l == nil, reason != why.None && c.order.Role == coalesce.Bypass:
		return reply.Bypassed(reason)
	default:
		return reply.Forwarded(l.Copy.Entry, c.start, reason)
	}
}
