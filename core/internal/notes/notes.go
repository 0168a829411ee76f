// Package notes collects, through a context, what a response or a value depends
// on while it is being built: its tags, the entries that it includes, and whether
// it has failed.
package notes

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// ContextKey is where a framework's own context keeps the request's.
const ContextKey = "github.com/seawall/seawall"

// Notes are what a handler or a loader has said through its context.
type Notes struct {
	Tags   []entry.Name
	Labels []string // the text of the first of its own tags
	Failed bool
	Limit
}

// A Limit is how long what includes other entries may be used. It is zero if it includes none.
type Limit struct {
	Expires    time.Time // when the first of them stops being fresh
	StaleUntil time.Time // when one of them may no longer be served
	Unsettled  bool      // one of them may hold data from before its invalidation
}

// A Book takes notes from any goroutine. A nil Book drops them.
type Book struct {
	// Admitted says that the work holds a slot at the origin, or needs none, and
	// so must not wait for one for the values that it loads.
	Admitted atomic.Bool
	// Auditing is set, before the work begins, if that is part of an audit.
	Auditing *Audit

	strays *Strays
	began  uint64 // their count then

	mu    sync.Mutex
	notes Notes
}

type bookKey struct{}

// With returns a copy of ctx whose notes go to b.
func With(ctx context.Context, b *Book) context.Context { return context.WithValue(ctx, bookKey{}, b) }

// Of returns the Book of the work that has made a request, or nil.
func Of(r *http.Request) *Book { return in(r.Context()) }

// From returns the Book of a context, which may be a framework's own, or nil.
func From(ctx context.Context) *Book {
	if b := in(ctx); b != nil {
		return b
	}
	if request := behind(ctx); request != nil {
		return in(request)
	}
	return nil
}

func in(ctx context.Context) *Book {
	b, _ := ctx.Value(bookKey{}).(*Book)
	return b
}

// behind returns the request's context, if ctx is a framework's own and hides that.
func behind(ctx context.Context) context.Context {
	if request, ok := ctx.Value(ContextKey).(context.Context); ok {
		return request
	}
	// A *gin.Context returns itself for this key. It lacks ours if the cache is mounted round its whole engine.
	if c := reflect.Indirect(reflect.ValueOf(ctx.Value("_gin-gonic/gin/contextkey"))); c.Kind() == reflect.Struct {
		if r, ok := reflect.TypeAssert[*http.Request](c.FieldByName("Request")); ok && r != nil {
			return r.Context()
		}
	}
	return nil
}

// IsAdmitted reports false of a nil Book.
func (b *Book) IsAdmitted() bool { return b != nil && b.Admitted.Load() }

// Add takes more notes.
func (b *Book) Add(more Notes) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	n := &b.notes
	n.Tags, n.Failed = AddTags(n.Tags, more.Tags), n.Failed || more.Failed
	n.Labels = append(n.Labels, more.Labels[:min(len(more.Labels), MaxTags-len(n.Labels))]...)
	n.Limit = Limit{earlier(n.Expires, more.Expires), earlier(n.StaleUntil, more.StaleUntil), n.Unsettled || more.Unsettled}
}

// Include notes that the work is built from e, whose times are on c, and so ends with it.
func (b *Book) Include(e *entry.Entry, c clock.Clock) {
	if b == nil {
		return
	}
	n := Notes{Tags: e.Names}
	if !e.Is(entry.Pinned) || e.Is(entry.Unsettled) {
		n.Limit = Limit{c.Wall(e.Expires), c.Wall(e.Expires.Add(e.Stale)), e.Is(entry.Unsettled)}
	}
	b.Add(n)
}

// Read returns the notes so far.
func (b *Book) Read() Notes {
	strays, failed := b.strays.since(b.began)
	b.mu.Lock()
	defer b.mu.Unlock()
	notes := b.notes
	notes.Labels = slices.Clip(notes.Labels)
	notes.Tags, notes.Failed = AddTags(slices.Clip(notes.Tags), strays), notes.Failed || failed
	return notes
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
