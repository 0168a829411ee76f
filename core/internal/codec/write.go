package codec

import (
	"reflect"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// A writer appends values to b. After an error it does nothing.
type writer struct {
	b   []byte
	err error
}

// value appends v, which is addressable.
func (w *writer) value(l *layout, v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case w.err != nil:
	case depth > maxDepth:
		w.err = errTooDeep
	case kind == reflect.Bool:
		w.b = msgp.AppendBool(w.b, v.Bool())
	case kind == reflect.String:
		w.b = msgp.AppendString(w.b, v.String())
	case v.CanInt():
		w.b = msgp.AppendInt64(w.b, v.Int())
	case v.CanUint():
		w.b = msgp.AppendUint64(w.b, v.Uint())
	case v.CanFloat():
		w.b = msgp.AppendFloat64(w.b, v.Float())
	case v.CanComplex():
		w.b = msgp.AppendComplex128(w.b, v.Complex())
	case l.isTime:
		w.time(*v.Addr().Interface().(*time.Time))
	case l.methods != nil:
		var b []byte
		b, w.err = l.methods.marshal(v)
		w.b = msgp.AppendBytes(w.b, b)
	case kind == reflect.Struct:
		w.b = msgp.AppendArrayHeader(w.b, uint32(len(l.fields)))
		for _, f := range l.fields {
			w.value(f.layout, v.Field(f.index), depth+1)
		}
	case kind != reflect.Array && v.IsNil():
		w.b = msgp.AppendNil(w.b)
	default:
		w.container(l, v, depth+1)
	}
}

func (w *writer) container(l *layout, v reflect.Value, depth int) {
	switch t := v.Type(); {
	case t.Kind() == reflect.Pointer: // as an array of one, since it may point to nil
		w.b = msgp.AppendArrayHeader(w.b, 1)
		w.value(l.elem, v.Elem(), depth)
	case t.Kind() == reflect.Map:
		w.b = msgp.AppendMapHeader(w.b, uint32(v.Len()))
		key, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for entry := v.MapRange(); entry.Next(); {
			key.SetIterKey(entry)
			elem.SetIterValue(entry)
			w.value(l.key, key, depth)
			w.value(l.elem, elem, depth)
		}
	case isBytes(t):
		w.b = msgp.AppendBytes(w.b, v.Bytes())
	default:
		w.b = msgp.AppendArrayHeader(w.b, uint32(v.Len()))
		for i := range v.Len() {
			w.value(l.elem, v.Index(i), depth)
		}
	}
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// time appends the instant, its zone, and the name of its location unless that is a fixed zone.
func (w *writer) time(t time.Time) {
	zone, offset := t.Zone()
	var location string
	if start, end := t.ZoneBounds(); !start.IsZero() || !end.IsZero() || t.Location() == time.UTC || t.Location() == time.Local {
		location = t.Location().String()
	}
	w.b = msgp.AppendInt(msgp.AppendInt64(msgp.AppendArrayHeader(w.b, 5), t.Unix()), t.Nanosecond())
	w.b = msgp.AppendString(msgp.AppendInt(msgp.AppendString(w.b, zone), offset), location)
}
