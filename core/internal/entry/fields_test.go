package entry

import (
	"maps"
	"net/http"
	"reflect"
	"testing"
)

func TestChangesAreReplayedOntoAnotherRequestsHeader(t *testing.T) {
	outer := func(id string) http.Header {
		return http.Header{"X-Id": {id}, "Vary": {"Origin"}, "Cache-Control": {"max-age=" + id}}
	}
	for name, tt := range map[string]struct {
		handler func(http.Header)
		changed http.Header // a missing list is a deletion
	}{
		"nothing":            {func(http.Header) {}, nil},
		"new field":          {func(h http.Header) { h["Link"] = []string{"a", "b"} }, http.Header{"Link": {"a", "b"}}},
		"added line":         {func(h http.Header) { h.Add("X-Id", "x") }, http.Header{"X-Id": {"2", "x"}}},
		"replaced":           {func(h http.Header) { h.Set("X-Id", "x") }, http.Header{"X-Id": {"x"}}},
		"deleted":            {func(h http.Header) { h.Del("X-Id") }, http.Header{"X-Id": nil}},
		"echoed":             {func(h http.Header) { h.Set("X-Id", "1") }, nil},
		"restated directive": {func(h http.Header) { h.Set("Cache-Control", "max-age=1") }, http.Header{"Cache-Control": {"max-age=1"}}},
		"own spelling":       {func(h http.Header) { h["ETag"] = []string{"a"} }, http.Header{"Etag": {"a"}}},
		"respelt":            {func(h http.Header) { h.Del("X-Id"); h["X-ID"] = []string{"x"} }, http.Header{"X-Id": {"x"}}},
		"vary replaced":      {func(h http.Header) { h.Set("Vary", "origin, Accept") }, http.Header{"Vary": {"Origin", "Accept"}}},
		"vary deleted":       {func(h http.Header) { h.Del("Vary") }, nil},
	} {
		before := outer("1")
		after := maps.Clone(before)
		tt.handler(after)
		got, want := outer("2"), outer("2")
		Diff(before, after).Apply(got)
		maps.Copy(want, tt.changed)
		maps.DeleteFunc(want, func(_ string, lines []string) bool { return lines == nil })
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestSuppressedFieldStaysSuppressed(t *testing.T) {
	h := http.Header{}
	Diff(nil, http.Header{"Content-Type": nil}).Apply(h)
	if lines, present := h["Content-Type"]; !present || len(lines) > 0 {
		t.Errorf("got %q; net/http would sniff a type", h)
	}
}

func TestFieldsAreSafeFromTheHeadersAroundThem(t *testing.T) {
	after := http.Header{"Link": {"a"}}
	fields := Diff(nil, after)
	after["Link"][0] = "changed"
	if fields.Get("Link") != "a" {
		t.Error("the handler can change stored fields")
	}
	for _, op := range []Op{Set, Add} {
		roomy := Fields{{"Link", append(make([]string, 0, 4), "a"), op}}
		first, second := http.Header{}, http.Header{}
		roomy.Apply(first)
		roomy.Apply(second)
		first.Add("Link", "first")
		second.Add("Link", "second")
		if first["Link"][1] != "first" {
			t.Errorf("op %d: one request's header reaches another's", op)
		}
	}
	if rest := fields.Without(func(string) bool { return true }); rest.Has("Link") || fields.Size() != len("Linka") {
		t.Error("Without keeps the field, or changes the original")
	}
}
