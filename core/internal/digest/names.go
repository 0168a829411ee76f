package digest

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A JSON object's keys are either the names of fields or, in a map, data such as
// users' names. Nothing in JSON says which, so a key that may be data is hidden.
// That is left to Shown where it can be: keys that share a place share their noise too.
const hidden = "*"

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z_-]{0,39}[0-9]?$`)

// fieldName hides a key that looks like data by itself, such as an id or an address.
func fieldName(key string) string {
	if identifier.MatchString(key) {
		return key
	}
	return hidden
}

// noteMap takes an object at a path, while d has room for places under that.
func (d *Digest) noteMap(path string, object map[string]any) {
	if len(d.Places) >= maxPlaces || len(path) > maxPath || !isMap(object) {
		return
	}
	if d.maps == nil {
		d.maps = map[string]bool{}
	}
	d.maps[path] = true
}

// isMap reports whether all of an object's keys are taken for data: half of them
// don't look like a field's name, or its members are objects with the same keys.
func isMap(object map[string]any) bool {
	odd, alike := 0, len(object) > 1
	var previous map[string]any
	for name, member := range object {
		if !identifier.MatchString(name) {
			odd++
		}
		fields, _ := member.(map[string]any)
		alike = alike && len(fields) > 0 && (previous == nil || maps.EqualFunc(previous, fields, func(_, _ any) bool { return true }))
		previous = fields
	}
	return alike || 2*odd >= len(object)
}

// Shown returns places as they may be shown: without the keys of what looks like a map. Those
// also come and go, so a JSON path ends, hidden, at its first key that one of the answers lacks.
func Shown(places []string, answers ...*Digest) []string {
	shown := slices.Clone(places)
	for i, place := range places {
		if strings.HasPrefix(place, root+".") || strings.HasPrefix(place, root+"[") {
			shown[i] = shownPath(place, answers)
		}
	}
	slices.Sort(shown)
	return slices.Compact(shown)
}

func shownPath(path string, answers []*Digest) string {
	steps := strings.Split(path, ".")
	parent, shown := steps[0], steps[0]
	for _, step := range steps[1:] {
		key := strings.TrimRight(step, "[]")
		switch {
		case slices.ContainsFunc(answers, func(d *Digest) bool { return !d.has(parent + "." + key) }):
			return shown + "." + hidden
		case slices.ContainsFunc(answers, func(d *Digest) bool { return d.maps[parent] }):
			shown += "." + hidden + step[len(key):]
		default:
			shown += "." + step
		}
		parent += "." + step
	}
	return shown
}

// has reports whether d has a place at a JSON path, or under it.
func (d *Digest) has(path string) bool {
	for place := range d.Places {
		if rest, ok := strings.CutPrefix(place, path); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return true
		}
	}
	return false
}
