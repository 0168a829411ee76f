package core

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/why"
)

const (
	// slowClient is how long waiters wait while the leader's own client is written to.
	slowClient = 5 * time.Millisecond
	// slowRender is how long they wait for outer middleware to render an error.
	slowRender = 50 * time.Millisecond
)

// conclude deals with a handler that has returned: it shares the response if
// it may, and answers the client.
func (f *fill) conclude(end Ending) Result {
	if f.aside {
		return f.relayEnd(end)
	}
	unwritten := f.rec.Status == 0
	if unwritten {
		status := cmp.Or(end.Status, http.StatusOK)
		if end.Erred {
			status = cmp.Or(end.Status, http.StatusInternalServerError)
		}
		f.rec.Settle(status)
		f.assess()
		// A handler that described an empty body has left nothing to render.
		if !end.Erred && slices.ContainsFunc(f.rec.Fields, describesBody) {
			unwritten, end = false, Ending{}
		}
	}
	if f.confirmed() {
		f.renew()
		unwritten = false
	}
	if f.reason == why.None {
		f.reason = f.flaw(end)
	}

	switch {
	case f.backedUp:
		f.endUnshared(failed, f.rec.Status)
		return f.reply(f.copy.Entry, meter.Stale, statusBackupAfterError)
	case unwritten:
		return f.leaveToFramework(end)
	case f.reason == why.None:
		f.sendAndShare()
	default:
		f.endUnshared(f.verdict(f.rec.Status), f.rec.Status)
		if f.send(); !f.bodyless {
			f.rec.Finish()
		}
	}
	f.countRequest(f.rec.Status)
	return Result{Own: true}
}

func describesBody(f entry.Field) bool {
	return f.Name == "Content-Length" || f.Name == "Etag" || f.Name == "Last-Modified"
}

// send writes the header of the handler's own response, once.
func (f *fill) send() {
	if f.sent {
		return
	}
	f.sent = true
	h, status := f.Writer.Header(), f.rec.Status
	if f.onSend != nil {
		f.onSend()
	}
	f.rec.Fields.Apply(h)
	explain(h, f.rec.Fields, f.status())
	if f.bodyless = f.hidden.validators && notModified(f.Request, status, f.rec.Fields); f.bodyless {
		status = http.StatusNotModified
		dropBodyFields(h)
	}
	f.Writer.WriteHeader(status)
	if f.bodyless {
		_, _ = f.Writer.Write(nil) // for outer writers that add to the header only now
	}
}

// sendAndShare answers the client first, because outer middleware may add a
// cookie or a Vary as late as the first write. If the client is slow to read,
// the waiters get the entry meanwhile.
func (f *fill) sendAndShare() {
	e := f.entry(f.rec.Body, 0)
	f.admit(e)
	if f.sent {
		f.ended()
	} else {
		// The leader gets what a hit would, and its connection's own headers.
		added := e.Fields.Without(f.rec.Fields.Has)
		if f.reason == why.None && !f.rec.Fields.Has("Age") {
			added = append(added, entry.Field{Name: "Age", Values: age(e.Age)})
		}
		f.rec.Fields = append(f.rec.Fields, added...)
		f.send()
		f.checkOuter()
	}

	shared, wary := make(chan struct{}), f.route.lateOuter.Load()
	early := time.AfterFunc(slowClient, func() {
		defer close(shared)
		if wary {
			f.freeWaiters(again, e.Status)
		} else {
			f.share(e)
		}
	})
	inTime := func() (yes bool) {
		defer func() { // also if the writer panics
			if yes = early.Stop(); !yes {
				<-shared
			}
		}()
		if !f.bodyless {
			f.rec.Finish()
		}
		return
	}()

	reason, vary := f.outerSays()
	late := f.reason == why.None && (reason != why.None || len(vary) > 0)
	if late {
		f.route.lateOuter.Store(true)
	}
	if inTime || wary {
		f.checkOuter()
		f.share(e)
	} else if late {
		_ = f.cache.invalidate(context.WithoutCancel(f.ctx), fleet.Invalidate, e.Names[0]) // delivered later if it fails
	}
}

// leaveToFramework shares an unwritten response, or not, once the adapter has seen it written.
func (f *fill) leaveToFramework(end Ending) Result {
	h, guess := f.Writer.Header(), f.rec.Status
	f.rec.Fields.Apply(h)
	var e *entry.Entry
	if f.reason == why.None {
		e = f.entry(end.Note, entry.Unwritten)
		f.admit(e)
	}
	if f.onSend != nil {
		f.onSend()
	}
	explain(h, f.rec.Fields, f.status())
	f.countRequest(guess)

	// If nobody says how it ended, each waiter must find out for itself.
	var once sync.Once
	unknown := solitary
	if end.Status >= http.StatusInternalServerError {
		unknown = failed
	}
	unseen := time.AfterFunc(slowRender, func() { once.Do(func() { f.freeWaiters(unknown, guess) }) })
	if !end.Erred {
		end.Status = guess
	}
	return Result{Own: true, Ending: end, settle: func(status int) {
		once.Do(func() {
			unseen.Stop()
			if e != nil && status == guess {
				f.checkOuter()
				f.share(e)
				return
			}
			if status != guess {
				f.reason = why.Unrepeatable
			}
			f.endUnshared(f.verdict(status), status)
		})
	}}
}

// status returns the fill's Cache-Status.
func (f *fill) status() string {
	if f.reason != why.None && (f.key == "" || f.way == ungated) {
		return bypassStatus(f.reason)
	}
	status := "seawall; fwd=miss"
	if e := f.copy.Entry; e != nil && f.started < e.Due() {
		status = "seawall; fwd=request"
	} else if e != nil {
		status = "seawall; fwd=stale"
	}
	if f.reason != why.None {
		return status + "; detail=" + f.reason.String()
	}
	return status + "; stored"
}
