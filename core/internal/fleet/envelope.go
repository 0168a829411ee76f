package fleet

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/seawall/seawall/core/internal/entry"
)

// A value in Redis is an envelope, big-endian:
//
//	"sw" version class charge(4) keep(8) born(8) expires(8) epoch(8) seq(8)   the header
//	owner(16)   in version 2
//	count(2) (name(8) token(8))...
//	entry
//	checksum(4)   CRC-32C of the Redis key and all of the above
//
// Only an entry that has an owner is written as version 2, so that a release
// which knows nothing of owners takes it for a miss, and can read all the others.
const (
	magic                       = "sw"
	sharedVersion, ownedVersion = 1, 2
	headerSize                  = 48
)

type header struct {
	class         byte
	charge        int64 // bytes booked in the ledger
	keep          int64 // the fleet's second in which Redis drops it
	born, expires int64 // the fleet's microseconds
	epoch, seq    int64 // none of its names was invalidated between its fill's start and here
}

type envelope struct {
	header
	entry  *entry.Entry
	tokens []uint64 // for each of the entry's names
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key string, b []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, b)
}

func (v *envelope) encode(key string) []byte {
	be := binary.BigEndian
	b := make([]byte, 0, v.charge+headerSize)
	version := byte(sharedVersion)
	if v.entry.Owned() {
		version = ownedVersion
	}
	b = be.AppendUint32(append(append(b, magic...), version, v.class), uint32(v.charge))
	for _, n := range [...]int64{v.keep, v.born, v.expires, v.epoch, v.seq} {
		b = be.AppendUint64(b, uint64(n))
	}
	if version == ownedVersion {
		b = append(b, v.entry.Owner[:]...)
	}
	b = be.AppendUint16(b, uint16(len(v.tokens)))
	for i, token := range v.tokens {
		b = be.AppendUint64(be.AppendUint64(b, uint64(v.entry.Names[i])), token)
	}
	b = v.entry.Append(b)
	return be.AppendUint32(b, checksum(key, b))
}

func decodeHeader(b []byte) (h header, ok bool) {
	if len(b) < headerSize || string(b[:len(magic)]) != magic || b[2] != sharedVersion && b[2] != ownedVersion || b[3] != pageClass && b[3] != missingClass {
		return h, false
	}
	h.class, h.charge = b[3], int64(binary.BigEndian.Uint32(b[4:]))
	for i, n := range [...]*int64{&h.keep, &h.born, &h.expires, &h.epoch, &h.seq} {
		*n = int64(binary.BigEndian.Uint64(b[8+8*i:]))
	}
	return h, true
}

// decodeEnvelope reports false for a value that is damaged, foreign or of another version.
func decodeEnvelope(key string, b []byte) (v envelope, ok bool) {
	be, end := binary.BigEndian, len(b)-4
	if v.header, ok = decodeHeader(b); !ok || end < headerSize+2 || be.Uint32(b[end:]) != checksum(key, b[:end]) {
		return v, false
	}
	var owner entry.ClientID
	rest := b[headerSize:end]
	if b[2] == ownedVersion {
		if rest = rest[copy(owner[:], rest):]; len(rest) < 2 || owner == (entry.ClientID{}) {
			return v, false
		}
	}
	count, pairs := int(be.Uint16(rest)), rest[2:]
	if len(pairs) < 16*count {
		return v, false
	}
	var err error
	if v.entry, err = entry.Decode(pairs[16*count:]); err != nil {
		return v, false
	}
	v.entry.Owner = owner
	v.entry.Names, v.tokens = make([]entry.Name, count), make([]uint64, count)
	for i := range count {
		v.entry.Names[i], v.tokens[i] = entry.Name(be.Uint64(pairs[16*i:])), be.Uint64(pairs[16*i+8:])
	}
	return v, true
}

// A front is the part of an envelope that tells whether its entry is valid.
type front struct {
	header
	names  []entry.Name
	tokens []uint64
	unread int // names that lie beyond frontSize
}

// frontSize is how much of a value is read for its front: enough for 64 names.
const frontSize = headerSize + int64(len(entry.ClientID{})) + 2 + 64*16

// decodeFront reads the start of a value, and so can't check it for damage.
func decodeFront(b []byte) (f front, ok bool) {
	be, start := binary.BigEndian, headerSize
	if f.header, ok = decodeHeader(b); ok && b[2] == ownedVersion {
		start += len(entry.ClientID{})
	}
	if !ok || len(b) < start+2 {
		return f, false
	}
	f.unread = int(be.Uint16(b[start:]))
	for pairs := b[start+2:]; f.unread > 0 && len(pairs) >= 16; pairs, f.unread = pairs[16:], f.unread-1 {
		f.names, f.tokens = append(f.names, entry.Name(be.Uint64(pairs))), append(f.tokens, be.Uint64(pairs[8:]))
	}
	return f, true
}
