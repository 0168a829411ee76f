// Package labels remembers the text of tags, for the operator. Entries have only their hashes.
package labels

import (
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/bounded"
	"github.com/seawall/seawall/core/internal/entry"
)

const maxTags, maxLength = 1 << 15, 100

// Tags are the tags that handlers and loaders on this instance have lately given. It is safe for concurrent use.
type Tags struct {
	texts bounded.Cache[entry.Name, string]
}

// New returns an empty Tags.
func New() *Tags { return &Tags{bounded.New[entry.Name, string](maxTags)} }

// Learn notes some tags.
func (t *Tags) Learn(tags []string) {
	for i, name := range entry.Tags(tags) {
		if _, known := t.texts.GetIfPresent(name); !known {
			t.texts.Set(name, shorten(tags[i]))
		}
	}
}

func shorten(tag string) string {
	if len(tag) > maxLength {
		tag = tag[:maxLength] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(tag, "?"))
}

// Among returns the tags that it knows among names, sorted.
func (t *Tags) Among(names []entry.Name) (tags []string) {
	for _, name := range names {
		if tag, known := t.texts.GetIfPresent(name); known {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return tags
}
