package store

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/rfc"
	"github.com/seawall/seawall/core/internal/why"
)

// A Start is the moment before the origin is asked. What it answers reflects
// every invalidation up to then.
type Start struct {
	Time     clock.Time
	tick     memory.Tick
	position fleet.Position
}

// Start returns the present moment.
func (s *Store) Start() Start { return Start{s.Clock.Now(), s.Memory.Tick(), s.Fleet.Position()} }

// A Draft is a new response that may be shared.
type Draft struct {
	Entry  *entry.Entry // without its times, and with only its tags as names
	Life   rfc.Lifetime
	Limit  notes.Limit // set by the entries that it includes
	Vary   []string
	Named  []string     // those of Vary that the response named itself
	Header http.Header  // of the request that made it
	Reader entry.Reader // who that was; if it has an ID, the entry is for that client alone
	Start  Start
	// Objection is why it is not for the store. After one from Check, it is still good for its waiters.
	Objection why.Reason
}

// MatchedBy returns d, an anonymous request's, as it is shared once a client's
// own response has been the same. That also shows that the peer made no difference.
func (d Draft) MatchedBy(untrusted bool) *Draft {
	d.Reader.Untrusted = d.Reader.Untrusted && untrusted
	return &d
}

// Check returns why a draft for l can't be stored.
func (s *Store) Check(l *Lookup, d *Draft) why.Reason {
	if d.Reader.ID == (entry.ClientID{}) && s.unshared.forbids(l.Primary, d.Life.Fresh, s.Clock) {
		return why.PerClient
	}
	bornExpired := !d.Limit.Expires.IsZero() && time.Until(d.Limit.Expires) <= 0 && d.Life.Stale+d.Life.Backup == 0 && l.Purpose != ForPin
	if bornExpired || s.Memory.Invalidated(l.Names, d.Start.tick) || s.Memory.Invalidated(d.Entry.Names, d.Start.tick) {
		return why.Invalidated
	}
	return why.None
}

// Put stores a draft for l in memory. It returns what l's waiters get, and the
// write that takes it to Redis, which may have no entry.
// It only reads l, so any goroutine may call it while l's own is busy elsewhere.
func (s *Store) Put(l *Lookup, d *Draft) (Found, fleet.Write) {
	k := l.Primary.Variant(d.Vary, d.Header)
	e := s.complete(l, d, k)
	until, since := usefulUntil(e), d.Start.tick
	found := Found{Copy: Copy{Entry: e, Source: FromFlight, Since: since, asked: d.Start.Time}, Key: k}
	if len(d.Vary) > 0 {
		found.Index = variantIndex(d, e, l.Index)
		s.keep(l.Primary, found.Index, found.Index.Expires, since, l.visit())
	}
	write := fleet.Write{Key: fleet.Key{Primary: l.Primary, Variant: k}, Entry: e, Index: found.Index, Began: d.Start.position}
	if write.Overtaken = d.Objection == why.Invalidated; write.Overtaken {
		return found, write
	} else if d.Objection != why.None {
		return found, fleet.Write{}
	}
	if junk := s.keep(k, e, until, since, l.visit()); junk || l.Purpose == ForTrial {
		return found, fleet.Write{} // it isn't worth Redis's work
	}
	write.Until, write.Replaces = until, l.Version != "" && k == l.Key
	write.Wanted = l.Purpose != ForClient && l.Purpose != ForAnonymous
	write.Valid = func() bool { return !s.Memory.Invalidated(e.Names, since) }
	return found, write
}

// variantIndex returns the index that leads to e, in place of old.
func variantIndex(d *Draft, e, old *entry.Entry) *entry.Entry {
	index := &entry.Entry{Vary: d.Vary, Born: e.Born, Age: max(d.Life.Fresh, time.Second), Expires: usefulUntil(e)}
	if old != nil {
		index.Expires = max(index.Expires, old.Expires)
		if len(d.Named) < len(d.Vary) {
			index.Born, index.Age = old.Born, old.Age
		}
	}
	return index
}

// complete returns a draft's entry with its names and times.
func (s *Store) complete(l *Lookup, d *Draft, k key.Key) *entry.Entry {
	e, now := *d.Entry, s.Clock.Now()
	e.Names = append(slices.Clip(l.Names), e.Names...)
	e.Born, e.Cost, e.Owner = now, now.Sub(d.Start.Time), d.Reader.ID
	if d.Reader.Untrusted {
		e.Flags |= entry.Untrusted
	}
	e.Expires = now.Add(d.Life.Fresh - time.Duration(l.Rules.Jitter*l.jitterFraction()*float64(max(d.Life.Fresh, 0))))
	s.settle(&e, d.Start)
	s.limit(&e, d)
	l.Rules.apply(&e, d.Life)
	if e.UsedPastDue() && (e.Owned() || k.Scoped()) {
		e.Names = append(e.Names, ownName(k))
	}
	if (l.Purpose == ForPin || (*s.pinned.Load())[k]) && d.Life.Fresh > 0 && !e.Owned() {
		e.Flags |= entry.Pinned
	}
	return &e
}

// settle shortens the life of an entry whose fill began so soon after its
// invalidation that the origin may have given it the old data. It ends at a
// random time, so that what was invalidated together isn't fetched again together.
func (s *Store) settle(e *entry.Entry, start Start) {
	last, since := s.Memory.LastInvalidated(e.Names), start.Time.Add(-s.Settle)
	if s.Settle == 0 || last.Any <= since {
		return
	}
	e.Flags |= entry.Unsettled
	e.Expires = min(e.Expires, last.Any.Add(s.Settle+rand.N(s.Settle)))
	if last.Hard > since { // whoever only expired it has accepted a stale copy
		e.Flags |= entry.NeverStale
	}
}

// limit keeps an entry from outliving those that it includes.
func (s *Store) limit(e *entry.Entry, d *Draft) {
	if d.Limit.Expires.IsZero() {
		return
	}
	e.Expires = min(e.Expires, s.Clock.At(d.Limit.Expires))
	if d.Limit.Unsettled {
		e.Flags |= entry.Unsettled
	}
	// Even a pin, which has no span of its own for it, may not be served stale then.
	if e.Expires.Add(max(d.Life.Stale, 1)) > s.Clock.At(d.Limit.StaleUntil) {
		e.Flags |= entry.NeverStale
	}
}

// jitterFraction returns how much of the jitter an entry gets. A warm-up's
// comes from the key, which makes its expiries repeatable.
func (l *Lookup) jitterFraction() float64 {
	if l.Purpose != ForWarmUp {
		return rand.Float64()
	}
	sum := sha256.Sum256([]byte(l.Primary))
	return float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
}
