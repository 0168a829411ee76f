package key

import (
	"crypto/sha256"
	"fmt"
)

// MaxValueSize is the most bytes in the key of a cached value.
const MaxValueSize = 128

// ValueRoute returns the start of the keys of a group of values, whose type has the given shape.
func ValueRoute(group, shape string) Route {
	sum := sha256.Sum256(fmt.Appendf(nil, "values %q %q", group, shape))
	return Route(sum[:])
}

// AppendValue appends the key of a value. It has no URL, and its id is its
// scope, so that nothing which lists URLs shows it. A long id is hashed.
func AppendValue(b []byte, route *Route, id string) []byte {
	const noURL, exact, hashed, longest = "h\x00\x00\x00\x00\x00", '=', '#', MaxValueSize - len(Route{}) - 8
	b = append(append(b, route[:]...), noURL...)
	if len(id) > longest {
		var scratch [2048]byte
		sum := sha256.Sum256(appendDigest(scratch[:0], id))
		return append(append(b, 1+sha256.Size, hashed), sum[:]...)
	}
	return append(append(b, byte(1+len(id)), exact), id...)
}
