package core

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/why"
)

// conclude deals with a handler that has returned: it shares the response if
// it may, and answers the client. Waiters come first, so they never wait for
// the leader's client to read.
func (f *fill) conclude(end Ending) Result {
	unwritten := f.rec.Status == 0
	if unwritten {
		status := cmp.Or(end.Status, http.StatusOK)
		if end.Erred {
			status = cmp.Or(end.Status, http.StatusInternalServerError)
		}
		f.rec.Settle(status)
		f.assess()
		// A handler that described an empty body has left nothing to render.
		unwritten = end.Erred || end.Unrepeatable || f.delegated || !slices.ContainsFunc(f.rec.Fields, describesBody)
	}
	if f.confirmed() {
		f.renew()
		unwritten, end = false, Ending{Unrepeatable: end.Unrepeatable}
	}
	if f.reason == why.None && !f.delegated {
		f.reason = f.flaw(end)
	}

	switch {
	case f.backedUp:
		f.finish(failed, f.rec.Status)
		return f.reply(f.copy.Entry, meter.Stale, statusBackupAfterError)
	case unwritten:
		return f.await(end)
	case f.reason == why.None && !f.delegated:
		f.sendAndShare()
	default:
		f.finish(f.verdict(f.rec.Status), f.rec.Status)
		f.send()
	}
	if !f.bodyless {
		f.rec.Finish()
	}
	f.tally(f.rec.Status)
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
	if f.onSend != nil && !f.delegated {
		f.onSend()
	}
	f.rec.Fields.Apply(h)
	if !f.delegated {
		explain(h, f.rec.Fields, f.status())
	}
	if f.bodyless = f.hidden.validators && notModified(f.Request, status, f.rec.Fields); f.bodyless {
		status = http.StatusNotModified
		dropBodyFields(h)
	}
	f.Writer.WriteHeader(status)
}

func (f *fill) sendAndShare() {
	e := f.entry(f.rec.Body, 0)
	f.admit(e)
	if !f.sent {
		// The leader gets what a hit would, and its connection's own headers.
		added := e.Fields.Without(f.rec.Fields.Has)
		if f.reason == why.None && !f.rec.Fields.Has("Age") {
			added = append(added, entry.Field{Name: "Age", Values: age(e.Age)})
		}
		f.rec.Fields = append(f.rec.Fields, added...)
		f.send()
		f.checkOuter()
	}
	f.share(e)
}

// await leaves the response to the framework, and shares it, or not, once the
// adapter has seen it written.
func (f *fill) await(end Ending) Result {
	h, guess := f.Writer.Header(), f.rec.Status
	f.rec.Fields.Apply(h)
	if f.delegated {
		return Result{Own: true, Ending: end}
	}
	var e *entry.Entry
	if f.reason == why.None {
		e = f.entry(end.Note, entry.Unwritten)
		f.admit(e)
	}
	if f.onSend != nil {
		f.onSend()
	}
	explain(h, f.rec.Fields, f.status())
	f.tally(guess)

	var once sync.Once
	unseen := time.AfterFunc(50*time.Millisecond, func() { once.Do(func() { f.letGo(failed, guess) }) })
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
			f.finish(f.verdict(status), status)
		})
	}}
}

// finish ends a fill whose response is not shared, and remembers what that says about its key.
func (f *fill) finish(v verdict, status int) {
	if f.delegated || f.finished {
		return
	}
	f.finished = true
	switch mem := f.cache.memory; {
	case f.key == "":
	case f.reason == why.Credentials:
		if f.way == together && v == again {
			mem.Forget(f.key, memory.Public)
		}
	case f.signedIn: // says nothing of the anonymous
	case v == unshareable && f.job == nil:
		mem.Note(f.key, memory.Unshareable)
	case v == solitary:
		mem.Note(f.key, memory.Solitary)
	}
	if f.refreshing {
		f.cache.memory.Note(f.key, memory.Resting)
	}
	f.job.report(jobResult{status: status, reason: f.reason})
	f.letGo(v, status)
}

// tally counts the request, which its own handler answered.
func (f *fill) tally(status int) {
	switch {
	case f.delegated || f.job != nil:
	case f.reason == why.None, f.reason == why.Invalidated,
		f.way != ungated && (f.reason == why.Partial || f.verdict(status) == failed):
		f.done(meter.Miss, status)
	default:
		f.route.meter.Bypassed[f.reason].Add(1)
		f.route.explain(f.cache.log, f.reason)
		f.observe(status)
	}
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
