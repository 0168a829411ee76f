package core

import (
	"cmp"
	"context"

	"github.com/seawall/seawall/core/internal/memory"
)

// replayOrRefresh answers with a copy that may be served, and has it refreshed if that is due.
func (x *exchange) replayOrRefresh() Result {
	if x.current() || x.refreshing {
		return x.replay()
	}
	return x.refreshBehind()
}

// refreshBehind answers with the request's copy, and leaves its refresh to a
// background request. Where none can do it, one client's request does it in line.
func (x *exchange) refreshBehind() Result {
	c := x.cache
	if c.background.queue.Has(x.key) || c.memory.Noted(x.key, memory.Resting) || c.memory.Noted(x.key, memory.Elsewhere) {
		return x.replay()
	}
	root, rooted := c.background.root(serverOf(x.Request))
	if rooted && !x.Scoped && c.options.Origin.RefreshWorkers > 0 && !c.memory.Noted(x.key, memory.Inline) {
		j := &job{cache: c, root: root, target: x.target(), mount: x.Mount, depth: x.depth, primary: x.primary, key: x.key}
		const overhead = 600 // about the bytes of a job, besides three copies of what is in its key
		c.background.queue.Push(x.key, j, x.copy.Expires.Add(x.copy.Stale), overhead+len(j.target.uri)+3*len(x.key))
		return x.replay()
	}

	if x.refreshing = !x.partial() && x.inShare(); x.refreshing {
		if f, leads := c.flights.Join(x.key); leads {
			if result, answered := x.lead(f); answered {
				return result
			}
		}
	}
	if x.refreshing && !x.servable() { // it ran out meanwhile, or the key turned out to vary
		x.refreshing = false
		return x.fly()
	}
	return x.replay()
}

// target returns what a background request needs to arrive with this request's key.
func (x *exchange) target() target {
	r := x.Request
	uri := cmp.Or(r.RequestURI, r.URL.RequestURI())
	return target{uri: uri, host: r.Host, secure: r.TLS != nil, header: x.key.Header(r.Header)}
}

// giveWay ends a request that won't wait for another instance's fill.
func (x *exchange) giveWay() Result {
	x.cache.memory.Note(x.key, memory.Elsewhere)
	return x.degrade()
}

// refresh runs a queued job, and notes how the next one should go.
func (c *Cache) refresh(ctx context.Context, j *job) {
	switch r := c.send(ctx, j); {
	case r.uncacheable(), r.entry != nil && r.key != j.key:
		c.memory.Note(j.key, memory.Inline)
	case r.shed && c.origin.currentShare() > 0:
	case r.err != nil || troubled(r.status):
		c.memory.Note(j.key, memory.Resting)
	}
}
