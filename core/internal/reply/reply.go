// Package reply writes the cache's answers: a stored response, or a refusal.
package reply

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/rfc"
)

// Entry answers r with e, whole or in part, as r's traits ask. It allocates
// nothing for a plain GET. Of an Unwritten entry it only sets the header.
func Entry(w http.ResponseWriter, r *http.Request, traits key.Traits, e *entry.Entry, now clock.Time, status Status) {
	h := w.Header()
	e.Fields.Apply(h)
	h["Cache-Status"], h["Age"] = after(e.Fields, status), Age(e.AgeAt(now))
	if traits&key.Scoped != 0 {
		Private(h)
	}

	switch {
	case e.Is(entry.Unwritten):
	case traits&key.Conditional != 0 && Matches(r, e.Status, e.Fields):
		NotModified(w)
	case r.Method == http.MethodHead:
		head(w, e)
	case traits&key.Ranged != 0 && e.Status == http.StatusOK && rfc.HasMember(e.Fields.Values("Accept-Ranges"), "bytes"):
		modified, _ := http.ParseTime(e.Fields.Get("Last-Modified"))
		delete(h, "Content-Length")
		http.ServeContent(w, r, "", modified, bytes.NewReader(e.Body))
	default:
		w.WriteHeader(e.Status)
		if len(e.Body) > 0 {
			_, _ = w.Write(e.Body) // the client has gone, and there is nobody to tell
		}
	}
}

func head(w http.ResponseWriter, e *entry.Entry) {
	h := w.Header()
	if e.Status != http.StatusNoContent {
		h["Content-Length"] = []string{strconv.Itoa(len(e.Body))}
	}
	if _, typed := h["Content-Type"]; !typed && len(e.Body) > 0 && !e.Fields.Has("Content-Encoding") {
		h["Content-Type"] = []string{http.DetectContentType(e.Body)}
	}
	w.WriteHeader(e.Status)
}

// Matches reports whether r's validators match a response, so that 304 is the answer.
func Matches(r *http.Request, status int, fields entry.Fields) bool {
	return status == http.StatusOK && rfc.NotModified(r.Header, fields.Get("Etag"), fields.Get("Last-Modified"))
}

// NotModified sends the header in w as a 304 (RFC 9110 §15.4.5).
func NotModified(w http.ResponseWriter) {
	h := w.Header()
	for _, name := range [...]string{"Content-Type", "Content-Length", "Content-Encoding", "Trailer"} {
		delete(h, name)
	}
	w.WriteHeader(http.StatusNotModified)
}
