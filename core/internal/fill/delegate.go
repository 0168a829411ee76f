package fill

import (
	"net/http"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/limit"
)

// Passed reports whether r is the request that the call passed on, and not
// another that its handler made from it.
func (c *Call) Passed(r *http.Request) bool { return r.RequestURI == c.request.uri }

// Delegate hands the request over to a mount further in, which has been given
// r. The call frees its waiters, and from then on only relays the response.
//
// It returns r with all that the call had hidden from it, and whether that
// included credentials. It returns nil if the handler has returned already.
func (c *Call) Delegate(r *http.Request) (restored *http.Request, hidCredentials bool) {
	if !c.progress.leave(delegated, limit.Abandoned) {
		return nil, false
	}
	c.progress.report(Outcome{Waiters: coalesce.Retry})
	return c.request.restore(r, c.order.Request), c.request.hidCredentials
}

// relay is decide for a call that has been delegated.
func (c *Call) relay(r capture.Response) capture.Mode {
	c.relayHeader(r)
	c.client.headerSent = true // if it was hijacked first, by the handler itself
	return capture.Pass
}

// relayHeader sends the header once. The response may have started, and been held, before the call was delegated.
func (c *Call) relayHeader(r capture.Response) {
	if r.Written && !c.client.headerSent {
		c.client.headerSent = true
		r.Fields.Apply(c.client.header())
		c.order.Writer.WriteHeader(r.Status)
	}
}

// relayEnd is conclude for a call that has been delegated.
func (c *Call) relayEnd() {
	r := c.recorder.SoFar()
	c.relayHeader(r)
	if !r.Written {
		r.Fields.Apply(c.client.header())
	}
	c.recorder.Finish(r.Body)
}
