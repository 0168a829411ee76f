// Package values caches Go values, with the defences that package core gives
// responses. A Group has one loader, and Get calls it only when no instance has
// the value or is already loading it:
//
//	products, err := values.New(cache, values.Options{Name: "products", TTL: time.Hour}, loadProduct)
//	...
//	p, err := products.Get(r.Context(), id)
//
// A cached page or value that is built from a value ends with it, so after a
// write, products.Invalidate(ctx, id) is all that it takes.
package values

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/audit"
	"github.com/seawall/seawall/core/internal/codec"
	"github.com/seawall/seawall/core/internal/digest"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/load"
)

var (
	// ErrNotFound says that a key has no value. A loader returns it, perhaps
	// wrapped, and unlike any other error it is cached.
	ErrNotFound = load.ErrNotFound

	// ErrBusy says that the origin has no room for a load, and that there is no
	// stale copy which may be used.
	ErrBusy = load.ErrBusy
)

// A Group is the values of one loader. It is safe for concurrent use.
type Group[T any] struct {
	entries *load.Group
	codec   *codec.Codec[T]
	hub     link.Hub
}

// New returns a Group, or an error that names a bad option, or the field of T
// that can't be stored: one that is unexported, an interface, a func or a channel.
//
// One call of loader may serve every caller in the fleet. So its context has none
// of a caller's values but the OpenTelemetry span, and whatever selects a value,
// such as a tenant, belongs in the key. That context takes core.Tag and core.Fail,
// and ends after Origin.FillTimeout. Pass it to any Get in the loader.
func New[T any](c *core.Cache, o Options, loader func(ctx context.Context, key string) (T, error)) (*Group[T], error) {
	switch {
	case c == nil:
		return nil, errors.New("seawall: values: the cache is nil")
	case loader == nil:
		return nil, errors.New("seawall: values: the loader is nil")
	}
	if err := o.validate(); err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	audits, err := audit.RateOf(o.Audit, "values.Options")
	if err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	coder, err := codec.New[T]()
	if err != nil {
		return nil, fmt.Errorf("seawall: values: %w", err)
	}

	g := &Group[T]{codec: coder, hub: link.Of(c)}
	cfg := load.Config{Name: o.Name, Shape: coder.Shape, Rules: o.ages().Rules(), Exists: o.Exists, Audit: audits, Digest: g.digest}
	cfg.Rules.Decode = g.decodeForAll
	cfg.Load = func(ctx context.Context, key string) ([]byte, error) {
		v, err := loader(ctx, key)
		if err != nil {
			return nil, err
		}
		return g.encode(v)
	}
	if g.entries, err = g.hub.Groups().New(cfg); err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	return g, nil
}

// Get returns the value for key, as a copy that is the caller's own. The error
// is ErrNotFound, ErrBusy, the loader's or ctx's. If the loader panics, so does
// the Get that called it. A load goes on for others after ctx has ended.
//
// Ctx may be a *gin.Context. If it is a cached handler's or a loader's, what
// that builds has the value's tags, and is fresh for no longer than the value.
// After any error but ErrNotFound it is a failure, as after core.Fail.
func (g *Group[T]) Get(ctx context.Context, key string) (v T, err error) {
	e, err := g.entries.Get(ctx, key)
	if err != nil {
		return v, err
	}
	if e.Status != http.StatusOK {
		return v, ErrNotFound
	}
	if shared, ok := e.Decoded.(*plain[T]); ok {
		return shared.value, nil
	}
	return g.decode(e.Body)
}

// Invalidate removes the values for keys, and all that was built from them. Call
// it after the write has been committed, also for a key that was not found. It
// promises what core.Cache.Invalidate does.
func (g *Group[T]) Invalidate(ctx context.Context, keys ...string) error {
	names := make([]entry.Name, len(keys))
	for i, key := range keys {
		names[i] = entry.ValueName(g.entries.Name, key)
	}
	return g.hub.Invalidate(ctx, names...)
}

func (g *Group[T]) encode(v T) ([]byte, error) {
	b, err := g.codec.Encode(v)
	if err != nil {
		return nil, fmt.Errorf("seawall: a value of %s can't be stored: %w", g.entries.Name, err)
	}
	return slices.Clone(b), nil // without the room that it had to grow
}

func (g *Group[T]) decode(b []byte) (T, error) {
	v, err := g.codec.Decode(b)
	if err != nil {
		err = fmt.Errorf("seawall: a value of %s can't be read back: %w", g.entries.Name, err)
	}
	return v, err
}

func (g *Group[T]) digest(b []byte) *digest.Digest {
	v, _ := g.decode(b) // decodeForAll has read it before
	return digest.OfValue(reflect.ValueOf(&v).Elem())
}

// decodeForAll checks that b can be read, and returns its value if assigning that makes a copy.
func (g *Group[T]) decodeForAll(b []byte) (_ entry.Decoded, err error) {
	defer func() { // a type's own method may not expect what another build has written
		if v := recover(); v != nil {
			err = fmt.Errorf("seawall: reading back a value of %s panicked: %v", g.entries.Name, v)
		}
	}()
	v, err := g.decode(b)
	if err != nil || !g.codec.Plain {
		return nil, err
	}
	return &plain[T]{v, int(reflect.TypeFor[T]().Size()) + len(b)}, nil
}

// plain is a value without pointers, slices or maps.
type plain[T any] struct {
	value T
	size  int
}

func (p *plain[T]) Size() int { return p.size }
