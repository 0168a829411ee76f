package values

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/store"
)

// Options configure a Group. Only Name is required. The fields about age mean
// what they do in a core.Policy.
type Options struct {
	// Name is the group's own in its cache, and the same on every instance. It is
	// the route that Stats, the metrics and the admin page show.
	Name string

	// TTL is the longest that a value is fresh. Default: 1 min. Negative: nothing is stored.
	TTL time.Duration

	// Jitter is the share of a lifetime, under 1, that may be cut off at random.
	// Default: 0.2. Negative: none.
	Jitter float64

	// Refresh says what callers get while an expired value is loaded again. Default: core.Mutex.
	Refresh core.Refresh

	// EarlyRefresh loads a value in the background when it is asked for shortly
	// before it expires. Default: off.
	EarlyRefresh bool

	// MaxStale is, under core.Logical, how long past its lifetime a value is used
	// while it refreshes. Default: TTL. Negative: not at all.
	MaxStale time.Duration

	// StaleIfError is how long past its lifetime a value is used when the loader
	// fails or can't be called. Default: not at all.
	StaleIfError time.Duration

	// NotFoundTTL takes the place of TTL for ErrNotFound. Default: the lesser of
	// TTL and 2 min. Negative: it is not stored.
	NotFoundTTL time.Duration

	// Exists is asked on a miss. If it reports false, Get returns ErrNotFound and
	// the loader is not called. A bloom.Filter's Has fits. Default: none.
	Exists func(ctx context.Context, key string) bool

	// Audit is the share of hits that are checked against the loader, in the
	// background. Default: a trickle, as in a core.Policy. Negative: none.
	Audit float64
}

func (o *Options) validate() error {
	switch {
	case o.Name == "" || len(o.Name) > 256 || !utf8.ValidString(o.Name):
		return errors.New("values.Options.Name must be UTF-8, of 1 to 256 bytes")
	case o.Refresh != core.Mutex && o.Refresh != core.Logical:
		return fmt.Errorf("values.Options.Refresh is %d; want core.Mutex or core.Logical", o.Refresh)
	}
	return o.ages().Validate("values.Options")
}

func (o *Options) ages() store.Ages {
	return store.Ages{
		TTL: cmp.Or(o.TTL, time.Minute), NotFoundTTL: o.NotFoundTTL, MaxStale: o.MaxStale, StaleIfError: o.StaleIfError,
		Jitter: o.Jitter, Logical: o.Refresh == core.Logical, EarlyRefresh: o.EarlyRefresh,
	}
}
