// Package bloom answers Policy.Exists from a Bloom filter, so that requests for
// ids that don't exist never reach the origin.
//
// Each instance loads a filter of its own, and hears through Redis of the ids
// that the others add. Whenever it can't be sure, it lets the request through.
package bloom

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/ask"
	"github.com/seawall/seawall/core/internal/link"
)

var errClosed = errors.New("bloom: the cache is closed")

// A Filter knows which ids may exist. It is safe for concurrent use.
type Filter struct {
	options Options
	hub     link.Hub
	log     *slog.Logger
	set     *set
	trickle trickle

	// The fleet's two topics: hashes of new ids, and who has found the filter wrong.
	ids, alarms uint64
	self        uint64
}

// New returns a Filter, or an error that names a bad option. It loads in the
// background, and stops when the cache is closed.
func New(cache *core.Cache, o Options) (*Filter, error) {
	if cache == nil {
		return nil, errors.New("bloom: the cache is nil")
	}
	if err := o.complete(); err != nil {
		return nil, err
	}
	hub := link.Of(cache)
	f := &Filter{
		options: o, hub: hub, log: hub.Logger().With("filter", o.Name), set: newSet(),
		ids: hash("ids:" + o.Name), alarms: hash("alarms:" + o.Name), self: rand.Uint64(),
	}
	if !hub.Subscribe(f.ids, f.set) || !hub.Subscribe(f.alarms, alarm{f}) {
		return nil, fmt.Errorf("bloom: Options.Name is %q, and the cache has a filter of that name already", o.Name)
	}
	if !hub.Go(f.keepLoaded) {
		return nil, errClosed
	}
	return f, nil
}

// Exists reports false if id is sure not to exist. Call it from Policy.Exists,
// with the request that it was given.
//
// It reports true while the filter is not loaded or is out of touch with Redis,
// and for a trickle of the rest, to find out if the filter is wrong.
func (f *Filter) Exists(r *http.Request, id string) bool { return f.Has(r.Context(), id) }

// Has is Exists for values.Options.Exists, with the context that that is given.
func (f *Filter) Has(ctx context.Context, id string) bool {
	h := hash(id)
	if f.set.mayHave(h) {
		return true
	}
	// Another instance may have added it a moment ago.
	if !f.hub.CatchUp(ctx) || f.set.mayHave(h) {
		return true
	}
	return f.trickle.admits(h) && ask.Watch(ctx, func(status int) { f.check(id, status) })
}

// Add tells the fleet's filters of new ids. Call it once the write has been
// committed. After nil, no instance refuses them. If Redis can't be reached it
// returns an error, holds on this instance, and is delivered when Redis returns.
func (f *Filter) Add(ctx context.Context, ids ...string) error {
	hashes := make([]uint64, len(ids))
	for i, id := range ids {
		hashes[i] = hash(id)
		f.set.Joined(hashes[i])
	}
	if err := f.hub.Announce(ctx, f.ids, hashes); err != nil {
		return fmt.Errorf("bloom: added on this instance only, until Redis is back: %w", err)
	}
	return nil
}

// Wait returns nil once the filter is loaded. If the last load failed it returns
// that error, and the filter keeps trying.
func (f *Filter) Wait(ctx context.Context) error {
	for {
		changed, err := f.set.status()
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("bloom: not loaded yet: %w", context.Cause(ctx))
		}
	}
}
