package memory

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
)

// A route's pages have most things in common: the start and the end of their
// keys, their status, their header and their spans. That is kept once, as a
// template. An item has only what is its own, so a small page costs little more than its body.

// An item is a stored entry. It is 112 bytes, and one more would make it 128.
type item struct {
	*template
	// data is the middle of the key, the names and, if it is packed, the owner and the body.
	data []byte
	etag [1]string

	born, until clock.Time
	expires     atomic.Int64  // a clock.Time
	checked     atomic.Uint64 // a Tick: expires and state reflect the invalidations up to it
	hash        uint64
	asked       atomic.Uint32
	used        atomic.Uint32 // about the millisecond in which it was last found on its partition
	state       atomic.Uint32

	leadMillis, costMillis uint32
	keySize, nameCount     uint16
}

func (it *item) is(state uint32) bool { return it.state.Load()&state != 0 }

// The bits of an item's state.
const (
	gone           = 1 << iota // from its partition
	expired                    // by a soft invalidation
	owned                      // its data has an owner
	wanted                     // its key has been put before, or the cache fetched it of its own accord
	weighsTemplate             // few others share that
)

// A template is what items may share.
type template struct {
	site, headers string // the start and the end of their keys
	entry.Entry
	// packed is false for a template that holds its one item's whole entry.
	packed bool
	etagAt int // in Fields, or -1
	users  atomic.Int32
}

const (
	// maxPacked is the largest body that is copied. Beyond it, the savings don't count.
	maxPacked = 4 << 10
	// commonUsers is how many items must have been charged for a template before the next ones aren't.
	commonUsers = 4
)

// templates has the latest, by their hashes.
type templates [512]atomic.Pointer[template]

// newItem returns k's item for e.
func (m *Memory) newItem(k key.Key, e *entry.Entry) *item {
	site, page, headers := k.Split()
	it := &item{born: e.Born, hash: m.hash(k), keySize: uint16(len(page)), nameCount: uint16(len(e.Names))}
	it.expires.Store(int64(e.Expires))
	var owner, body []byte
	if len(e.Fields) == 0 || e.Decoded != nil || len(e.Body) > maxPacked || e.Lead+e.Cost > time.Hour { // a value is read through a pointer to its entry
		it.template = &template{site: site, headers: headers, Entry: *e}
	} else {
		it.template, body = m.template(site, headers, e), e.Body
		it.leadMillis, it.costMillis = uint32(e.Lead.Milliseconds()), uint32(e.Cost.Milliseconds())
		if it.etagAt >= 0 {
			it.etag[0] = e.Fields[it.etagAt].Values[0]
		}
		if e.Owned() {
			owner = e.Owner[:]
			it.state.Or(owned)
		}
	}
	if it.users.Load() < commonUsers {
		it.users.Add(1)
		it.state.Or(weighsTemplate)
	}
	it.data = append(slices.Grow([]byte(nil), len(page)+8*len(e.Names)+len(owner)+len(body)), page...)
	for _, name := range e.Names {
		it.data = binary.LittleEndian.AppendUint64(it.data, uint64(name))
	}
	it.data = append(append(it.data, owner...), body...)
	return it
}

// template returns one that fits e, and makes it if none is at hand.
func (m *Memory) template(site, headers string, e *entry.Entry) *template {
	etagAt := slices.IndexFunc(e.Fields, func(f entry.Field) bool { return f.Name == "Etag" && len(f.Values) == 1 })
	hash := maphash.String(m.seed, site) + maphash.String(m.seed, headers) + uint64(e.Status) + uint64(e.Flags)<<3
	for i, f := range e.Fields {
		if i != etagAt && len(f.Values) > 0 {
			hash += maphash.String(m.seed, f.Values[0])
		}
	}
	slot := &m.templates[hash%uint64(len(m.templates))]
	if t := slot.Load(); t != nil && t.site == site && t.headers == headers && t.etagAt == etagAt && t.fits(e) {
		return t
	}
	t := &template{site: site, headers: headers, packed: true, etagAt: etagAt, Entry: entry.Entry{
		Status: e.Status, Flags: e.Flags, Age: e.Age, Rules: e.Rules, Stale: e.Stale, Backup: e.Backup, Fields: e.Fields,
	}}
	slot.Store(t)
	return t
}

