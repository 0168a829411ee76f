package observe

import (
	"context"
	"sync/atomic"
)

// A Tracer tells a tracing library what the cache does.
type Tracer interface {
	// Request describes how a request ended, on its own span.
	Request(ctx context.Context, route string, e Request)
	// Value does so for a Get, of which one span may have many.
	Value(ctx context.Context, group string, e Request)
	// Cause returns what starts the spans of the background work that ctx has prompted.
	Cause(ctx context.Context) Cause
}

// A Cause starts a span for some kind of background work.
type Cause func(ctx context.Context, kind string) (_ context.Context, end func(Ended))

// Ended is how background work went.
type Ended struct {
	Route  string
	Status int
	Err    error
}

// Tracing holds a cache's Tracer. Without one, its methods do nothing.
type Tracing struct{ tracer atomic.Pointer[Tracer] }

// Use has t told from now on.
func (g *Tracing) Use(t Tracer) { g.tracer.Store(&t) }

// On reports whether there is a Tracer.
func (g *Tracing) On() bool { return g.tracer.Load() != nil }

// Request is as in Tracer.
func (g *Tracing) Request(ctx context.Context, route string, e Request) {
	if t := g.tracer.Load(); t != nil {
		(*t).Request(ctx, route, e)
	}
}

// Value is as in Tracer.
func (g *Tracing) Value(ctx context.Context, group string, e Request) {
	if t := g.tracer.Load(); t != nil {
		(*t).Value(ctx, group, e)
	}
}

// Cause is as in Tracer.
func (g *Tracing) Cause(ctx context.Context) Cause {
	if t := g.tracer.Load(); t != nil {
		return (*t).Cause(ctx)
	}
	return untraced
}

func untraced(ctx context.Context, _ string) (context.Context, func(Ended)) {
	return ctx, func(Ended) {}
}
