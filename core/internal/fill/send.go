package fill

import (
	"slices"
	"sync"

	"github.com/seawall/seawall/core/internal/alarm"
	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// sendAndShare answers the client first, because outer middleware may add a
// cookie or a Vary as late as the first write. If the client is slow to read,
// the waiters get the entry meanwhile, unless the route has shown that to be unsafe.
func (c *Call) sendAndShare(r capture.Response) why.Reason {
	d, history := c.draft(r), &c.route.history
	atHeader := c.sendHeaderOf(r, d)

	var early struct { // what the waiters have been given during a slow send
		shared bool
		reason why.Reason
	}
	c.sendWatched(r, func() {
		if history.lateObjection.Load() {
			c.progress.dismiss(coalesce.Retry, d.Entry.Status)
		} else {
			early.shared, early.reason = true, c.share(d, atHeader)
		}
	})
	atEnd := c.judged.Sent(atHeader, c.client.header())
	objected := atEnd.Reason != atHeader.Reason || !slices.Equal(atEnd.Vary, atHeader.Vary)
	if objected {
		history.lateObjection.Store(true)
	}
	if !early.shared {
		return c.share(d, atEnd)
	}
	if objected {
		c.route.Store.Withdraw(c.request.ctx, fleet.Invalidate, c.order.Lookup.Names[0])
	}
	return early.reason
}

// sendHeaderOf returns the verdict on a draft, once outer middleware has seen its header.
func (c *Call) sendHeaderOf(r capture.Response, d *store.Draft) judge.Verdict {
	if c.client.headerSent { // another goroutine may be writing, so the header is not to be read yet
		c.route.history.ended(r)
		return c.verdict
	}
	c.client.sendHeader(likeAHit(r, d), d.Objection, false)
	return c.judged.Sent(c.verdict, c.client.header())
}

// sendWatched sends the body and, if that takes more than capture.SlowClient,
// calls meanwhile on another goroutine. Both have ended when it returns.
func (c *Call) sendWatched(r capture.Response, meanwhile func()) {
	var watch struct {
		alarm alarm.Alarm
		ended sync.WaitGroup
	}
	watch.ended.Add(1)
	c.route.slowSends.Set(&watch.alarm, func() {
		defer watch.ended.Done()
		meanwhile()
	})
	defer func() { // also if the writer panics
		if !watch.alarm.Stop() {
			watch.ended.Wait()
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
