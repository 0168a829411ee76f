package store

import (
	"net/http"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/buffers"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/rfc"
)

// A Query says what a request is looking for.
type Query struct {
	Primary key.Key      // the request's own key
	Header  http.Header  // chooses among variants
	Names   []entry.Name // those that the request's URL gives its entry
	Rules   *Rules

	Purpose    Purpose
	PinEvery   time.Duration // for a pin: how often it is refreshed
	Reader     entry.Reader
	Directives rfc.Directives   // the request's Cache-Control, if that is honoured
	Allowance  *fleet.Allowance // the request's time with Redis
	Budget     *buffers.Budget  // that a body from Redis must fit; may be nil
}

// A Purpose is why an entry is wanted. Only a client takes a stale one.
type Purpose uint8

// The purposes.
const (
	ForClient Purpose = iota
	ForRefresh
	ForWarmUp
	ForPin
	ForInspection
	ForAnonymous // on behalf of a client, who waits for it
	ForAudit     // no copy will do, unless the origin fails
	ForTrial     // as for a client, in a simulation whose entries stay in a corner of memory
)

func (p Purpose) takesStale() bool { return p == ForClient || p == ForTrial }

// A Source is where a copy came from.
type Source uint8

// The sources.
const (
	FromMemory Source = iota
	FromRedis
	FromFlight // the call of another request, which this one waited for
)

// A Copy is an entry as one request found it.
type Copy struct {
	*entry.Entry // nil if there is none
	Source       Source
	Since        memory.Tick // it reflects every invalidation up to here
	asked        clock.Time  // when memory, Redis or the origin was asked for it
	// handover is set if it is another instance's overtaken fill, which reflects only the log up to there.
	handover *fleet.Position
}

// Found is what a request has found so far.
type Found struct {
	Copy  Copy         // the newest that it may use, which may be stale
	Key   key.Key      // the primary key, or the variant that Index selects
	Index *entry.Entry // nil unless the responses under the primary key vary
}

// A Lookup is one request's search for an entry. It belongs to that request's goroutine.
type Lookup struct {
	Query
	Found
	Version    fleet.Version // of what Redis had under Key
	othersCopy Copy          // the newest that it could use if that weren't another client's

	store   *Store
	arrived Start
	paused  clock.Time // set if it arrived before the process had caught up with what it slept through then
}

// Lookup begins a search, with a look in memory. A process that has been paused first catches up with the fleet.
func (s *Store) Lookup(q Query) *Lookup {
	paused := s.pulse.Await(q.Allowance, s.Clock.Now())
	l := &Lookup{Query: q, Found: Found{Key: q.Primary}, store: s, arrived: s.Start(), paused: paused}
	l.checkMemory(l.arrived.Time)
	return l
}

// FleetKey returns where Redis keeps the entry.
func (l *Lookup) FleetKey() fleet.Key { return fleet.Key{Primary: l.Primary, Variant: l.Key} }

// Vary returns the headers that have chosen among the key's responses within one lifetime.
func (l *Lookup) Vary() []string {
	if l.Index == nil || l.store.Clock.Now().Sub(l.Index.Born) >= l.Index.Age {
		return nil
	}
	return l.Index.Vary
}

// CopyName returns the narrowest name that covers the copy. One that is shared
// by all has only its URL's, which covers its other variants too.
func (l *Lookup) CopyName() entry.Name {
	if own := ownName(l.Key); slices.Contains(l.Copy.Names, own) {
		return own
	}
	return l.Names[0]
}

// ownName is a name for an entry that is one client's or one scope's.
func ownName(k key.Key) entry.Name { return entry.NameOf("key", string(k)) }

// Tags returns the names of the copy that don't come from the request.
func (l *Lookup) Tags() []entry.Name {
	return slices.DeleteFunc(slices.Clone(l.Copy.Names), func(n entry.Name) bool { return slices.Contains(l.Names, n) || n == ownName(l.Key) })
}

// CheckMemory looks in memory.
func (l *Lookup) CheckMemory() { l.checkMemory(l.store.Clock.Now()) }

