// Package ask connects an Exists hook with the request or the Get that asks it,
// through the context that it is given.
package ask

import (
	"context"

	"github.com/seawall/seawall/core/internal/fleet"
)

// An Asker belongs to one goroutine. The zero value is ready to use.
type Asker struct {
	allowance *fleet.Allowance
	watchers  []func(status int)
}

type askerKey struct{}

// Context returns the context for the hook, which may spend the given time with Redis.
func (a *Asker) Context(ctx context.Context, allowance *fleet.Allowance) context.Context {
	a.allowance = allowance
	return context.WithValue(ctx, askerKey{}, a)
}

// Answered tells the watchers the status that came from the origin or the cache.
func (a *Asker) Answered(status int) {
	for _, answered := range a.watchers {
		answered(status)
	}
}

// Allowance returns the asker's time with Redis, or a full one outside a hook.
func Allowance(ctx context.Context) *fleet.Allowance {
	if a, ok := ctx.Value(askerKey{}).(*Asker); ok {
		return a.allowance
	}
	return new(fleet.Allowance)
}

// Watch has answered called with the asker's answer. It reports false outside a hook.
func Watch(ctx context.Context, answered func(status int)) bool {
	a, ok := ctx.Value(askerKey{}).(*Asker)
	if ok {
		a.watchers = append(a.watchers, answered)
	}
	return ok
}
