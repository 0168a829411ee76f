package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
)

// Invalidate removes the responses for URLs, as clients send them. A path
// covers all its hosts, queries, variants and scopes; a URL with a query, that
// query alone. There are no wildcards: use tags. Call it after the write has
// been committed.
//
// Once it returns nil, no request that starts later gets the old response: at
// once on this instance, and within a second on each that can reach Redis. If
// Redis can't be reached it returns an error, takes effect here, and is
// delivered when Redis returns. Its cost doesn't depend on how much it covers.
func (c *Cache) Invalidate(ctx context.Context, urls ...string) error {
	return c.invalidateURLs(ctx, fleet.Invalidate, urls)
}

// InvalidateTags is Invalidate for the responses that have any of the tags,
// from Tag or from a Cache-Groups header.
func (c *Cache) InvalidateTags(ctx context.Context, tags ...string) error {
	return c.invalidate(ctx, fleet.Invalidate, entry.Tags(tags)...)
}

// InvalidateAll is Invalidate for every response in the namespace.
func (c *Cache) InvalidateAll(ctx context.Context) error {
	return c.invalidate(ctx, fleet.Invalidate, entry.All)
}

// Expire is the soft form of Invalidate: the responses stop being fresh, but
// stay for as long as Logical or StaleIfError may serve them.
func (c *Cache) Expire(ctx context.Context, urls ...string) error {
	return c.invalidateURLs(ctx, fleet.Expire, urls)
}

// ExpireTags is the soft form of InvalidateTags.
func (c *Cache) ExpireTags(ctx context.Context, tags ...string) error {
	return c.invalidate(ctx, fleet.Expire, entry.Tags(tags)...)
}

// ExpireAll is the soft form of InvalidateAll.
func (c *Cache) ExpireAll(ctx context.Context) error {
	return c.invalidate(ctx, fleet.Expire, entry.All)
}

// invalidateURLs carries out the good URLs even if some are bad.
func (c *Cache) invalidateURLs(ctx context.Context, kind fleet.Kind, urls []string) error {
	var names []entry.Name
	var bad error
	rules := c.registry.queryRules()
	for _, s := range urls {
		switch u, err := key.ParseURL(s); {
		case err != nil:
			bad = fmt.Errorf("seawall: invalidate: %w", err)
		case u.RawQuery == "" && !u.ForceQuery:
			names = append(names, key.PathName(u.Path))
		default:
			for _, r := range rules {
				names = append(names, r.URLName(u.Path, u.RawQuery))
			}
		}
	}
	if err := c.invalidate(ctx, kind, slices.Compact(names)...); err != nil {
		return err
	}
	return bad
}

func (c *Cache) invalidate(ctx context.Context, kind fleet.Kind, names ...entry.Name) (err error) {
	records, now := make([]fleet.Record, len(names)), c.clock.Now()
	for i, name := range names {
		records[i] = fleet.Record{Kind: kind, Name: name, At: now}
	}
	if c.fleet != nil {
		if err = c.fleet.Send(ctx, records); err == nil {
			return nil // they came back through the log
		}
		err = fmt.Errorf("seawall: invalidated on this instance only, until Redis is back: %w", err)
		if c.closed() {
			err = errClosed
		}
	}
	for _, r := range records {
		c.apply(r)
	}
	return err
}

// follow takes a record from the fleet's log.
func (c *Cache) follow(r fleet.Record) {
	switch r.Kind {
	case fleet.Invalidate, fleet.Expire:
		c.apply(r)
		c.lag.Observe(c.clock.Now().Sub(max(r.At, 0)), 1)
	case fleet.Member:
		c.topics.joined(r.Topic, uint64(r.Name))
	case fleet.Reset:
		c.memory.Fence() // the log can no longer vouch for the fills in flight
		c.topics.lost()
	default:
		// Memory may hold what was invalidated. Redis doesn't, and refills it.
		c.apply(fleet.Record{Kind: fleet.Invalidate, Name: entry.All})
		c.topics.lost()
	}
}

func (c *Cache) apply(r fleet.Record) {
	c.memory.Invalidate(r.Name, r.Kind == fleet.Expire, min(r.At, c.clock.Now()))
	c.pins.wake()
}
