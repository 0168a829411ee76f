package core

import (
	"context"
	"slices"
	"sync"

	"github.com/seawall/seawall/core/internal/entry"
)

const maxTags = 256

// Tag gives tags to the response that a handler is building, for
// InvalidateTags and ExpireTags. Ctx is the request's context, or a
// *gin.Context. A response with more than 256 tags is not stored. Outside a
// cached request, Tag does nothing.
func Tag(ctx context.Context, tags ...string) {
	if request, ok := ctx.Value(ContextKey).(context.Context); ok {
		ctx = request
	}
	if set, ok := ctx.Value(tagsKey{}).(*tagSet); ok {
		set.add(entry.Tags(tags))
	}
}

type tagsKey struct{}

// A tagSet may be added to from any of a handler's goroutines.
type tagSet struct {
	mu    sync.Mutex
	names []entry.Name // at most one too many
}

func (t *tagSet) add(names []entry.Name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		if len(t.names) <= maxTags && !slices.Contains(t.names, name) {
			t.names = append(t.names, name)
		}
	}
}

func (t *tagSet) list() []entry.Name {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.names)
}

func (t *tagSet) overflowed() bool { return len(t.list()) > maxTags }