func (l *Lookup) checkMemory(now clock.Time) {
	s := l.store
	if s.pulse.Behind(now) {
		return
	}
	since := s.Memory.Tick()
	e, _, index := s.find(append(make([]byte, 0, 256), l.Primary...), l.Index, l.Header, now, memory.Uncounted, nil)
	l.selectVariant(index)
	if e != nil && e.Rules != l.Rules.id { // the route has been mounted anew
		e = l.adopt(e, since)
	}
	// A warm-up is for the fleet, so a copy that Redis has lost doesn't count.
	if l.Purpose != ForWarmUp || !s.Shared {
		l.offer(Copy{Entry: e, Source: FromMemory, Since: since, asked: now})
	}
}

// CheckRedis looks in Redis, and keeps in memory what it finds.
func (l *Lookup) CheckRedis() {
	s := l.store
	if !s.Shared {
		return
	}
	since, now := s.Memory.Tick(), s.Clock.Now()
	e, version := s.Fleet.Get(l.Allowance, l.FleetKey(), l.Names)
	if e != nil && e.IsIndex() && l.Index == nil {
		s.keep(l.Primary, e, e.Expires, since, l.visit())
		l.selectVariant(e)
		e, version = s.Fleet.Get(l.Allowance, l.FleetKey(), l.Names)
	}
	l.Version = version
	if e != nil && !e.IsIndex() && newer(e, l.Copy.Entry) && newer(e, l.othersCopy.Entry) && l.Budget.Admits(e.Body) &&
		(e.Owned() || !s.unshared.forbids(l.Primary, e.Expires.Sub(e.Born), s.Clock)) {
		l.offer(Copy{Entry: l.adopt(e, since), Source: FromRedis, Since: since, asked: now})
	}
}

// CheckHandover returns, for Accept, a fill that another instance has made and
// couldn't store. It also reports whether that came late enough for this request.
func (l *Lookup) CheckHandover() (found Found, timely bool) {
	s := l.store
	since := s.Memory.Tick()
	e, began := s.Fleet.Handover(l.Allowance, l.FleetKey())
	if e == nil || !l.Budget.Admits(e.Body) {
		return Found{}, false
	}
	c := Copy{Entry: l.Rules.adopt(e, s.Clock), Source: FromFlight, Since: since, handover: &began}
	return Found{Copy: c, Key: l.Key, Index: l.Index}, c.Entry != nil && c.Answers(l.Reader) && !l.outdates(c)
}

// newer reports whether e should take the place of old. A shared entry does
// that of an owned one, even if their trips through Redis have blurred their order.
func newer(e, old *entry.Entry) bool {
	const blur = 100 * time.Millisecond
	return old == nil || e.Born > old.Born || old.Owned() && !e.Owned() && e.Born > old.Born.Add(-blur)
}

// adopt puts an entry under the request's rules, and keeps it in memory.
func (l *Lookup) adopt(e *entry.Entry, since memory.Tick) *entry.Entry {
	if e = l.Rules.adopt(e, l.store.Clock); e != nil {
		l.store.keep(l.Key, e, usefulUntil(e), since, l.visit())
	}
	return e
}

// Accept takes what another request found or made, by the rules that a stored
// entry is served by. It reports whether that is now this request's copy.
func (l *Lookup) Accept(other Found) bool {
	l.selectVariant(other.Index)
	c := other.Copy
	if c.Entry == nil || other.Key != l.Key || l.outdates(c) {
		return false
	}
	l.offer(c)
	return l.Copy.Entry == c.Entry
}

// outdates reports whether the request came after an invalidation that c may not reflect.
func (l *Lookup) outdates(c Copy) bool {
	if l.paused != 0 && (c.asked <= l.paused || c.handover != nil) {
		return true
	}
	if c.handover != nil && (!c.handover.Includes(l.arrived.position) || l.arrived.Time > max(c.Born, c.Expires)) {
		return true
	}
	return l.arrived.tick > c.Since && l.store.Memory.Invalidated(c.Names, c.Since) ||
		c.Source == FromFlight && c.Is(entry.Unsettled) && l.arrived.Time >= c.Expires
}

