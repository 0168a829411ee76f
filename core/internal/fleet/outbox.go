package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
)

const (
	maxOutbox = 1 << 16
	sendBatch = 256 // records in one call to Redis
)

// log is where callers meet the goroutine that follows the log. It works in
// rounds, each of which sends all that is queued and reads all that is new, so
// callers who come together share one.
type log struct {
	kick chan struct{}

	mu     sync.Mutex
	outbox []Record
	behind int    // records that have left the outbox, and aren't fully delivered
	next   *round // has not started
	prompt bool   // the last round succeeded, in time that a request could spare
}

type round struct {
	number uint64
	done   chan struct{}
	err    error
}

func newRound(number uint64) *round { return &round{number: number, done: make(chan struct{})} }

func (f *Fleet) kick() {
	select {
	case f.log.kick <- struct{}{}:
	default:
	}
}

// bounded replaces too many records by two that cover them all.
func (f *Fleet) bounded(records []Record) []Record {
	if len(records) <= maxOutbox {
		return records
	}
	now := f.Clock.Now()
	if !slices.ContainsFunc(records, Record.invalidates) {
		return []Record{{Kind: Reset, At: now}}
	}
	return []Record{{Kind: Invalidate, Name: entry.All, At: now}, {Kind: Reset, At: now}}
}

// Send puts records in the log. After nil, this instance has applied them and
// Redis no longer has the entries that they cover. After an error they are
// delivered later, no entry is read from Redis until then, and the caller must
// apply them here.
func (f *Fleet) Send(ctx context.Context, records []Record) error {
	var err error
	for batch := range slices.Chunk(records, sendBatch) {
		r, prompt := f.enqueue(batch)
		if err == nil {
			_, err = f.await(ctx, r, prompt, allowance)
		}
	}
	if err != nil {
		f.trip()
	}
	return err
}

// CatchUp returns once this instance has applied every record that was in the
// log when it was called.
func (f *Fleet) CatchUp(a *Allowance) error {
	if !f.Usable() || a.spent >= allowance {
		return ErrAway
	}
	r, prompt := f.enqueue(nil)
	waited, err := f.await(f.ctx, r, prompt, allowance-a.spent)
	a.spent += waited
	if err != nil {
		f.trip()
	}
	return err
}

func (f *Fleet) catchUp(ctx context.Context, timeout time.Duration) error {
	r, prompt := f.enqueue(nil)
	_, err := f.await(ctx, r, prompt, timeout)
	return err
}

// enqueue returns the round that will send records.
func (f *Fleet) enqueue(records []Record) (r *round, prompt bool) {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	f.log.outbox = f.bounded(append(f.log.outbox, records...))
	return f.log.next, f.log.prompt
}

func (f *Fleet) await(ctx context.Context, r *round, prompt bool, timeout time.Duration) (time.Duration, error) {
	if !prompt || f.ctx.Err() != nil {
		return 0, ErrAway
	}
	f.kick()
	waited, ok := f.wait(ctx, r.done, timeout)
	if !ok {
		return waited, cmp.Or(ctx.Err(), ErrAway)
	}
	return waited, r.err
}
