package load

import (
	"context"
	"net/http"

	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/store"
)

// check has a hit compared with what the loader gives, if that is due.
func (r *get) check(hit store.Copy, lot uint32) {
	check := r.audits.Begin(r.Audit, lot, hit)
	if check == nil {
		return
	}
	g, id, k, cause := r.Group, r.id, r.lookup.Key, r.cause
	check.Covers, check.Digest = r.lookup.Names, g.digest
	check.Again = func(context.Context) *entry.Entry {
		again := g.newGet(k, id, store.ForAudit)
		again.audit = &check.Notes
		// The loader gets a goroutine of its own, so that one which never returns ends only this check.
		loaded := make(chan *entry.Entry, 1)
		if !g.Pool.Tasks.Go(func(open context.Context) { again.refresh(open, cause, "audit", func(e *entry.Entry) { loaded <- e }) }) {
			return nil
		}
		return <-loaded
	}
	check.Run()
}

func (g *Group) digest(e *entry.Entry) *digest.Digest {
	if e.Status != http.StatusOK {
		return digest.Of(e)
	}
	return g.Digest(e.Body)
}

// noteChange tells the get's audit, if it has one, that a value is no longer as its copy has it.
func (r *get) noteChange(loaded *entry.Entry) {
	if old := r.lookup.Copy.Entry; r.audit != nil && old != nil && digest.Differences(r.digest(old), r.digest(loaded)) != nil {
		r.audit.Changed(r.lookup.Names[0])
	}
}
