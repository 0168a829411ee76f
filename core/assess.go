package core

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

const (
	maxHeaderSize = 64 << 10
	maxVary       = 32
	// A URL may have this many variants, and up to maxVariants that were asked for twice.
	freeVariants, maxVariants = 128, 1024
)

// assess decides, from its status and header, whether a response may be
// shared. The same decision governs the store and the waiters.
func (f *fill) assess() {
	f.backedUp = f.rec.Status >= http.StatusInternalServerError && f.hasBackup()
	if f.reason == why.None && !f.confirmed() {
		f.reason = f.objection(f.rec.Fields.Header())
	}
}

func (f *fill) objection(h http.Header) why.Reason {
	var lifeless why.Reason
	f.life, lifeless = rfc.Live(f.rec.Status, h, time.Now(), f.limits)
	personal := rfc.Personal(h, f.Scoped)
	groups, wellFormed := rfc.Groups(h["Cache-Groups"])
	length, _ := strconv.ParseInt(h.Get("Content-Length"), 10, 64)

	switch status := f.rec.Status; {
	case f.signedIn && !f.life.Public:
		return why.Credentials
	case f.Request.Method == http.MethodHead || status == http.StatusPartialContent ||
		status == http.StatusNotModified || status == http.StatusRequestedRangeNotSatisfiable:
		return why.Partial
	case f.hidden.credentials && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return why.HiddenCredentials
	case len(h["Set-Cookie"]) > 0:
		return why.Cookie
	case personal != why.None || lifeless != why.None:
		return cmp.Or(personal, lifeless)
	case rfc.IsStream(h):
		return why.Stream
	case f.life.Fresh+max(f.life.Stale, f.life.Backup) <= 0 && !hasValidator(&entry.Entry{Status: status, Fields: f.rec.Fields}):
		return why.Lifetime
	case length > f.cache.options.MaxBody || f.rec.Fields.Size() > maxHeaderSize:
		return why.Size
	case !wellFormed:
		return why.Malformed
	case !rfc.AcceptedCodings(f.Request.Header["Accept-Encoding"]).Decode(h["Content-Encoding"]):
		return why.Vary
	}
	f.tags.add(entry.Tags(groups))
	// A handler may name a header only when it is present, so what one variant
	// varied on holds for the next.
	if f.signpost != nil {
		f.vary = slices.Clone(f.signpost.Vary)
	}
	return f.varyOn(rfc.Varies(h))
}

// varyOn adds to the headers that choose the response, unless the key has them already.
func (f *fill) varyOn(names []string) why.Reason {
	for _, name := range names {
		if !f.keyed(name) {
			f.vary = append(f.vary, name)
		}
		if len(f.vary) > maxVary {
			return why.Vary
		}
	}
	slices.Sort(f.vary)
	if len(f.variant(f.vary)) > key.MaxSize {
		return why.RequestSize
	}
	return why.None
}

// checkOuter looks again at the header, which outer middleware may have added
// to as it was written.
func (f *fill) checkOuter() {
	reason, vary := f.outerSays()
	f.reason = cmp.Or(reason, f.varyOn(vary), f.reason)
}

// outerSays returns the objection in the header that went to the client, or
// else what it varies on that the entry's key doesn't have.
func (f *fill) outerSays() (why.Reason, []string) {
	h := f.Writer.Header()
	return f.personal(h, f.Scoped), slices.DeleteFunc(rfc.Varies(http.Header{"Vary": h["Vary"]}), func(name string) bool {
		return name == "Accept-Encoding" || f.keyed(name) // outer middleware compresses after the cache
	})
}

func (f *fill) keyed(header string) bool {
	return slices.Contains(f.vary, header) || f.keys.Covers(header) || f.primary.Has(header)
}

// flaw returns what is wrong with a response now that it has ended.
func (f *fill) flaw(end Ending) why.Reason {
	declared := f.rec.Fields.Get("Content-Length")
	short := declared != "" && declared != strconv.Itoa(len(f.rec.Body)) && f.rec.Status != http.StatusNoContent
	switch {
	case short || f.rec.Recanted || f.overdue.Load() || f.ctx.Err() != nil:
		return why.Incomplete
	case end.Unrepeatable:
		return why.Unrepeatable
	case f.rec.HasTrailers():
		return why.Trailers
	case f.tags.overflowed() || len(end.Note) > maxHeaderSize:
		return why.Size
	}
	return why.None
}

// crowded reports whether k would be one variant too many. Values that never
// repeat stop at the first limit, and leave room for those that do.
func (f *fill) crowded(k key.Key) bool {
	mem := f.cache.memory
	n := mem.Variants(k)
	if n < freeVariants || n < maxVariants && mem.Noted(k, memory.Seen) {
		return false
	}
	mem.Note(k, memory.Seen)
	return true
}

// verdict returns what waiters are told of a response that isn't shared.
func (f *fill) verdict(status int) verdict {
	switch {
	case status >= http.StatusInternalServerError || f.reason == why.Incomplete:
		return failed
	case f.reason == why.Credentials || f.reason == why.Partial:
		return again // that was about this request, not its key
	case troubled(status) || f.reason == why.Unrepeatable && status >= http.StatusBadRequest || f.reason == why.RequestSize:
		return solitary // an origin in trouble must not lose its gate
	}
	return unshareable
}

// troubled reports whether a status says that the origin is unwell or busy.
func troubled(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// confirmed reports whether the handler says that the copy it was asked about is still right.
func (f *fill) confirmed() bool { return f.renews != nil && f.rec.Status == http.StatusNotModified }

// renew turns a 304 into the whole response that it stands for (RFC 9111 §3.2).
func (f *fill) renew() {
	old := f.renews
	update := slices.DeleteFunc(slices.Clone(f.rec.Fields), func(field entry.Field) bool {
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
	f.rec.Status, f.rec.Fields, f.rec.Body = old.Status, slices.Concat(kept, update), old.Body
	f.tags.add(slices.DeleteFunc(slices.Clone(old.Names), func(n entry.Name) bool { return slices.Contains(f.names, n) }))
	f.assess()
}
