package notes

import (
	"slices"

	"github.com/seawall/seawall/core/internal/entry"
)

const (
	// MaxTags is the most tags on a stored entry. Notes have at most one more.
	MaxTags = 256
	// maxTableTags is how many of them may come from SQL. Each costs Redis a key.
	maxTableTags = 64
)

// AddTags returns tags with those of more that are new, up to one past MaxTags.
// Those from SQL become coarser instead of too many. It only appends to tags.
func AddTags(tags, more []entry.Name) []entry.Name {
	for _, tag := range more {
		if len(tags) > MaxTags || slices.ContainsFunc(tags, func(have entry.Name) bool { return have.Covers(tag) }) {
			continue
		}
		if tags = append(tags, tag); len(tags) > maxTableTags {
			tags = collapse(tags)
		}
	}
	return tags
}

// collapse puts a table in place of its parts, if there are too many tags. If
// that gains nothing, it puts any table in place of them all.
func collapse(tags []entry.Name) []entry.Name {
	parts, total, largest := map[entry.Name]int{}, 0, entry.AnyTable
	for _, tag := range tags {
		if table, ok := tag.Table(); ok {
			total++
			parts[table]++
			if parts[table] > max(parts[largest], 1) {
				largest = table
			}
		}
	}
	if total == 0 || total <= maxTableTags && len(tags) <= MaxTags {
		return tags
	}
	return append(slices.DeleteFunc(slices.Clone(tags), largest.Covers), largest)
}
