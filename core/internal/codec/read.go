package codec

import (
	"bytes"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/tinylib/msgp/msgp"
)

var errLength = errors.New("a length doesn't fit its type")

// A reader consumes b. After an error it reads zero values.
type reader struct {
	b   []byte
	err error
}

// next reads one item with a function of msgp's.
func next[T any](r *reader, read func([]byte) (T, []byte, error)) (item T) {
	if r.err == nil {
		item, r.b, r.err = read(r.b)
	}
	return item
}

// value sets v, which is zero.
func (r *reader) value(l *layout, v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case r.err != nil:
	case depth > maxDepth:
		r.err = errTooDeep
	case kind == reflect.Bool:
		v.SetBool(next(r, msgp.ReadBoolBytes))
	case kind == reflect.String:
		v.SetString(next(r, msgp.ReadStringBytes))
	case v.CanInt():
		v.SetInt(next(r, msgp.ReadInt64Bytes))
	case v.CanUint():
		v.SetUint(next(r, msgp.ReadUint64Bytes))
	case v.CanFloat():
		v.SetFloat(next(r, msgp.ReadFloat64Bytes))
	case v.CanComplex():
		v.SetComplex(next(r, msgp.ReadComplex128Bytes))
	case l.isTime:
		*v.Addr().Interface().(*time.Time) = r.time()
	case l.methods != nil:
		if b := r.bytes(); r.err == nil {
			r.err = l.methods.unmarshal(v, b)
		}
	case kind == reflect.Struct:
		r.array(len(l.fields))
		for _, f := range l.fields {
			r.value(f.layout, v.Field(f.index), depth+1)
		}
	case kind != reflect.Array && msgp.IsNil(r.b):
		r.b, r.err = msgp.ReadNilBytes(r.b)
	default:
		r.container(l, v, depth+1)
	}
}

func (r *reader) container(l *layout, v reflect.Value, depth int) {
	switch t := v.Type(); {
	case t.Kind() == reflect.Pointer:
		r.array(1)
		v.Set(reflect.New(t.Elem()))
		r.value(l.elem, v.Elem(), depth)
	case t.Kind() == reflect.Map:
		n := r.length(msgp.ReadMapHeaderBytes)
		v.Set(reflect.MakeMapWithSize(t, n))
		for range n {
			key, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			r.value(l.key, key, depth)
			r.value(l.elem, elem, depth)
			v.SetMapIndex(key, elem)
		}
	case isBytes(t):
		v.SetBytes(r.bytes())
	default:
		if t.Kind() == reflect.Array {
			r.array(t.Len())
		} else {
			n := r.length(msgp.ReadArrayHeaderBytes)
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range v.Len() {
			r.value(l.elem, v.Index(i), depth)
		}
	}
}

// length reads a count of items, each of which takes a byte at least.
func (r *reader) length(header func([]byte) (uint32, []byte, error)) int {
	n := next(r, header)
	if r.err == nil && int64(n) > int64(len(r.b)) {
		r.err = errLength
	}
	if r.err != nil {
		return 0
	}
	return int(n)
}

// array reads the start of an array that must have n items.
func (r *reader) array(n int) {
	if r.length(msgp.ReadArrayHeaderBytes) != n && r.err == nil {
		r.err = errLength
	}
}

func (r *reader) bytes() []byte { return bytes.Clone(next(r, msgp.ReadBytesZC)) }

func (r *reader) time() time.Time {
	r.array(5)
	t := time.Unix(next(r, msgp.ReadInt64Bytes), next(r, msgp.ReadInt64Bytes))
	zone, offset, name := next(r, msgp.ReadStringBytes), next(r, msgp.ReadIntBytes), next(r, msgp.ReadStringBytes)
	t = t.In(location(name))
	if _, here := t.Zone(); name == "" || here != offset { // this machine may have other rules
		return t.In(time.FixedZone(zone, offset))
	}
	return t
}

// locations has what time.LoadLocation has read from disk, by name.
var locations sync.Map

// location returns UTC for a name that this machine doesn't know.
func location(name string) *time.Location {
	if known, ok := locations.Load(name); ok {
		return known.(*time.Location)
	}
	loc, err := time.LoadLocation(name)
	if err != nil {
		loc = time.UTC
	}
	locations.Store(name, loc)
	return loc
}
