package core

import (
	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/fill"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/hint"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/store"
	"github.com/seawall/seawall/core/internal/why"
)

// A refresher sees to the copy that a request has found. One that is due for its
// refresh is still served, and a background request refreshes it. Where none can,
// one client's request does so in line.
type refresher struct{ r *request }

// start queues a background request, if the copy is due for one.
func (f refresher) start() {
	if f.r.lookup.Due() && !f.needless() && f.possible() {
		f.enqueue()
	}
}

func (f refresher) enqueue() {
	cache, k, old := f.r.cache, f.r.lookup.Key, f.r.lookup.Copy.Entry
	like := key.KeyOnly
	if old.Owned() {
		like = key.SameClient
	}
	cache.pool.Enqueue(k, f.r.newJob(background.Refresh, like), old.Expires.Add(old.Stale), func(r background.Result) { cache.refreshed(k, r) })
}

// needless reports whether a refresh is under way, or has just failed.
func (f refresher) needless() bool { return f.r.cache.pool.Refreshing(f.r.lookup.Key) }

// possible reports whether a background request can refresh the copy. None has credentials.
func (f refresher) possible() bool {
	r := f.r
	return r.root != nil && r.Scope == "" && r.cache.pool.Workers > 0 && !r.cache.hints.Has(r.lookup.Key, hint.RefreshInline) &&
		(!r.lookup.Copy.Owned() || !r.mount.keys.HasCredential(r.Request))
}

// refreshed notes, from the result of k's refresh, how the next one should go.
func (c *Cache) refreshed(k key.Key, r background.Result) {
	switch {
	case r.Intercepted, r.Reason == why.Skipped, r.Entry != nil && r.Key != k:
		c.hints.Set(k, hint.RefreshInline)
	case r.Shed && c.origin.Switch.Share() > 0:
	case r.Err != nil || rfc.Troubled(r.Status):
		c.hints.Set(k, hint.RefreshFailed)
	}
}

// withdraw ends the copy, in the whole fleet, if o is the
// handler's definite word that the page is no longer to be had, or shared.
func (f refresher) withdraw(o fill.Outcome) {
	r, look := f.r, f.r.lookup
	withdraws := o.Withdraws(look.Copy.Entry)
	if look.Purpose == store.ForAudit { // another status is left to the check, which reports it too
		withdraws = r.job != nil && r.job.Kind == background.Audit && look.Copy.Entry != nil && o.Definite() &&
			(o.Status == look.Copy.Status || !look.Primary.Linkable())
	}
	if withdraws && (!o.Ambiguous() || r.route.figures.Health.Believe(look.Key, r.cache.clock.Now())) {
		r.cache.store.Withdraw(r.Request.Context(), fleet.Invalidate, look.CopyName())
	}
}

// doubt is withdraw for a client's own call. One odd client must not
// end everyone's copy, so a background request asks again where one can.
func (f refresher) doubt(o fill.Outcome) {
	if old := f.r.lookup.Copy.Entry; o.Withdraws(old) && !old.Owned() && f.possible() {
		f.enqueue()
	} else {
		f.withdraw(o)
	}
}
