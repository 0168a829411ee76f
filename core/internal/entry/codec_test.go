package entry

import (
	"errors"
	"net/http"
	"reflect"
	"testing"
	"time"
)

var samples = map[string]*Entry{
	"page": {
		Status: 200, Flags: Public | MadeETag, Age: 1 << 30 * time.Second, Cost: 25 * time.Millisecond, Body: []byte("\x00body"),
		Fields: Fields{{"Link", []string{"a", "", "b"}, Add}, {"Content-Type", nil, Set}, {"Server", nil, Delete}},
	},
	"empty": {Status: 204, Fields: Fields{}, Body: []byte{}},
	"index": {Vary: []string{"Accept", "X-A"}, Fields: Fields{}, Body: []byte{}},
}

func TestEntriesSurviveTheCodec(t *testing.T) {
	for name, e := range samples {
		b := e.Append([]byte("frame"))
		if got, err := Decode(b[len("frame"):]); err != nil || !reflect.DeepEqual(got, e) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestDamagedEntriesAreRefused(t *testing.T) {
	whole := samples["page"].Append(nil)
	damaged := [][]byte{
		append(whole[:len(whole):len(whole)], 0),
		(&Entry{Status: 103}).Append(nil),
		(&Entry{Status: 1000}).Append(nil),
		(&Entry{Status: 200, Age: -time.Second}).Append(nil),
		(&Entry{Status: 200, Fields: Fields{{Op: Delete + 1}}}).Append(nil),
		[]byte("\x00\x00\x00\x00\x08\x00" + "\xff\xff\xff\xff\xff\x7f\x00\x00"), // a count far beyond the input
		[]byte("\x00\x00\x00\x00\x04\x00" + "\x00\x00\x00\x00"),                 // a byte after the last field
	}
	for n := range whole {
		damaged = append(damaged, whole[:n])
	}
	for _, b := range damaged {
		if e, err := Decode(b); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%q decodes as %+v, %v", b, e, err)
		}
	}
}

// Any bytes are refused, or make an entry that survives another trip.
func FuzzDecode(f *testing.F) {
	for _, e := range samples {
		f.Add(e.Append(nil))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		e, err := Decode(b)
		if err != nil {
			return
		}
		if e.Age < 0 || e.Cost < 0 || e.Fields.Size()+len(e.Body) > len(b) {
			t.Errorf("%q decodes as %+v", b, e)
		}
		e.Fields.Apply(http.Header{})
		if again, err := Decode(e.Append(nil)); err != nil || !reflect.DeepEqual(again, e) {
			t.Errorf("%+v comes back as %+v, %v", e, again, err)
		}
	})
}
