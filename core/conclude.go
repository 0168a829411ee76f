package core

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/rfc"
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

// entry makes what is stored of the response.
func (f *fill) entry(body []byte, flags entry.Flags) *entry.Entry {
	now, connection := f.cache.clock.Now(), f.rec.Fields.Values("Connection")
	e := &entry.Entry{
		Born: now, Age: f.life.Age, Cost: now.Sub(f.started), Status: f.rec.Status, Flags: flags,
		Fields: f.rec.Fields.Without(func(name string) bool { return name == "Age" || rfc.HopByHop(name, connection) }),
		Body:   body,
		Names:  slices.Concat(f.names, f.tags.list()),
	}
	if cap(body) > len(body)+len(body)/8+16 {
		e.Body = bytes.Clone(body)
	}
	if f.life.Public {
		e.Flags |= entry.Public
	}
	if !e.Is(entry.Unwritten) {
		f.complete(e)
	}
	e.Expires = now.Add(f.life.Fresh - time.Duration(f.policy.jitter()*f.chance()*float64(max(f.life.Fresh, 0))))
	f.govern(e, f.life)
	return e
}

// complete adds the fields that the handler left out and a hit needs.
func (f *fill) complete(e *entry.Entry) {
	h := f.rec.Header()
	if _, typed := h["Content-Type"]; !typed && !e.Fields.Has("Content-Type") && len(e.Body) > 0 &&
		!e.Fields.Has("Content-Encoding") && !f.sent {
		e.Fields = append(e.Fields, entry.Field{Name: "Content-Type", Values: []string{http.DetectContentType(e.Body)}})
	}
	if e.Status == http.StatusOK && !e.Fields.Has("Etag") && h["Etag"] == nil {
		// Weak, because outer middleware may compress the body.
		sum := sha256.Sum256(e.Body)
		etag := `W/"` + base64.RawURLEncoding.EncodeToString(sum[:15]) + `"`
		e.Fields = append(e.Fields, entry.Field{Name: "Etag", Values: []string{etag}})
		e.Flags |= entry.MadeETag
	}
}

// chance returns the share of the jitter that this entry gets. A warm-up's
// comes from the key, which makes its expiries repeatable.
func (f *fill) chance() float64 {
	if f.job == nil || f.job.kind != warmJob {
		return rand.Float64()
	}
	sum := sha256.Sum256([]byte(f.primary))
	return float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
}

// admit notes if an entry is good for its waiters but not for the store.
func (f *fill) admit(e *entry.Entry) {
	if f.cache.memory.Touched(e.Names, f.since) {
		f.reason = why.Invalidated
	} else if f.crowded(f.variant(f.vary)) {
		f.reason = why.Variants
	}
}

// share stores an entry and hands it to the waiters.
func (f *fill) share(e *entry.Entry) {
	if f.reason != why.None && f.reason != why.Invalidated && f.reason != why.Variants {
		f.finish(f.verdict(e.Status), e.Status)
		return
	}
	c, k := f.cache, f.variant(f.vary)
	if f.claimPin(k); c.pins.has([]byte(k)) && e.Expires > e.Born {
		e.Flags |= entry.Pinned
	}
	until := keepUntil(e)
	l := landing{verdict: filled, copy: found{e, meter.Memory, f.since}, key: k}
	if len(f.vary) > 0 {
		l.signpost = &entry.Entry{Vary: f.vary, Born: e.Born, Expires: until}
		if f.signpost != nil {
			l.signpost.Expires = max(until, f.signpost.Expires)
		}
		f.keep(f.primary, l.signpost, l.signpost.Expires, f.since)
	}
	if f.reason == why.None {
		f.keep(k, e, until, f.since)
	}
	if f.job == nil {
		f.census(k)
	}
	if f.life.Fresh+f.life.Stale <= 0 {
		// Only its own request may use it without asking the origin again.
		f.reason = why.Lifetime
		f.finish(unshareable, e.Status)
		return
	}

	c.memory.Forget(f.key, memory.Unshareable, memory.Solitary, memory.Resting)
	f.job.report(jobResult{entry: e, key: k, status: e.Status, reason: f.reason, filled: true, exchange: f.exchange})
	write := fleet.Write{Lease: f.claim.takeLease()}
	if f.count(e.Status); c.fleet != nil && f.reason == why.None {
		write.Key, write.Entry, write.Signpost, write.Until = fleet.KeyOf(f.primary, k), e, l.signpost, until
		write.Replaces = f.version != "" && k == f.key
		since := f.since
		write.Valid = func() bool { return !c.memory.Touched(e.Names, since) }
		write.Done = f.job.writing()
	}
	f.claim.release(l)
	if write.Lease != nil || write.Entry != nil {
		c.fleet.Put(f.ctx, write, f.job != nil)
	}
	f.tether()
}

// census warns of a header that splits the route's entries.
func (f *fill) census(k key.Key) {
	for _, name := range f.route.headers.observe(k) {
		f.cache.log.Warn("seawall: a request header splits this route's entries; if it doesn't change the answer, "+
			"list it in Policy.IgnoreHeaders and keep it out of Vary", "route", f.route.label, "header", name)
	}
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
	if f.copy.Entry != nil {
		status = "seawall; fwd=stale"
	}
	if f.reason != why.None {
		return status + "; detail=" + f.reason.String()
	}
	return status + "; stored"
}
