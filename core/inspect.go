package core

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/seawall/seawall/core/internal/background"
	"github.com/seawall/seawall/core/internal/store"
)

// An Inspection says what the cache holds for a request. It has nothing of the
// response but its status and size.
type Inspection struct {
	Route  string // empty if the request reached no cached route
	Layer  string // "memory" or "redis"; empty if nothing is stored
	Reason string // why nothing is stored

	Status, Size int
	Pinned       bool
	// Unchecked says that it answers only the client whose request built it,
	// since no anonymous request has matched it.
	Unchecked  bool
	Stored     time.Time
	FreshUntil time.Time
	StaleUntil time.Time // the end of its use as a stale copy or a backup

	// Headers are the request headers in the key. A request with other values
	// has another entry.
	Headers []string
	// Tags are those of its tags that a handler on this instance has lately given.
	// The others are known only by their hashes.
	Tags []string
	// Tables are those that package sqltags saw it being built from. A * stands for all.
	Tables []string
}

// Inspect sends a background request for url, which has the given header, as
// far as the cache. A cached route's handler is not called. Any other's is.
// The URL must be absolute, unless the route's policy has IgnoreHost.
func (c *Cache) Inspect(ctx context.Context, url string, header http.Header) (Inspection, error) {
	job, err := c.newJob(background.Inspect, Site{Header: header}, url)
	if err != nil {
		return Inspection{}, err
	}
	r := c.pool.Do(ctx, job)
	if r.Err != nil {
		return Inspection{}, fmt.Errorf("seawall: inspect: %w", r.Err)
	}
	in := Inspection{Route: r.Route, Reason: r.Absence}
	for name := range r.Key.Headers() {
		in.Headers = append(in.Headers, name)
	}
	if err := r.Failure(); err != nil {
		in.Reason = err.Error()
	} else if e := r.Entry; e != nil {
		in.Layer, in.Status, in.Size, in.Pinned = "memory", e.Status, len(e.Body), c.store.Pinned(e, []byte(r.Key))
		if r.FromRedis {
			in.Layer = "redis"
		}
		in.Unchecked, in.Stored = e.Owned(), c.clock.Wall(e.Born)
		in.Tags, in.Tables = c.labels.Among(e.Names), c.tables.Labels(e.Names)
		in.FreshUntil = in.Stored.Add(e.Expires.Sub(e.Born))
		in.StaleUntil = in.FreshUntil.Add(max(e.Stale, e.Backup))
	}
	return in, nil
}

func (w worker) inspect() Result {
	look := w.lookup
	if !look.Fresh() {
		look.CheckRedis()
	}
	found := look.Found
	if found.Copy.Entry == nil {
		found.Copy = store.Copy{Entry: look.Unchecked()}
	}
	if found.Copy.Entry == nil {
		return w.report(background.Result{Key: look.Key, Absence: w.absence()})
	}
	w.cache.inspected.Set(look.Key, found.Copy.Names)
	return w.report(w.found(found))
}