func (t *template) fits(e *entry.Entry) bool {
	if t.Status != e.Status || t.Flags != e.Flags || t.Age != e.Age || t.Rules != e.Rules || t.Stale != e.Stale || t.Backup != e.Backup || len(t.Fields) != len(e.Fields) {
		return false
	}
	for i, f := range e.Fields {
		if own := &t.Fields[i]; own.Name != f.Name || own.Op != f.Op || i != t.etagAt && !slices.Equal(own.Values, f.Values) {
			return false
		}
	}
	return true
}

func (it *item) hasKey(k []byte) bool {
	start, end := len(it.site), len(it.site)+int(it.keySize)
	return len(k) == end+len(it.headers) && string(k[start:end]) == string(it.data[:it.keySize]) && string(k[:start]) == it.site &&
		(it.headers == "" || string(k[end:]) == it.headers)
}

// resource returns the item's key without its headers.
func (it *item) resource() key.Key { return key.Key(it.site + string(it.data[:it.keySize])) }

func (it *item) name(i int) entry.Name {
	return entry.Name(binary.LittleEndian.Uint64(it.data[int(it.keySize)+8*i:]))
}

// A Buffer is room for an entry that is needed only briefly.
type Buffer struct {
	entry  entry.Entry
	item   *item // that the rest has been set from
	fields entry.Fields
	names  []entry.Name
}

// entry returns the item's entry, which may be in b. Without a buffer it allocates one, if it needs it.
func (it *item) entry(b *Buffer) *entry.Entry {
	soft := it.is(expired)
	if !it.packed && !soft {
		return &it.Entry
	}
	if b == nil {
		b = new(Buffer)
	}
	if b.item != it {
		b.unpack(it)
	}
	e := &b.entry
	e.Expires, e.Flags = clock.Time(it.expires.Load()), it.Flags
	if soft {
		e.Flags |= entry.Expired
	}
	return e
}

// unpack sets what never changes of an item's entry.
func (b *Buffer) unpack(it *item) {
	e := &b.entry
	if b.item == nil || b.item.template != it.template {
		*e = it.Entry
		if it.packed && it.etagAt >= 0 {
			b.fields = append(b.fields[:0], it.Fields...)
			e.Fields = slices.Clip(b.fields)
		}
	}
	b.item = it
	if !it.packed {
		return
	}

	b.names = b.names[:0]
	for i := range int(it.nameCount) {
		b.names = append(b.names, it.name(i))
	}
	rest := it.data[int(it.keySize)+8*int(it.nameCount):]
	e.Owner = (entry.ClientID{})
	if it.is(owned) {
		rest = rest[copy(e.Owner[:], rest):]
	}
	e.Lead, e.Cost = time.Duration(it.leadMillis)*time.Millisecond, time.Duration(it.costMillis)*time.Millisecond
	e.Born, e.Names, e.Body = it.born, slices.Clip(b.names), slices.Clip(rest)
	if it.etagAt >= 0 {
		b.fields[it.etagAt].Values = it.etag[:]
	}
}

// weight estimates the heap that an item holds, otter's part included.
func (it *item) weight() uint32 {
	const perItem, perTemplate, perField, perVariant = 112 + 125, 288, 88, 90
	weight := perItem + cap(it.data) + (len(it.etag[0])+7)&^7
	if it.headers != "" {
		weight += perVariant
	}
	if it.is(weighsTemplate) {
		text := len(it.site) + int(it.keySize) + len(it.headers) + it.Fields.Size()
		weight += perTemplate + text + text/8 + perField*(len(it.Fields)+len(it.Vary)) + cap(it.Body) + 8*cap(it.Names)
	}
	if it.Decoded != nil {
		weight += it.Decoded.Size()
	}
	return uint32(weight)
}
