package core

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/ask"
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A request is one call of Serve. It belongs to the goroutine that made it.
//
// It has what a client's request and a background one have in common. Their
// own ways are client.miss and worker.work.
type request struct {
	Call
	Downstream
	cache  *Cache
	mount  *Mount
	route  *route
	mark   mark
	job    *background.Job // nil for a client
	nested bool            // a handler has made it

	began       clock.Time
	waited      time.Duration // until its handler was called
	allowance   fleet.Allowance
	traits      key.Traits
	root        *background.Root // nil if no background request can be sent
	lookup      *store.Lookup    // nil unless it is being cached
	claim       *coalesce.Claim  // what others wait for; set with lookup
	leftToInner atomic.Bool      // in shadow: a mount further in has decided about it
	asker       ask.Asker        // of Policy.Exists
}

func (m *Mount) newRequest(call *Call, down Downstream) *request {
	r := &request{
		Call: *call, Downstream: down, cache: m.cache, mount: m, route: m.routeFor(call.Pattern),
		mark: markOf(call.Request), nested: notes.Of(call.Request) != nil, began: m.cache.clock.Now(),
	}
	if r.mark.fill != nil && r.mark.fill.Passed(r.Request) {
		r.nested = r.mark.outer.nested
	}
	if outer := r.mark.shadow(r.Request); outer != nil {
		r.nested = outer.nested
	}
	if r.lot == 0 {
		r.lot = rand.Uint32()
	}
	return r
}

// query returns what the request looks for in the store, or why it has no key.
func (r *request) query() (store.Query, why.Reason) {
	m := r.mount
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	k, traits, reason := m.appendKey(s.key[:0], r.route, r.mark.depth, &r.Call)
	var directives rfc.Directives
	if m.policy.HonorRequest {
		if directives = rfc.RequestDirectives(r.Request.Header); directives.NoStore {
			reason = cmp.Or(reason, why.Request)
		}
	}
	if reason != why.None {
		return store.Query{}, reason
	}
	r.traits = traits
	reader := m.reader(&r.Call, traits, k[len(k):])
	if r.job != nil && r.job.Target.Proxied && r.Framework == nil {
		reader.Untrusted = false // it stands for the proxy's clients, though it has a stranger's address
	}
	purpose := store.ForClient
	if notes.Of(r.Request).Audit() != nil { // it is a part of a page that is being checked
		purpose = store.ForAudit
	}
	return store.Query{
		Primary: key.Key(k), Header: r.Request.Header, Names: m.keys.Names(r.Request), Rules: &m.ages,
		Purpose: purpose, Reader: reader, Directives: directives, Allowance: &r.allowance, Budget: r.route.fills.Budget,
	}, why.None
}

// partial reports whether the request asks for less than could be stored.
func (r *request) partial() bool {
	return r.Request.Method == http.MethodHead || r.traits&key.Ranged != 0
}

func (r *request) exists() bool {
	exists := r.existsHook()
	if exists == nil {
		return true
	}
	asking := r.Request.WithContext(r.asker.Context(r.Request.Context(), &r.allowance))
	return exists(r.passOn(asking, mark{job: r.mark.job}))
}

// existsHook returns the adapter's, or else the policy's, or nil.
func (r *request) existsHook() func(*http.Request) bool {
	if r.Exists != nil {
		return r.Exists
	}
	return r.mount.policy.Exists
}

// call returns the request as the origin's limits see it.
func (r *request) call(class admit.Class) admit.Call {
	limit := r.route.limit
	if r.route.broad {
		limit = limit.Shape(r.Request.URL.Path)
	}
	return admit.Call{
		Class: class, Limit: limit, Route: r.route.figures.Name, Page: r.page(),
		Nested: r.nested, Client: r.sender, Allowance: &r.allowance,
	}
}

// page returns what is asked for, without its ignored parts.
func (r *request) page() admit.Page {
	page := admit.Page{URI: r.mount.keys.WithoutIgnored(cmp.Or(r.Request.RequestURI, r.Request.URL.Path)) + r.body.Digest()}
	if !r.mount.policy.IgnoreHost {
		page.Host = r.Request.Host
	}
	return page
}

// noteStatus tells the origin's limits of a page that exists.
func (r *request) noteStatus(status int) {
	if status/100 != 2 && status != http.StatusNotModified {
		return
	}
	if r.route.broad {
		r.route.limit.Found(r.Request.URL.Path)
	}
	if r.Request.Method == http.MethodGet || r.Request.Method == http.MethodHead || r.body != nil {
		r.cache.origin.Exists(r.page())
	}
}

func (r *request) sender() admit.Client {
	sender := admit.Client{Address: r.Request.RemoteAddr}
	if name := r.cache.options.Origin.Client; name != nil {
		sender.Name = name(r.Request)
	}
	return sender
}

// order returns a call of the handler that tells report what came of it.
func (r *request) order(role coalesce.Role, ticket *admit.Ticket, report func(fill.Outcome)) fill.Order {
	return fill.Order{
		Writer: r.Writer, Request: r.Request, Next: r.next, Role: role, Ticket: ticket,
		Lookup: r.lookup, Scoped: r.Scope != "", Partial: r.partial(), Report: report, Audit: notes.Of(r.Request).Audit(),
		Admitted: role != coalesce.Bypass || r.nested && notes.Of(r.Request).IsAdmitted(),
	}
}

// leaveAlone calls the handler for a request that is none of the cache's business.
func (r *request) leaveAlone(reason why.Reason) Result {
	if r.job != nil {
		r.job.Report(background.Result{Reason: reason})
	}
	r.route.figures.Bypassed[reason].Add(1)
	r.Writer.Header()["Cache-Status"] = reply.Bypassed(reason)
	return r.passThrough()
}

// passThrough calls the handler with nothing in between.
func (r *request) passThrough() Result {
	return Result{FromHandler: true, Unwritten: Unwritten(r.next(nil, r.Writer, shallowCopy(r.Request)))}
}

// next runs the rest of the chain, for the call f if there is one. The caller must own onward.
func (r *request) next(f *fill.Call, w http.ResponseWriter, onward *http.Request) capture.Unwritten {
	return r.nextMarked(w, onward, mark{job: r.mark.job, depth: r.mark.depth + 1, outer: r, fill: f})
}

func (r *request) nextMarked(w http.ResponseWriter, onward *http.Request, m mark) capture.Unwritten {
	onward = r.passOn(onward, m)
	// Outer middleware reads these from its own request, and the server removes the form's files.
	defer func() {
		own := r.Request
		if onward.Pattern != own.Pattern {
			own.Pattern = onward.Pattern
		}
		if own.PostForm == nil && onward.PostForm != nil || own.MultipartForm != onward.MultipartForm {
			own.Form, own.PostForm, own.MultipartForm = onward.Form, onward.PostForm, onward.MultipartForm
		}
	}()
	return capture.Unwritten(r.Next(w, onward))
}

// fromHandler returns what is left to the adapter of a call's answer.
func fromHandler(a fill.Answer) Result {
	return Result{FromHandler: true, Unwritten: Unwritten(a.Unwritten), rendered: a.Rendered}
}
