package fleet

import (
	"encoding/binary"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// A Record is one event in the log that every instance follows.
type Record struct {
	Kind  Kind
	Name  entry.Name
	Topic uint64     // of a Member; of an invalidation, zero or ByCache
	At    clock.Time // when it was sent
}

// A Kind of record. The values are part of the stored format.
type Kind byte

// The kinds.
const (
	Invalidate Kind = 'I' // entries with Name are gone
	Expire     Kind = 'E' // entries with Name are stale
	Member     Kind = 'M' // Name has joined the set Topic
	Reset      Kind = 'R' // Member records may have been lost
	Gap        Kind = 'G' // this instance may have missed records of any kind; never sent
)

// ByCache marks an invalidation that the cache has made of its own accord.
const ByCache = 1

// ByApp reports whether r is an invalidation that the app or its operator has asked for.
func (r Record) ByApp() bool { return r.invalidates() && r.Topic != ByCache }

func (r Record) invalidates() bool { return r.Kind == Invalidate || r.Kind == Expire }

const recordVersion, recordSize = 1, 26

func (v *view) encodeRecord(r Record) string {
	b := append(make([]byte, 0, recordSize), recordVersion, byte(r.Kind))
	for _, n := range [...]uint64{uint64(v.toFleet(r.At)), uint64(r.Name), r.Topic} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return string(b)
}

// decodeRecord takes what it can't read as a Gap.
func (v *view) decodeRecord(s string) Record {
	if len(s) != recordSize || s[0] != recordVersion {
		return Record{Kind: Gap}
	}
	b := []byte(s)
	return Record{
		Kind:  Kind(b[1]),
		At:    v.toLocal(int64(binary.BigEndian.Uint64(b[2:]))),
		Name:  entry.Name(binary.BigEndian.Uint64(b[10:])),
		Topic: binary.BigEndian.Uint64(b[18:]),
	}
}

// A view is how far an instance has applied the log, and how its clock relates
// to the fleet's, which is Redis's in microseconds.
type view struct {
	epoch, seq int64
	last       string // the record at seq, to notice a log that was rewritten
	// The fleet's clock minus ours lies between these. Each conversion takes
	// the one that makes a time earlier, so no trip through Redis extends a life.
	low, high time.Duration
}

func (v *view) toFleet(t clock.Time) int64 {
	return max(time.Duration(t).Microseconds()+v.low.Microseconds(), 0)
}

func (v *view) toLocal(micros int64) clock.Time {
	return clock.Time(time.Duration(micros-v.high.Microseconds()-1) * time.Microsecond)
}

// millisUntil returns the time from now to a second of the fleet's, as a key's life.
func (v *view) millisUntil(second int64, now clock.Time) int64 {
	return max(second*1000-v.toFleet(now)/1000, 1)
}

// A stamp is what invalidations have done to a name, by their places in the log.
type stamp struct {
	hard int64
	soft entry.Expiries
}

// decodeStamp reads the text that the scripts keep: hard (soft time)...
func (v *view) decodeStamp(text string) (s stamp, err error) {
	if s.hard, text, err = cutInt(text); err != nil {
		return s, err
	}
	for text != "" {
		var seq, at int64
		if seq, text, err = cutInt(text); err == nil {
			at, text, err = cutInt(text)
		}
		if err != nil {
			return s, err
		}
		s.soft = append(s.soft, entry.Expiry{Seq: seq, At: v.toLocal(at)})
	}
	return s, nil
}

func cutInt(text string) (n int64, rest string, err error) {
	field, rest, _ := strings.Cut(text, " ")
	n, err = strconv.ParseInt(field, 10, 64)
	return n, rest, err
}

// apply returns e, which was checked against the log up to seq, as s leaves it.
func (s stamp) apply(e *entry.Entry, seq int64) *entry.Entry {
	if e == nil || s.hard > seq {
		return nil
	}
	return s.soft.Apply(e, seq)
}

// stamps are those of the recent log. A name's token in Redis is stamped only
// after the record is in the log, and a replica or a failover may lack it. These
// keep an instance that has seen the record from reading the old entry back.
type stamps struct {
	mu            sync.RWMutex
	epoch, head   int64
	all           stamp
	recent, older map[entry.Name]stamp
}

// begin notes the log's head, unless it knows a later one, and forgets the stamps of another epoch.
func (s *stamps) begin(epoch, head int64, all stamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.epoch != epoch {
		s.epoch, s.head, s.recent, s.older = epoch, 0, map[entry.Name]stamp{}, nil
	}
	if head >= s.head {
		s.head, s.all = head, all
	}
}

// cleared returns the position of the last InvalidateAll.
func (s *stamps) cleared() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.all.hard
}

func (s *stamps) add(r Record, seq int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.recent) >= logCapacity {
		s.older, s.recent = s.recent, map[entry.Name]stamp{}
	}
	next := s.recent[r.Name]
	if r.Kind == Expire {
		next.soft = next.soft.With(entry.Expiry{Seq: seq, At: r.At})
	} else {
		next.hard = seq
	}
	s.recent[r.Name] = next
}

func (s *stamps) apply(e *entry.Entry, epoch, seq int64) *entry.Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e == nil || epoch != s.epoch {
		return nil
	}
	for _, name := range e.Names {
		e = s.recent[name].apply(s.older[name].apply(e, seq), seq)
	}
	return s.all.apply(e, seq)
}
