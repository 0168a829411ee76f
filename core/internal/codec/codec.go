// Package codec turns the values of one Go type into bytes and back, whole.
//
// The bytes are MessagePack, which github.com/tinylib/msgp writes and reads.
// This package only says what to write, because the encoders that go through a
// struct by themselves each lose something: encoding/gob a pointer to false and
// an empty slice, fxamacker/cbor a field tagged json:"-", and the MessagePack
// ones a time's location.
package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// maxDepth is how deep a value may be nested. Only a cycle is likely to be deeper.
const maxDepth = 1000

var errTooDeep = fmt.Errorf("it contains itself, or is nested more than %d deep", maxDepth)

// A Codec is for values of type T. It is safe for concurrent use.
type Codec[T any] struct {
	// Shape describes T and its encoding. It differs between two builds in which T has other fields or types.
	Shape string
	// Plain says that copies of a value share nothing that could be changed.
	Plain bool

	root *layout
}

// New returns a Codec, or an error that names the part of T which can't be carried.
func New[T any]() (*Codec[T], error) {
	const version = "1 "
	t, s := reflect.TypeFor[T](), survey{layouts: map[reflect.Type]*layout{}, shape: new(strings.Builder)}
	root, err := s.visit(t, t.String())
	if err != nil {
		return nil, err
	}
	return &Codec[T]{Shape: version + s.shape.String(), Plain: !s.mutable, root: root}, nil
}

// Encode returns v as bytes.
func (c *Codec[T]) Encode(v T) ([]byte, error) {
	var w writer
	w.value(c.root, reflect.ValueOf(&v).Elem(), 0)
	return w.b, w.err
}

// Decode returns a value that shares nothing with b.
func (c *Codec[T]) Decode(b []byte) (T, error) {
	var v, zero T
	r := reader{b: b}
	r.value(c.root, reflect.ValueOf(&v).Elem(), 0)
	if r.err != nil {
		return zero, r.err
	}
	return v, nil
}
