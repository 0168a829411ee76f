package core

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/buffers"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/judge"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/reply"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A Mount is a Cache with a Policy: what an adapter calls for each request,
// Hit first and then, if that reports false, Serve.
type Mount struct {
	cache  *Cache
	policy Policy
	keys   key.Rules
	judge  judge.Rules
	ages   store.Rules
	audits audit.Rate
	routes routes
	skips  atomic.Bool // it has left a request to a mount further out
}

// Mount returns c under the policy p. It panics if p is invalid, as routers do
// for a bad route.
func (c *Cache) Mount(p Policy) *Mount {
	if c == nil {
		panic("seawall: the cache is nil")
	}
	if err := p.validate(); err != nil {
		panic("seawall: " + err.Error())
	}
	m := &Mount{cache: c, policy: p, keys: p.keyRules(), ages: p.ages().Rules()}
	m.judge = judge.Rules{Keys: &m.keys, Limits: m.ages.Limits, MaxBody: c.options.MaxBody}
	m.audits, _ = audit.RateOf(p.Audit, "") // it is valid
	c.urls.Ignore(m.keys.IgnoreQuery)
	return m
}

// Hit answers the call if memory has a fresh copy, without allocating.
func (m *Mount) Hit(call *Call) bool {
	var depth uint8
	if call.Request.Response != nil { // it may have a mark
		mark := markOf(call.Request)
		if outer := mark.shadow(call.Request); outer != nil && !call.Skip {
			outer.leftToInner.Store(true)
		}
		depth = mark.depth
		if mark.job != nil || mark.fill != nil {
			return false
		}
	}
	if m.policy.Shadow || m.exempts(call) != why.None {
		return false
	}
	s := scratches.Get().(*scratch)
	hit := m.hit(call, depth, s)
	scratches.Put(s)
	return hit
}

func (m *Mount) hit(call *Call, depth uint8, s *scratch) bool {
	c, route := m.cache, m.routeFor(call.Pattern)
	k, traits, reason := m.appendKey(s.key[:0], route, depth, call)
	if reason != why.None || m.policy.HonorRequest && traits&key.HasDirectives != 0 {
		return false
	}
	now, visit := c.clock.Now(), s.visit()
	call.lot = s.random
	e := c.store.Fresh(k, call.Request.Header, &m.ages, now, visit, &s.entry)
	if e == nil || e.Is(entry.Unwritten) || route.audits.Wants(m.audits, call.lot, k) {
		return false
	}
	if (e.Restricted() || traits&key.SignedIn != 0) && !e.Answers(m.reader(call, traits, s.key[:0])) {
		return false
	}
	if book := notes.Of(call.Request); book != nil { // a handler has made the request
		if book.Auditing != nil {
			return false
		}
		book.Include(e, c.clock)
	}
	m.send(call, route, traits, e, now, reply.FromMemory)
	outcome := observe.Served(e, observe.Memory)
	route.figures.Hit(s.stripe, outcome)
	if c.tracing.On() {
		c.tracing.Request(call.Request.Context(), route.figures.Name, observe.Request{Outcome: outcome})
	}
	if visit == memory.Sampled {
		route.figures.Latency.Observe(c.clock.Now().Sub(now), memory.SampleRate)
	}
	return true
}

// send answers a call with an entry.
func (m *Mount) send(call *Call, route *route, traits key.Traits, e *entry.Entry, now clock.Time, status reply.Status) {
	if len(e.Body) > buffers.FreeHit {
		route.fills.Budget.Hold(e.Body)
		defer route.fills.Budget.Release(e.Body)
	}
	reply.Entry(call.Writer, call.Request, traits, e, now, status)
}

