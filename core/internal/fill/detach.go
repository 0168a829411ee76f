package fill

import (
	"context"
	"net/http"
	"time"
)

// grace is how long the context of a handler that has returned lasts, if no server is there to end it.
const grace = time.Second

// A detachment keeps a client's disconnect from cancelling a handler for which
// others wait. The zero value is that of a handler which has its client's own context.
type detachment struct {
	client, own context.Context
	cancel      context.CancelFunc
	// direct says that the router was called without a server, under a context that may
	// be the whole program's. What is attached to that must be taken off it again.
	direct     bool
	reattached bool
}

// detach returns the handler's context, which has the client's values and deadline.
func (d *detachment) detach(client context.Context) context.Context {
	d.client, d.direct = client, client.Value(http.ServerContextKey) == nil && client.Done() != nil
	if deadline, ok := client.Deadline(); ok {
		d.own, d.cancel = context.WithDeadline(context.WithoutCancel(client), deadline)
	} else {
		d.own, d.cancel = context.WithCancel(context.WithoutCancel(client))
	}
	return d.own
}

// reattach lets the client's disconnect, or the end of its request, cancel the handler again.
func (d *detachment) reattach() {
	if d.own == nil || d.reattached {
		return
	}
	d.reattached = true
	stop := context.AfterFunc(d.client, d.cancel)
	if d.direct {
		context.AfterFunc(d.own, func() { stop() })
	}
}

// end is called once the call is over. Outer middleware may still use the handler's context.
func (d *detachment) end() {
	if d.direct {
		timer := time.AfterFunc(grace, d.cancel)
		context.AfterFunc(d.own, func() { timer.Stop() })
	}
}
