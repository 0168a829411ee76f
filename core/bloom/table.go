package bloom

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
	"sync/atomic"
)

// maxBytes is the most that one table takes: 1 GiB on a 32-bit machine, else 16 GiB.
const maxBytes = 1 << (26 + bits.UintSize/8)

// hash is all that a table, or another instance, learns of an id, so it must
// never change. With a faster one, clients could make ids that collide with a real one.
func hash(id string) uint64 {
	sum := sha256.Sum256(append(make([]byte, 0, 128), id...)) // on the stack, for most ids
	return binary.BigEndian.Uint64(sum[:])
}

// A table is a Bloom filter of hashes. It takes no lock.
type table struct {
	words  []atomic.Uint64
	probes int
}

// bitsPerID aims at half the rate, so that a full table stays under it. That
// costs 1.4 bits an id.
func bitsPerID(rate float64) float64 { return -math.Log(rate/2) / (math.Ln2 * math.Ln2) }

func bytesFor(capacity int64, rate float64) float64 { return float64(capacity) * bitsPerID(rate) / 8 }

func newTable(capacity int64, rate float64) *table {
	const minBytes = 512 // in fewer, luck decides the rate
	size := min(max(bytesFor(capacity, rate), minBytes), maxBytes)
	return &table{
		words:  make([]atomic.Uint64, int(math.Ceil(size/8))),
		probes: int(math.Round(bitsPerID(rate) * math.Ln2)),
	}
}

// probe returns the i-th bit of h. SplitMix64 makes the probes independent.
func (t *table) probe(h uint64, i int) (word *atomic.Uint64, bit uint64) {
	h += uint64(i) * 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	h ^= h >> 31
	index, _ := bits.Mul64(h, uint64(len(t.words)))
	return &t.words[index], 1 << (h % 64)
}

func (t *table) has(h uint64) bool {
	for i := range t.probes {
		if word, bit := t.probe(h, i); word.Load()&bit == 0 {
			return false
		}
	}
	return true
}

// add reports whether h is new.
func (t *table) add(h uint64) bool {
	// Loads wait for memory side by side, and atomic writes one after another,
	// so every word is fetched before the first is written.
	var missing uint64
	for i := range t.probes {
		word, bit := t.probe(h, i)
		missing |= bit &^ word.Load()
	}
	if missing == 0 {
		return false
	}
	for i := range t.probes {
		word, bit := t.probe(h, i)
		word.Or(bit)
	}
	return true
}