// selectVariant moves the search to the variant that an index gives this request.
func (l *Lookup) selectVariant(index *entry.Entry) {
	if index == nil {
		return
	}
	l.Index = index
	if k := l.Primary.Variant(index.Vary, l.Header); k != l.Key {
		l.Key, l.Copy, l.othersCopy, l.Version = k, Copy{}, Copy{}, ""
	}
}

// offer makes c the request's copy, if it may use that and has no newer one.
func (l *Lookup) offer(c Copy) {
	switch {
	case c.Entry == nil || !c.Suits(l.Reader):
	case c.Answers(l.Reader) && newer(c.Entry, l.Copy.Entry):
		l.Copy = c
	case !c.Answers(l.Reader) && newer(c.Entry, l.othersCopy.Entry):
		l.othersCopy = c
	}
}

// Unchecked returns another client's entry that this request could be served, if
// an anonymous request matched it.
func (l *Lookup) Unchecked() *entry.Entry {
	if e := l.othersCopy.Entry; e != nil && l.store.Clock.Now() < e.Expires.Add(e.Stale) {
		return e
	}
	return nil
}

func (l *Lookup) visit() memory.Visit {
	switch l.Purpose {
	case ForClient:
		return memory.Plain
	case ForTrial:
		return memory.Aside
	}
	return memory.Uncounted
}

// Fresh reports whether the copy needs no refresh.
func (l *Lookup) Fresh() bool {
	e := l.Copy.Entry
	if e == nil || l.Purpose == ForAudit {
		return false
	}
	now := l.store.Clock.Now()
	switch {
	case l.Purpose.takesStale():
		return l.acceptable() && l.store.fresh(e, []byte(l.Key), now)
	case l.Purpose == ForPin:
		// A little early, since instances see one entry's birth at slightly different times.
		return e.Is(entry.Pinned) && !e.Is(entry.Expired) && now < e.PinDue(l.PinEvery-l.PinEvery/20)
	}
	return now < e.Due()
}

// Stale reports whether the copy is past its life, and wasn't made while the request waited.
func (l *Lookup) Stale() bool {
	return l.Copy.Source != FromFlight && l.store.Clock.Now() >= l.Copy.Expires && !l.Fresh()
}

// Due reports whether a copy that is being served should be refreshed.
func (l *Lookup) Due() bool { return l.Copy.Source != FromFlight && !l.Fresh() }

// Servable reports whether the copy may be the answer while the origin is well.
func (l *Lookup) Servable() bool {
	if !l.Purpose.takesStale() || l.Copy.Entry == nil {
		return l.Fresh()
	}
	mustWait := l.Copy.Is(entry.Unsettled) && l.Copy.Is(entry.NeverStale)
	return l.acceptable() && (l.expiredWithin(l.Copy.Stale) || l.pinned() && !mustWait)
}

// HasBackup reports whether the copy may stand in for an origin that fails or can't be asked.
func (l *Lookup) HasBackup() bool {
	return (l.Purpose.takesStale() || l.Purpose == ForAudit) && l.Copy.Entry != nil && (l.expiredWithin(max(l.Copy.Stale, l.Copy.Backup)) || l.pinned())
}

// Revalidatable returns the copy, if a 304 from the handler may renew it. One
// that was invalidated must not come back through an ETag that missed the change,
// and an audit looks for just that.
func (l *Lookup) Revalidatable() *entry.Entry {
	if e := l.Copy.Entry; e != nil && l.Purpose != ForAudit && l.Copy.handover == nil && e.HasValidator() && !e.Is(entry.Expired|entry.Unsettled) && !l.store.Memory.Invalidated(e.Names, l.Copy.Since) {
		return e
	}
	return nil
}

func (l *Lookup) acceptable() bool {
	now := l.store.Clock.Now()
	return l.Directives.Accept(l.Copy.AgeAt(now), l.Copy.Expires.Sub(now))
}

func (l *Lookup) expiredWithin(span time.Duration) bool {
	return l.store.Clock.Now() < l.Copy.Expires.Add(span)
}

func (l *Lookup) pinned() bool { return l.store.Pinned(l.Copy.Entry, []byte(l.Key)) }
