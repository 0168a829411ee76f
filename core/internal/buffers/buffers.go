// Package buffers bounds the memory that responses hold on their way to clients.
//
// A new response is buffered only while there is room, and otherwise flows to
// its client. A stored one is always sent, but counts while that lasts, because a
// client that doesn't read keeps it alive after its eviction. Such clients thus
// stop new responses from being stored, and never stop the hits.
package buffers

import "sync"

const (
	// freeBytes of each response are not counted: the server has a buffer of that size for it anyway.
	freeBytes = 4 << 10
	// smallBytes of each response come from a budget of their own, so that a few
	// clients who never read their large pages don't stop the caching of all others.
	smallBytes = 256 << 10
	// FreeHit is the largest stored body that is sent without being counted. It
	// costs about as much as its connection, and its hits take no lock.
	FreeHit = 64 << 10
)

// A Budget is one cache's, or one route's part of that. It is safe for concurrent use.
type Budget struct {
	mu           *sync.Mutex // the whole's
	small, large pool
	whole        *Budget       // of which this is a part, or nil
	senders      map[*byte]int // by the start of a stored body
}

type pool struct{ size, used int64 }

// add returns by how much the use has changed, leaving out what exceeds the size.
func (p *pool) add(n int64) int64 {
	before := min(p.used, p.size)
	p.used += n
	return min(p.used, p.size) - before
}

func (p *pool) fits(n int64) bool { return n <= 0 || p.used+n <= p.size }

// New returns a Budget of n bytes for large responses, and half as many for the
// small ones and the start of the large.
func New(n int64) *Budget {
	return &Budget{mu: new(sync.Mutex), small: pool{size: n / 2}, large: pool{size: n}, senders: map[*byte]int{}}
}

// Part returns a Budget for one route. It draws on b, and leaves a quarter to the others.
func (b *Budget) Part() *Budget {
	part := New(b.large.size / 4 * 3)
	part.mu, part.whole = b.mu, b
	return part
}

// A charge is bytes of each pool.
type charge struct{ small, large int64 }

// change returns the charge for a buffer that goes from one size to another.
func change(from, to int) charge {
	small := func(size int) int { return max(min(size, smallBytes)-freeBytes, 0) }
	large := func(size int) int { return max(size-smallBytes, 0) }
	return charge{int64(small(to) - small(from)), int64(large(to) - large(from))}
}

func (b *Budget) fits(c charge) bool {
	return b == nil || b.small.fits(c.small) && b.large.fits(c.large) && b.whole.fits(c)
}

func (b *Budget) add(c charge) {
	for ; b != nil; b = b.whole {
		c = charge{b.small.add(c.small), b.large.add(c.large)}
	}
}

// Resize reports whether a buffer may go from one size to another, and counts it so.
func (b *Budget) Resize(from, to int) bool {
	c := change(from, to)
	if c == (charge{}) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.fits(c) {
		return false
	}
	b.add(c)
	return true
}

// Admits reports whether a body that is stored elsewhere may be brought here, to
// be sent. A nil Budget admits any.
func (b *Budget) Admits(body []byte) bool {
	if b == nil || len(body) <= FreeHit {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fits(change(0, len(body)))
}

// Hold counts a stored body of more than FreeHit bytes until its Release, once
// however many clients it is being sent to, and whether or not there is room.
func (b *Budget) Hold(body []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.senders[&body[0]]++
	if b.senders[&body[0]] == 1 {
		b.add(change(0, len(body)))
	}
}

// Release ends a Hold.
func (b *Budget) Release(body []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.senders[&body[0]]--
	if b.senders[&body[0]] == 0 {
		delete(b.senders, &body[0])
		b.add(change(len(body), 0))
	}
}