// Serve answers a call that Hit did not.
func (m *Mount) Serve(call *Call, down Downstream) Result {
	r := m.newRequest(call, down)
	if call.Skip && r.mark.outer != nil {
		return r.skipNested()
	}
	hadHiddenCredentials := r.takeOver()
	if j := r.mark.job; j != nil && j.IsFor(m.cache.pool, r.mark.depth, r.Request) {
		r.job = j
		j.RestoreHeaders(r.Request)
	}
	if m.exempts(call) == why.Method {
		r.body = r.readBody()
	}
	switch reason := m.exempts(&r.Call); {
	case reason == why.Method && r.mark.job != nil && r.mark.job.Sent(r.Request):
		return r.replayedAsWrite()
	case m.policy.Shadow:
		return shadowed{r}.serve(reason)
	case reason == why.Method && !rfc.Safe(r.Request.Method):
		return newWriter(r).write()
	case reason == why.Skipped, m.cache.tasks.Closed():
		return r.leaveAlone(why.Skipped)
	case reason != why.None && r.job != nil:
		return r.leaveAlone(reason)
	case reason == why.Method && r.Request.Method != http.MethodOptions && !r.exists(): // a preflight must get its answer
		return client{r}.refuse(reply.Filtered, observe.Filtered)
	case reason != why.None:
		return client{r}.bypass(reason)
	case hadHiddenCredentials: // its scope, or the user in its context, was found without them
		return client{r}.bypass(why.Credentials)
	}

	query, reason := r.query()
	switch {
	case r.delegated(query.Primary):
		return r.passThrough()
	case r.job != nil:
		return worker{r}.work(query, reason)
	case reason == why.None:
		return client{r}.miss(query)
	case !r.exists():
		return client{r}.refuse(reply.Filtered, observe.Filtered)
	}
	return client{r}.bypass(reason)
}

// exempts returns why a call is not a read that the cache should look at.
func (m *Mount) exempts(call *Call) why.Reason {
	switch r := call.Request; {
	case call.Skip || m.policy.TTL < 0:
		return why.Skipped
	case call.Unmatched:
		return why.NoRoute
	case r.Method != http.MethodGet && r.Method != http.MethodHead && call.body == nil:
		return why.Method
	}
	return why.None
}

// appendKey appends a read's key to b, or says why it must not be cached.
func (m *Mount) appendKey(b []byte, route *route, depth uint8, call *Call) ([]byte, key.Traits, why.Reason) {
	r, outer := call.Request, call.Writer.Header()
	m.findScope(call)
	start := &route.key
	if depth > 0 {
		start = new(start.At(depth))
	}
	b, traits, reason := m.keys.Append(b, start, r, call.body, call.Scope, outer)
	switch {
	case call.Scoped && call.Scope == "" && !m.policy.Public:
		reason = why.EmptyScope
	case call.hasUnkeyedBody():
		reason = why.Request
	case len(outer) > 0:
		reason = cmp.Or(m.judge.Outer(outer, call.Scope != ""), reason)
	}
	return b, traits, reason
}

func (m *Mount) findScope(call *Call) {
	if !call.Scoped && m.policy.Scope != nil {
		call.Scoped, call.Scope = true, m.policy.Scope(call.Request)
	}
}

// reader returns who a call is, as far as entries care. It uses b as scratch space.
func (m *Mount) reader(call *Call, traits key.Traits, b []byte) entry.Reader {
	r := entry.Reader{SignedIn: traits&key.SignedIn != 0, Untrusted: traits&key.Forwarded != 0 && !call.fromProxy()}
	if !m.policy.Public && traits&key.Scoped == 0 {
		r.ID = m.keys.ClientID(b, call.Request)
	}
	return r
}

// A scratch is what a hit needs and must not allocate. The pool keeps one on
// each processor, so its stripe of the counters is that processor's too.
type scratch struct {
	stripe uint32
	random uint32
	entry  memory.Buffer
	key    [2048]byte
}

var (
	stripes   atomic.Uint32
	scratches = sync.Pool{New: func() any { return &scratch{stripe: stripes.Add(1), random: rand.Uint32()} }}
)

// visit draws whether this hit is one of those that are sampled.
func (s *scratch) visit() memory.Visit {
	if s.random = s.random*1664525 + 1013904223; s.random < 1<<32/memory.SampleRate {
		return memory.Sampled
	}
	return memory.Plain
}
