package capture

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
)

func TestRunReturnsWhatTheHandlerDidAndSendsNothing(t *testing.T) {
	r, c := newRecorder(nil)
	ctx, cancel := context.WithCancel(t.Context())
	got := r.Run(func(w http.ResponseWriter, r *http.Request) Unwritten {
		notes.From(r.Context()).Add(notes.Notes{Tags: []entry.Name{1, 2, 1}})
		w.WriteHeader(http.StatusGone)
		write(w, "ab")
		cancel()
		return Unwritten{}
	}, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	if got.Status != http.StatusGone || string(got.Body) != "ab" || !got.Written || !got.Broken || !slices.Equal(got.Tags, []entry.Name{1, 2}) {
		t.Errorf("got %+v", got)
	}
	if c.Body.Len() > 0 {
		t.Errorf("the client has %q", c.Body)
	}
}

func TestUnwrittenResponseHasTheStatusThatItsFrameworkWillGiveIt(t *testing.T) {
	for name, tt := range map[string]struct {
		left    Unwritten
		header  string
		status  int
		written bool
	}{
		"nothing":           {Unwritten{}, "X-A", 200, false},
		"a status":          {Unwritten{Status: 404}, "X-A", 404, false},
		"an error":          {Unwritten{IsError: true}, "Etag", 500, false},
		"an empty document": {Unwritten{Unrepeatable: true}, "Etag", 200, true},
	} {
		r, _ := newRecorder(nil)
		got := r.Run(func(w http.ResponseWriter, _ *http.Request) Unwritten {
			w.Header().Set(tt.header, "1")
			return tt.left
		}, httptest.NewRequest(http.MethodGet, "/", nil))
		if got.Status != tt.status || got.Written != tt.written || !got.Fields.Has(tt.header) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
