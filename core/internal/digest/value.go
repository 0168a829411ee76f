package digest

import (
	"encoding"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// OfValue returns the Digest of a cached value, whose places are the paths of its fields.
func OfValue(v reflect.Value) *Digest {
	d := &Digest{Places: map[string]uint64{status: http.StatusOK}}
	d.addValue("value", 0, v)
	d.Exact += d.Sum()
	return d
}

func (d *Digest) addValue(path string, position uint64, v reflect.Value) {
	if t, ok := reflect.TypeAssert[time.Time](v); ok {
		d.add(path, position, strconv.FormatBool(t.IsZero()))
		d.Exact += mix(position, t.UTC().String())
		return
	}
	if text, ok := ownEncoding(v); ok {
		d.add(path, position, string(text))
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			d.addValue(path, position, v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				d.addValue(path+"."+field.Name, position, v.Field(i))
			} else if field.Anonymous {
				d.addFields(path, position, v.Field(i))
			}
		}
	case reflect.Map:
		elements := map[string]reflect.Value{}
		for key, element := range v.Seq2() {
			elements[fmt.Sprint(key)] = element
		}
		for _, key := range slices.Sorted(maps.Keys(elements)) {
			d.addValue(path+".*", mix(position, key), elements[key])
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			d.addValue(path+"[]", mix(position, strconv.Itoa(i)), v.Index(i))
		}
	default:
		d.add(path, position, fmt.Sprint(v))
	}
}

// addFields takes the exported fields of an embedded struct whose own type is unexported.
func (d *Digest) addFields(path string, position uint64, v reflect.Value) {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return
	}
	for i := range v.NumField() {
		if field := v.Type().Field(i); field.IsExported() {
			d.addValue(path+"."+field.Name, position, v.Field(i))
		}
	}
}

// ownEncoding returns bytes as they are, and a type that encodes itself as it does that.
func ownEncoding(v reflect.Value) ([]byte, bool) {
	if v.Kind() == reflect.Pointer {
		return nil, false
	}
	if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
		return v.Bytes(), true
	}
	addressable := reflect.New(v.Type())
	addressable.Elem().Set(v)
	switch own := addressable.Interface().(type) {
	case encoding.BinaryMarshaler:
		b, err := own.MarshalBinary()
		return b, err == nil
	case encoding.TextMarshaler:
		b, err := own.MarshalText()
		return b, err == nil
	}
	return nil, false
}
