// Package entry defines a stored response, the names by which it can be
// invalidated, and its binary form.
package entry

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// An Entry is a stored response, or a cached value as the body of one. If the
// responses to one request differ by headers that are not in its key, the key
// holds a variant index instead: an Entry that only names those headers. An Entry
// is never changed once it is shared.
type Entry struct {
	Born    clock.Time    // when the handler finished it; in a variant index, when one last named all of Vary
	Expires clock.Time    // when it stops being fresh
	Age     time.Duration // how old it was at birth; in a variant index, how long Vary holds for responses that don't say so
	Cost    time.Duration // how long the handler took
	Status  int           // zero in a variant index
	Flags   Flags
	Fields  Fields
	Body    []byte
	Names   []Name // any of these invalidates it
	// Owner is the one client that it may answer, until an anonymous request has
	// matched it. It is zero if the entry is shared.
	Owner ClientID
	Vary  []string // in a variant index: the request headers that choose a variant
	// Decoded is what Body stands for, if that is a cached value which its readers can share.
	Decoded Decoded

	// These follow from the reader's policy, so they are not encoded: a changed
	// policy governs what an older one stored.
	Rules  uint32        // identifies the policy that they follow
	Lead   time.Duration // before Expires, a refresh is due
	Stale  time.Duration // after Expires, it is served while it refreshes
	Backup time.Duration // after Expires, it is served if the origin fails
}

// Decoded is a Go value that says how many bytes of memory it holds.
type Decoded interface{ Size() int }

// Flags are an entry's yes-or-no properties. Their values are part of the stored format.
type Flags uint8

// The flags.
const (
	Public     Flags = 1 << iota // it may answer requests with credentials
	Unwritten                    // the framework renders it; Body is what its adapter needs for that
	MadeETag                     // its ETag is ours, and unknown to the handler
	Pinned                       // it was stored for a pinned URL
	Expired                      // a soft invalidation ended its freshness
	Untrusted                    // it was built for a peer whose forwarding headers the app may have ignored
	NeverStale                   // once it has expired, it is only a backup
	Unsettled                    // it was fetched so soon after an invalidation that it may hold the old data
)

// Is reports whether e has any of the flags.
func (e *Entry) Is(f Flags) bool { return e.Flags&f != 0 }

// IsIndex reports whether e is a variant index.
func (e *Entry) IsIndex() bool { return e.Status == 0 }

// HasValidator reports whether the handler could confirm e with a 304. Only
// an ETag will do: asked by date, a handler also confirms a copy of a file that
// has since been put back to an older version.
func (e *Entry) HasValidator() bool {
	return e.Status == http.StatusOK && !e.Is(Unwritten) && e.Fields.Get("Etag") != "" && !e.Is(MadeETag)
}

// Due returns when e should be refreshed.
func (e *Entry) Due() clock.Time { return e.Expires.Add(-e.Lead) }

// PinDue is Due for the entry of a pin that is refreshed so often.
func (e *Entry) PinDue(every time.Duration) clock.Time {
	if e.Is(Unsettled) {
		return min(e.Born.Add(every), e.Due())
	}
	return e.Born.Add(every)
}

// UsedPastDue reports whether e may be served after its refresh is due.
func (e *Entry) UsedPastDue() bool { return e.Stale+e.Backup+e.Lead > 0 || e.Is(Pinned) }

// AgeAt returns e's age at now.
func (e *Entry) AgeAt(now clock.Time) time.Duration { return e.Age + max(now.Sub(e.Born), 0) }

// Expiries are the soft invalidations of one name, oldest first.
type Expiries []Expiry

// An Expiry is one soft invalidation.
type Expiry struct {
	Seq int64 // its place in some order of events
	At  clock.Time
}

// With returns x and one more. To stay short it merges the oldest two, under
// the earlier time: a copy may then be stale for less long, never for longer.
func (x Expiries) With(next Expiry) Expiries {
	x = append(slices.Clone(x), next)
	if len(x) > 4 {
		x[1].At = x[0].At
		x = x[1:]
	}
	return x
}

// After returns the time of the first expiry after seq, if there is one.
func (x Expiries) After(seq int64) (at clock.Time, found bool) {
	for _, expiry := range x {
		if expiry.Seq > seq {
			return expiry.At, true
		}
	}
	return 0, false
}

// Apply returns e, which dates from seq, as the first expiry after that leaves it.
func (x Expiries) Apply(e *Entry, seq int64) *Entry {
	at, found := x.After(seq)
	if !found {
		return e
	}
	expired := *e
	expired.Expires = min(e.Expires, max(at, e.Born))
	expired.Flags |= Expired
	return &expired
}

// A Name stands for something that can be invalidated: a path, a URL, a tag, a value or rows of a table.
// Names are hashes. Two that collide are invalidated together, which is safe.
type Name uint64

// All is the name that every entry has.
const All Name = 0

// NameOf returns the name of text, of the given kind.
func NameOf(kind, text string) Name {
	sum := sha256.Sum256(append(append(append(make([]byte, 0, 128), kind...), ':'), text...))
	name := max(Name(binary.BigEndian.Uint64(sum[:])), All+1)
	if _, taken := name.Table(); taken {
		return ^name
	}
	return name
}

// ValueName returns the name of one value of a group.
func ValueName(group, id string) Name { return NameOf("value "+strconv.Quote(group), id) }

// Tags returns the names of tags.
func Tags(tags []string) []Name {
	names := make([]Name, len(tags))
	for i, tag := range tags {
		names[i] = NameOf("tag", tag)
	}
	return names
}
