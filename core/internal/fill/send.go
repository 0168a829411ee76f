package fill

import (
	"slices"
	"sync"

	"github.com/seawall/seawall/core/internal/alarm"
	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// slowSend is for a body that its client is slow to read.
type slowSend struct {
	alarm   alarm.Alarm
	handled sync.WaitGroup
	shared  bool       // its waiters have been given the entry meanwhile
	reason  why.Reason // why that was not stored
}

// sendAndShare answers the client first, because outer middleware may add a
// cookie or a Vary as late as the first write. If the client is slow to read,
// the waiters get the entry meanwhile, unless the route has shown that to be unsafe.
func (c *Call) sendAndShare(r capture.Response) why.Reason {
	d, history := c.draft(r), &c.route.history
	if c.client.headerSent { // another goroutine may be writing, so the header is not to be read yet
		history.ended(r)
	} else {
		c.client.sendHeader(likeAHit(r, d), d.Objection, false)
		c.verdict = c.judged.Sent(c.verdict, c.client.header())
	}

	c.sendWatched(r, d)
	atEnd := c.judged.Sent(c.verdict, c.client.header())
	objected := atEnd.Reason != c.verdict.Reason || !slices.Equal(atEnd.Vary, c.verdict.Vary)
	if objected {
		history.lateObjection.Store(true)
	}
	if !c.slowSend.shared {
		return c.share(d, atEnd)
	}
	if objected {
		c.route.Store.Withdraw(c.request.ctx, fleet.Invalidate, c.order.Lookup.Names[0])
	}
	return c.slowSend.reason
}

// sendWatched sends the body and, if that takes more than capture.SlowClient,
// frees the waiters from another goroutine. Both have ended when it returns.
func (c *Call) sendWatched(r capture.Response, d *store.Draft) {
	s := &c.slowSend
	s.handled.Add(1)
	c.route.SlowSends.Set(&s.alarm, func() {
		defer s.handled.Done()
		if c.route.history.lateObjection.Load() {
			c.progress.dismiss(coalesce.Retry, d.Entry.Status)
		} else {
			s.shared, s.reason = true, c.share(d, c.verdict)
		}
	})
	defer func() { // also if the writer panics
		if !s.alarm.Stop() {
			s.handled.Wait()
		}
	}()
	c.sendBody(r)
}

// likeAHit returns r with the fields that a hit on its entry would add.
func likeAHit(r capture.Response, d *store.Draft) capture.Response {
	fields := append(make(entry.Fields, 0, len(r.Fields)+2), r.Fields...)
	for _, f := range d.Entry.Fields {
		if !r.Fields.Has(f.Name) {
			fields = append(fields, f)
		}
	}
	if d.Objection == why.None && !r.Fields.Has("Age") {
		fields = append(fields, entry.Field{Name: "Age", Values: reply.Age(d.Entry.Age)})
	}
	r.Fields = fields
	return r
}
