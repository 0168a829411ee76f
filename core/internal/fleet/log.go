package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
)

const (
	maxOutbox = 1 << 16
	sendBatch = 256 // records in one call to Redis
)

// A log is where callers meet its follower, the goroutine that writes it to Redis.
// That works in rounds, each of which sends all that is queued and reads all
// that is new, so callers who come together share one.
type log struct {
	conn   *conn
	apply  func(Record)
	wake   chan struct{} // has the follower start a round
	view   atomic.Pointer[view]
	stamps stamps
	late   lateNames

	advancing sync.Mutex // held while a page is applied

	mu     sync.Mutex
	outbox []Record
	behind int    // records that have left the outbox, and aren't fully delivered
	next   *round // has not started
	read   *op    // likewise; see nextRead
	prompt bool   // the last round succeeded, in time that a request could spare
}

func newLog(c *conn) *log {
	l := &log{conn: c, wake: make(chan struct{}, 1), next: newRound(1)}
	l.view.Store(&view{})
	return l
}

type round struct {
	number int64
	logged chan struct{} // closed if its records are in the log, and have been applied here
	done   chan struct{} // closed once they are on their tokens too, or it has failed
	err    error
}

func newRound(number int64) *round {
	return &round{number: number, logged: make(chan struct{}), done: make(chan struct{})}
}

// beginRound returns the next round, and the records that it is to send.
func (l *log) beginRound() (r *round, records []Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, records = l.next, withoutRepeats(l.outbox)
	l.next, l.outbox, l.behind = newRound(r.number+1), nil, l.behind+len(records)
	return r, records
}

// withoutRepeats keeps the last invalidation of each name, so that a burst of writes costs the log little more than one.
func withoutRepeats(records []Record) []Record {
	last := make(map[entry.Name]int, len(records))
	for i, r := range records {
		if r.Kind != Invalidate {
			continue
		}
		if earlier, ok := last[r.Name]; ok { // old records are sent again after new ones, when Redis has lost the log
			records[i].At = max(r.At, records[earlier].At)
		}
		last[r.Name] = i
	}
	kept := records[:0]
	for i, r := range records {
		if r.Kind != Invalidate || last[r.Name] == i {
			kept = append(kept, r)
		}
	}
	return kept
}

// endRound takes back the records that a round didn't send.
func (l *log) endRound(r *round, unsent []Record, behind int, prompt bool) {
	if isClosed(r.logged) {
		l.late.delivered(r.number)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox, l.behind, l.prompt = l.bounded(append(unsent, l.outbox...)), behind, prompt
}

func (l *log) undelivered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.outbox) + l.behind
}

// bounded replaces too many records by two that cover them all.
func (l *log) bounded(records []Record) []Record {
	if len(records) <= maxOutbox {
		return records
	}
	now := l.conn.Clock.Now()
	if !slices.ContainsFunc(records, Record.invalidates) {
		return []Record{{Kind: Reset, At: now}}
	}
	return []Record{{Kind: Invalidate, Name: entry.All, At: now}, {Kind: Reset, At: now}}
}

// Send doesn't heed its caller's context. The write that it follows has been
// made, even if its client has left, and the wait is short in any case.
func (l *log) Send(_ context.Context, records []Record) error {
	var err error
	for batch := range slices.Chunk(records, sendBatch) {
		r, prompt := l.enqueue(batch)
		if !prompt {
			err = cmp.Or(err, ErrAway)
		}
		if err == nil {
			err = l.deliver(r)
		}
		if err != nil {
			l.late.add(batch, r.number)
			signal(l.wake)
		}
	}
	return err
}

// deliver waits for a round. It is enough that its records are in the log by
// the end of the allowance: their stamps follow, and instances check entries against the log too.
func (l *log) deliver(r *round) error {
	err := l.await(l.conn.ctx, r, allowance)
	if isClosed(r.logged) {
		return nil
	}
	l.conn.breaker.doubt(l.conn.keys.fixed("scratch"))
	return err
}

// stall spares the next callers the wait for a round that is already overdue.
func (l *log) stall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.prompt = false
}

// sync returns after a round that began later than the call.
func (l *log) sync(ctx context.Context, timeout time.Duration) error {
	r, prompt := l.enqueue(nil)
	if !prompt {
		return ErrAway
	}
	return l.await(ctx, r, timeout)
}

// enqueue returns the round that will send records.
func (l *log) enqueue(records []Record) (r *round, prompt bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox = l.bounded(append(l.outbox, records...))
	return l.next, l.prompt && l.conn.ctx.Err() == nil
}

func (l *log) await(ctx context.Context, r *round, timeout time.Duration) error {
	signal(l.wake)
	switch d := l.conn.wait(ctx, r.done, timeout); {
	case d.ended:
		return r.err
	case d.paused:
		return cmp.Or(ctx.Err(), errPaused)
	default:
		return cmp.Or(ctx.Err(), ErrAway)
	}
}
