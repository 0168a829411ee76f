package codec

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A layout says what the values of one type are made of.
type layout struct {
	key, elem *layout // of a map, and of a pointer, array or slice
	fields    []field // of a struct
	isTime    bool
	methods   *methods // of an opaque struct
}

type field struct {
	index int
	*layout
}

// A survey goes through a type and all that it contains.
type survey struct {
	layouts map[reflect.Type]*layout
	shape   *strings.Builder
	mutable bool // there is a pointer, a slice or a map, or may be
}

// visit returns t's layout, or an error that names the part which can't be carried. Path is t's own name.
func (s *survey) visit(t reflect.Type, path string) (l *layout, err error) {
	fmt.Fprintf(s.shape, "%v %v(", t, t.Kind())
	defer s.shape.WriteByte(')')
	if l = s.layouts[t]; l != nil {
		return l, nil
	}
	l = &layout{isTime: t == reflect.TypeFor[time.Time]()}
	s.layouts[t] = l

	switch t.Kind() {
	case reflect.Struct:
		if l.isTime {
			break
		}
		if l.methods = methodsOf(t); l.methods != nil {
			s.mutable = true
			break
		}
		l.fields, err = s.visitFields(t, path)
	case reflect.Pointer:
		s.mutable = true
		l.elem, err = s.visit(t.Elem(), path)
	case reflect.Array:
		fmt.Fprint(s.shape, t.Len())
		l.elem, err = s.visit(t.Elem(), path+"[]")
	case reflect.Map:
		if l.key, err = s.visit(t.Key(), path+"[key]"); err != nil {
			break
		}
		fallthrough
	case reflect.Slice:
		s.mutable = true
		l.elem, err = s.visit(t.Elem(), path+"[]")
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Uintptr:
		err = fmt.Errorf("%s is of kind %v, which can't be stored", path, t.Kind())
	}
	return l, err
}

func (s *survey) visitFields(t reflect.Type, path string) (fields []field, _ error) {
	for f := range t.Fields() {
		switch name := path + "." + f.Name; {
		case f.Name == "_":
		// The exported fields of an embedded struct can be set even if its own name is unexported.
		case f.IsExported(), f.Anonymous && f.Type.Kind() == reflect.Struct && !opaque(f.Type):
			s.shape.WriteString(f.Name + " ")
			l, err := s.visit(f.Type, name)
			if err != nil {
				return nil, err
			}
			fields = append(fields, field{f.Index[0], l})
		default:
			return nil, fmt.Errorf("%s is unexported, so it can't be stored", name)
		}
	}
	return fields, nil
}

// opaque reports whether a struct shows nothing of what it holds, as big.Int doesn't.
func opaque(t reflect.Type) bool {
	return t.NumField() > 0 && !slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.IsExported() || f.Anonymous })
}

// methods are an opaque struct's own way to bytes and back. Those of any other
// type are not used: they may be an embedded field's, or leave out what JSON does.
type methods struct {
	marshal   func(v reflect.Value) ([]byte, error)
	unmarshal func(v reflect.Value, b []byte) error
}

type (
	asBinary interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
	asGob interface {
		gob.GobEncoder
		gob.GobDecoder
	}
	asText interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
)

func methodsOf(t reflect.Type) *methods {
	if !opaque(t) {
		return nil
	}
	switch reflect.New(t).Interface().(type) {
	case asBinary:
		return bind(asBinary.MarshalBinary, asBinary.UnmarshalBinary)
	case asGob:
		return bind(asGob.GobEncode, asGob.GobDecode)
	case asText:
		return bind(asText.MarshalText, asText.UnmarshalText)
	}
	return nil
}

func bind[M any](marshal func(M) ([]byte, error), unmarshal func(M, []byte) error) *methods {
	return &methods{
		func(v reflect.Value) ([]byte, error) { return marshal(v.Addr().Interface().(M)) },
		func(v reflect.Value, b []byte) error { return unmarshal(v.Addr().Interface().(M), b) },
	}
}
