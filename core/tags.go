package core

import (
	"context"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
)

// Tag gives tags to the response that a handler is building, for
// InvalidateTags and ExpireTags. Ctx is the request's context, or a
// *gin.Context. A response with more than 256 tags is not stored. Outside a
// cached request, Tag does nothing.
func Tag(ctx context.Context, tags ...string) {
	notes.From(ctx).Add(notes.Notes{Tags: entry.Tags(tags), Labels: tags})
}

// Fail says that the response which a handler is building is a failure, whatever
// its status: a query has failed, say, and the page makes do without. The
// response is not stored, and counts as an error of the origin. The client gets a
// stale copy in its place if the policy allows one and nothing has been flushed.
// Ctx is as for Tag.
func Fail(ctx context.Context) { notes.From(ctx).Add(notes.Notes{Failed: true}) }
