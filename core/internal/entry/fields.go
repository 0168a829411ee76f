package entry

import (
	"net/http"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/rfc"
)

// Fields are the changes that a handler made to the response header. Keeping
// changes, not the header, leaves each request its own outer middleware's values.
type Fields []Field

// A Field is one change.
type Field struct {
	Name   string // canonical
	Values []string
	Op     Op
}

// An Op is a kind of change. Its values are part of the stored format.
type Op uint8

// The kinds of change.
const (
	Set Op = iota
	Add
	Delete
)

// Diff returns the changes from before to after, which began as a shallow copy of it.
func Diff(before, after http.Header) Fields {
	var fields Fields
	for name, values := range after {
		old, existed := before[name]
		name = http.CanonicalHeaderKey(name)
		extends := len(old) > 0 && len(values) >= len(old) && slices.Equal(values[:len(old)], old)
		switch {
		case existed && len(old)+len(values) == 0:
		case extends && len(values) > len(old):
			fields = append(fields, Field{name, slices.Clone(values[len(old):]), Add})
		case extends && (&values[0] == &old[0] || !decisive(name)):
		case name == "Vary":
			fields = append(fields, Field{name, slices.Clone(values), Add})
		default:
			fields = append(fields, Field{name, slices.Clone(values), Set})
		}
	}
	for name := range before {
		if _, kept := after[name]; !kept && name != "Vary" {
			fields = append(fields, Field{Name: name, Op: Delete})
		}
	}
	return fields.merged()
}

// decisive reports whether it matters that the handler set the field, even to
// the value that outer middleware had given it.
func decisive(name string) bool { return name == "Content-Encoding" || name == "Cache-Control" }

// merged sorts fields, and joins those whose names were spelt differently.
func (fields Fields) merged() Fields {
	slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	out := fields[:0]
	for _, f := range fields {
		if last := len(out) - 1; last >= 0 && out[last].Name == f.Name {
			out[last] = Field{f.Name, append(out[last].Values, f.Values...), min(out[last].Op, f.Op)}
		} else {
			out = append(out, f)
		}
	}
	return out
}

// Apply makes the changes to h. It shares their values with h, clipped so that
// appending to one copies it.
func (fields Fields) Apply(h http.Header) {
	for i := range fields {
		switch f := &fields[i]; f.Op {
		case Set:
			h[f.Name] = slices.Clip(f.Values)
		case Add:
			h[f.Name] = f.addTo(h[f.Name])
		case Delete:
			delete(h, f.Name)
		}
	}
}

func (f *Field) addTo(lines []string) []string {
	if len(lines) == 0 {
		return slices.Clip(f.Values)
	}
	lines = slices.Clip(lines)
	if f.Name != "Vary" {
		return append(lines, f.Values...)
	}
	for name := range rfc.Members(f.Values) {
		if !rfc.HasMember(lines, name) {
			lines = append(lines, name)
		}
	}
	return lines
}

// Header returns the values that the handler gave, as far as they bear on caching.
func (fields Fields) Header() *rfc.Header {
	h := new(rfc.Header)
	for i := range fields {
		h.Set(fields[i].Name, fields[i].Values)
	}
	return h
}

// Values returns the values given to the canonical name.
func (fields Fields) Values(name string) []string {
	for i := range fields {
		if fields[i].Name == name {
			return fields[i].Values
		}
	}
	return nil
}

// Get returns the first value given to the canonical name, or "".
func (fields Fields) Get(name string) string {
	return rfc.First(fields.Values(name))
}

// Without returns a copy of fields less those whose name drop accepts. It has room for one more.
func (fields Fields) Without(drop func(name string) bool) Fields {
	kept := make(Fields, 0, len(fields)+1)
	for _, f := range fields {
		if !drop(f.Name) {
			kept = append(kept, f)
		}
	}
	return kept
}

// Has reports whether fields change the canonical name.
func (fields Fields) Has(name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name })
}

// Size returns the bytes of text in fields.
func (fields Fields) Size() int {
	n := 0
	for _, f := range fields {
		n += len(f.Name)
		for _, v := range f.Values {
			n += len(v)
		}
	}
	return n
}
