package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/tasks"
)

// Invalidate removes the responses for URLs, as clients send them. A path
// covers all its hosts, queries, variants and scopes; a URL with a query, that
// query alone. Paths that differ only in case, or in doubled or trailing
// slashes, go together. A wildcard is an error: use tags. Call it after the
// write has been committed.
//
// Once it returns nil, no request that starts later gets the old response: at
// once on this instance, and within a second on each that can reach Redis. If
// Redis can't be reached it returns an error, takes effect here, and is
// delivered when Redis returns. It goes ahead even if ctx has ended, and its
// cost doesn't depend on how much it covers.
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
	for _, s := range urls {
		more, err := c.urls.Parse(s)
		names = append(names, more...)
		if err != nil {
			bad = fmt.Errorf("seawall: invalidate: %w", err)
		}
	}
	if err := c.invalidate(ctx, kind, slices.Compact(names)...); err != nil {
		return err
	}
	return bad
}

func (c *Cache) invalidate(ctx context.Context, kind fleet.Kind, names ...entry.Name) error {
	switch err := c.store.Invalidate(ctx, kind, names...); {
	case err == nil:
		return nil
	case c.tasks.Closed():
		return tasks.ErrClosed
	default:
		return fmt.Errorf("seawall: invalidated on this instance only, until Redis is back: %w", err)
	}
}
