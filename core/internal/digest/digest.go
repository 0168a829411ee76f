// Package digest says where two responses, or two Go values, differ. It keeps
// the name and a hash of each of their places, and none of their values.
package digest

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/seawall/seawall/core/internal/entry"
)

const (
	maxPlaces, maxPath = 128, 200
	maxJSON            = 1 << 20  // a longer body is one place
	maxUnzipped        = 16 << 20 // the rest of a compressed body is not compared

	status, body = "the status", "the body"
	root         = "$" // of a JSON path
)

// A Digest stands for one answer. Its hashes are the same on every instance.
type Digest struct {
	// Exact covers all of the answer.
	Exact uint64
	// Places are the status, each header, and the body or each JSON path in it.
	// Their hashes leave out what reads as a time or a date.
	Places map[string]uint64
	// Fractions covers the times that have a fraction of a second.
	Fractions uint64

	maps map[string]bool // the paths of the objects whose keys are taken for data
}

// Stored returns d without what only Shown needs, which can have that from the other answer.
func (d *Digest) Stored() Digest {
	return Digest{Exact: d.Exact, Places: d.Places, Fractions: d.Fractions}
}

// Differences returns the places where a and b differ, sorted.
func Differences(a, b *Digest) (places []string) {
	if a.Places[status] != b.Places[status] {
		return []string{status} // all else follows from that
	}
	for place, hash := range a.Places {
		if b.Places[place] != hash {
			places = append(places, place)
		}
	}
	for place := range b.Places {
		if _, both := a.Places[place]; !both {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return places
}

// Sum covers all of d's places.
func (d *Digest) Sum() (sum uint64) {
	for place, hash := range d.Places {
		sum += mix(hash, place)
	}
	return sum
}

// Exact returns the Exact of e's Digest, which costs much less than the rest.
func Exact(e *entry.Entry) uint64 {
	sum := sha256.Sum256(e.Body)
	exact := binary.BigEndian.Uint64(sum[:]) + uint64(e.Status)
	for _, f := range e.Fields {
		if compared(f.Name) {
			exact += mix(mix(0, f.Name), strings.Join(f.Values, "\n"))
		}
	}
	return exact
}

// compared reports whether a header is part of the page. The others tell the
// time, say how to cache it, or follow from the body.
func compared(header string) bool {
	switch header {
	case "Date", "Expires", "Last-Modified", "Cache-Control", "Cdn-Cache-Control", "Cache-Status", "Set-Cookie",
		"Etag", "Content-Length", "Content-Type", "Content-Encoding", "Vary":
		return false
	}
	return true
}

// Of returns the Digest of a response.
func Of(e *entry.Entry) *Digest {
	d := &Digest{Exact: Exact(e), Places: map[string]uint64{status: uint64(e.Status)}}
	for _, f := range e.Fields {
		if compared(f.Name) {
			d.add("the header "+f.Name, 0, strings.Join(f.Values, "\n"))
		}
	}
	text := e.Body
	if e.Fields.Get("Content-Encoding") == "gzip" {
		if unzip, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
			text, _ = io.ReadAll(io.LimitReader(unzip, maxUnzipped)) // what could be read is compared
		}
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if len(text) <= maxJSON && json.Valid(text) && decoder.Decode(&tree) == nil {
		d.addJSON(root, 0, tree)
	} else {
		d.add(body, 0, string(text))
	}
	return d
}

// addJSON takes a node. All elements of an array have one path, and position tells them apart.
func (d *Digest) addJSON(path string, position uint64, node any) {
	switch node := node.(type) {
	case map[string]any:
		if len(node) == 0 {
			d.add(path, position, "{}")
		}
		d.noteMap(path, node)
		for _, name := range slices.Sorted(maps.Keys(node)) { // the order decides which paths are past maxPlaces
			d.addJSON(path+"."+fieldName(name), mix(position, name), node[name])
		}
	case []any:
		if len(node) == 0 {
			d.add(path, position, "[]")
		}
		for i, child := range node {
			d.addJSON(path+"[]", mix(position, strconv.Itoa(i)), child)
		}
	default:
		d.add(path, position, fmt.Sprint(node))
	}
}

// add counts text towards a place, whatever the order of the calls.
func (d *Digest) add(place string, position uint64, text string) {
	if _, known := d.Places[place]; !known && (len(d.Places) >= maxPlaces || len(place) > maxPath) {
		place = body
	}
	hash := position
	for text != "" {
		before, reading, after := cutTime(text)
		hash, text = mix(hash, before), after
		if strings.Contains(reading, ":") && strings.Contains(reading, ".") {
			d.Fractions += mix(position, reading)
		}
	}
	d.Places[place] += mix(hash, "")
}

var timeOrDate = regexp.MustCompile(`^(?i:\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?|\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}|` +
	`\d\d? (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* \d{4}|\d+ ?[a-z]+ ago)`)

// cutTime cuts text round its first time, date or "5 minutes ago".
func cutTime(text string) (before, reading, after string) {
	const longest = 40
	digit := func(i int) bool { return i >= 0 && '0' <= text[i] && text[i] <= '9' }
	for i := range len(text) {
		if digit(i) && !digit(i-1) {
			if reading = timeOrDate.FindString(text[i:min(i+longest, len(text))]); reading != "" {
				return text[:i], reading, text[i+len(reading):]
			}
		}
	}
	return text, "", ""
}

// mix is FNV-1a, going on from an earlier hash, and stirred so that its results can be added up.
func mix(hash uint64, text string) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211
	hash ^= offset
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * prime
	}
	hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
	return hash ^ hash>>29
}
