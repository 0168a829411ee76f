package judge

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"

	"github.com/seawall/seawall/core/internal/capture"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/rfc"
)

// Plain returns a response as an entry, without what describes only its own
// request or connection. Its Names are the response's tags.
func Plain(r capture.Response) *entry.Entry {
	connection := r.Fields.Values("Connection")
	e := &entry.Entry{Status: r.Status, Body: r.Body, Names: r.Tags, Fields: r.Fields.Without(func(name string) bool {
		return name == "Age" || rfc.HopByHop(name, connection) || header.PerRequest(name)
	})}
	if !r.Written {
		e.Flags, e.Body = entry.Unwritten, r.Unwritten.ReplayData
	}
	return e
}

// Entry returns what is stored of a response that may be shared. The store adds the URL's
// names, and the times. If the header has gone to the client already, no Content-Type is added to it.
func Entry(v Verdict, r capture.Response, headerSent bool) *entry.Entry {
	e := Plain(r)
	e.Age, e.Names = v.Life.Age, notes.AddTags(e.Names, entry.Tags(v.Groups))
	if v.Life.Public {
		e.Flags |= entry.Public
	}
	if !r.Written {
		return e
	}
	if cap(r.Body) > len(r.Body)+len(r.Body)/8+16 {
		e.Body = bytes.Clone(r.Body)
	}

	_, typed := r.Header["Content-Type"]
	if !typed && !e.Fields.Has("Content-Type") && len(e.Body) > 0 && !e.Fields.Has("Content-Encoding") && !headerSent {
		e.Fields = append(e.Fields, entry.Field{Name: "Content-Type", Values: []string{http.DetectContentType(e.Body)}})
	}
	if e.Status == http.StatusOK && !e.Fields.Has("Etag") && r.Header["Etag"] == nil {
		e.Fields = append(e.Fields, entry.Field{Name: "Etag", Values: []string{etagOf(e.Body)}})
		e.Flags |= entry.MadeETag
	}
	return e
}

// etagOf returns a weak tag, because outer middleware may compress the body.
func etagOf(body []byte) string {
	sum := sha256.Sum256(body)
	etag := base64.RawURLEncoding.AppendEncode(append(make([]byte, 0, 16), `W/"`...), sum[:9])
	return string(append(etag, '"'))
}

// Renewed returns the whole response that a 304 about old stands for (RFC 9111 §3.2).
func Renewed(old *entry.Entry, notModified capture.Response) capture.Response {
	update := slices.DeleteFunc(slices.Clone(notModified.Fields), func(field entry.Field) bool {
		switch field.Name {
		case "Content-Length", "Content-Encoding", "Content-Type", "Content-Range":
			return true // these describe the stored body
		case "Etag":
			return !old.Is(entry.MadeETag)
		}
		return field.Op == entry.Delete
	})
	kept := old.Fields.Without(func(name string) bool {
		return update.Has(name) || name == "Date" || name == "Age" || name == "Etag" && old.Is(entry.MadeETag)
	})
	r := notModified
	r.Status, r.Fields, r.Body, r.Written = old.Status, slices.Concat(kept, update), old.Body, true
	return r
}

// Difference names what differs between two responses to one key, or is empty
// if they are the same page. Headers that only tell the time don't count.
func Difference(a, b *entry.Entry) string {
	const meaningful = entry.Public | entry.Unwritten
	switch {
	case a.Status != b.Status || a.Flags&meaningful != b.Flags&meaningful:
		return "the status"
	case !bytes.Equal(a.Body, b.Body):
		return "the body"
	}
	for _, field := range slices.Concat(a.Fields, b.Fields) {
		switch field.Name {
		case "Date", "Expires", "Last-Modified", "Cache-Control", "Cdn-Cache-Control", "Cache-Status":
		case "Content-Type": // one of them may have left it to be sniffed from the same body
			if a.Fields.Has(field.Name) && b.Fields.Has(field.Name) && a.Fields.Get(field.Name) != b.Fields.Get(field.Name) {
				return "the header Content-Type"
			}
		default:
			if !slices.Equal(a.Fields.Values(field.Name), b.Fields.Values(field.Name)) {
				return "the header " + field.Name
			}
		}
	}
	return ""
}
