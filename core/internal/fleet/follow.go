package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

const (
	logCapacity = 1 << 14 // part of the stored format: log.lua checks the length
	logPage     = 2048
)

// A follower is the state of the one goroutine that reads and writes the log.
type follower struct {
	*Fleet
	last      string        // the record at the view's position, to notice a log that was rewritten
	unsent    []Record      // this round's
	unstamped []logged      // ours, in the log but not yet on their tokens
	recent    []logged      // ours, kept in case Redis loses them
	latency   time.Duration // of the last call
	nextRoll  clock.Time
}

// logged is an invalidation with its place in the log.
type logged struct {
	Record
	seq    int64
	forget clock.Time
}

func (f *Fleet) follow() {
	fo := &follower{Fleet: f}
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		fo.round()
		select {
		case <-f.log.kick:
		case <-beat.C:
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *follower) round() {
	f.log.mu.Lock()
	r := f.log.next
	f.log.next, f.unsent, f.log.outbox = newRound(r.number+1), f.log.outbox, nil
	f.log.behind += len(f.unsent)
	f.log.mu.Unlock()

	if r.err = f.exchange(); r.err == nil {
		r.err = f.stamp()
	}
	trouble := r.err
	if trouble == nil && f.latency > allowance {
		trouble = errors.New("too slow for a request")
	}
	f.log.mu.Lock()
	f.log.outbox = f.bounded(append(f.unsent, f.log.outbox...))
	f.log.prompt, f.log.behind = trouble == nil, len(f.unstamped)
	f.log.mu.Unlock()

	if trouble != nil {
		f.trip()
	} else if !f.Usable() {
		trouble = f.mend(r)
	}
	close(r.done)
	if cluster, ok := f.Client.(*redis.ClusterClient); ok && trouble != nil {
		cluster.ReloadState(f.ctx) // a replica may have taken over
	}
	f.report(trouble)
}

// exchange sends the unsent records and applies the log to its end.
func (f *follower) exchange() error {
	for behind := true; behind || len(f.unsent) > 0; {
		batch := f.unsent[:min(len(f.unsent), sendBatch)]
		if f.view.Load().epoch == 0 {
			batch = nil // records carry the fleet's time, which isn't known yet
		}
		p, err := f.call(batch)
		if err != nil {
			return err
		}
		f.unsent = f.unsent[len(batch):]
		f.apply(p)
		for i, r := range batch {
			if r.invalidates() {
				sent := logged{r, p.head - int64(len(batch)-1-i), f.Clock.Now().Add(f.Recall)}
				f.unstamped, f.recent = append(f.unstamped, sent), append(f.recent, sent)
			}
		}
		behind = f.view.Load().seq < p.head
	}
	return nil
}

// A page is log.lua's reply.
type page struct {
	view    // at the start of records
	head    int64
	all     stamp
	records []string
}

// call runs log.lua and, in the same round trip, whatever else is due.
func (f *follower) call(batch []Record) (page, error) {
	v := f.view.Load()
	args := []any{v.epoch, v.seq, f.last, logPage, logCapacity, longest.Milliseconds(), f.channel(), logNews + f.id,
		lastForAll(batch, Invalidate), lastForAll(batch, Expire), v.toFleet(earliest(batch))}
	for _, r := range batch {
		args = append(args, v.encodeRecord(r))
	}
	start := f.Clock.Now()
	due := start >= f.nextRoll
	roll, ledger := f.rollCall(due), f.ledgerCall(due)

	var cmd *redis.Cmd
	var err error
	f.latency, err = f.timed(patience, func(p redis.Pipeliner) {
		cmd = p.Eval(f.ctx, logScript, f.fixedKeys("head", "log"), args...)
		roll.queue(f.ctx, p)
		ledger.queue(f.ctx, p)
	})
	end := f.Clock.Now()
	if err != nil {
		return page{}, err
	}
	if due {
		f.nextRoll = start.Add(heartbeat / 2)
	}
	roll.finish()
	ledger.finish()
	return parsePage(cmd, start, end)
}

// lastForAll returns the position, from 1, of the last record of the kind that names everything.
func lastForAll(batch []Record, kind Kind) int {
	for i, r := range slices.Backward(batch) {
		if r.Kind == kind && r.Name == entry.All {
			return i + 1
		}
	}
	return 0
}

func earliest(batch []Record) (at clock.Time) {
	if len(batch) > 0 {
		at = batch[0].At
	}
	return at
}

func parsePage(cmd *redis.Cmd, start, end clock.Time) (page, error) {
	reply, err := cmd.StringSlice()
	if err != nil {
		return page{}, err
	}
	var p page
	var now int64
	for i, n := range [...]*int64{&p.epoch, &p.head, &p.seq, &now} {
		if *n, err = strconv.ParseInt(reply[i], 10, 64); err != nil {
			return page{}, fmt.Errorf("the log's head: %w", err)
		}
	}
	fleetTime := time.Duration(now) * time.Microsecond
	p.low, p.high = fleetTime-time.Duration(end), fleetTime-time.Duration(start)
	p.records = reply[5:]
	p.all, err = p.decodeStamp(reply[4])
	return p, err
}

// apply hands a page's records to the instance, and only then advances the view.
func (f *follower) apply(p page) {
	f.stamps.begin(p.epoch, p.all)
	old := f.view.Load()
	position := old.seq
	if p.epoch != old.epoch {
		// Redis has lost the log, or its end. The new epoch voids its entries.
		// Memory stays, and every instance repeats what others may have missed.
		position = 0
		f.Apply(Record{Kind: Reset})
		for _, sent := range f.recent {
			f.unsent = append(f.unsent, sent.Record)
		}
		f.recent, f.unstamped = nil, nil
	}
	// What was sent before this instance began says nothing of what it holds.
	ancient := func(r Record) bool { return r.Kind != Gap && r.At < clock.Time(-2*patience) }
	if p.seq > position && (old.epoch != 0 || len(p.records) == 0 || !ancient(p.decodeRecord(p.records[0]))) {
		f.Apply(Record{Kind: Gap})
	}
	for _, s := range p.records {
		p.seq++
		r := p.decodeRecord(s)
		if r.invalidates() {
			f.stamps.add(r, p.seq)
		}
		if !ancient(r) {
			f.Apply(r)
		}
		f.last = s
	}
	v := p.view
	f.view.Store(&v)
}

// stamp carries our invalidations to their names' tokens.
func (f *follower) stamp() error {
	f.retire()
	for len(f.unstamped) > 0 {
		batch, v := f.unstamped[:min(len(f.unstamped), sendBatch)], f.view.Load()
		if err := f.do(patience, func(p redis.Pipeliner) {
			for _, r := range batch {
				args := []any{v.epoch, r.seq}
				if r.Kind == Expire {
					args = append(args, v.toFleet(r.At))
				}
				p.Eval(f.ctx, stampScript, []string{f.tokenKey(r.Name)}, args...)
			}
		}); err != nil {
			if len(f.unstamped) > maxOutbox {
				f.unstamped, f.unsent = nil, []Record{{Kind: Invalidate, Name: entry.All, At: f.Clock.Now()}}
			}
			return err
		}
		f.unstamped = f.unstamped[len(batch):]
	}
	return nil
}

// retire forgets our old invalidations. On Cluster it first stamps them again:
// a token's node can fail over and lose its stamp while the log stays whole.
func (f *follower) retire() {
	n, now := max(len(f.recent)-logCapacity, 0), f.Clock.Now()
	for n < len(f.recent) && f.recent[n].forget <= now {
		n++
	}
	if _, ok := f.Client.(*redis.ClusterClient); ok {
		f.unstamped = append(f.unstamped, f.recent[:n]...)
	}
	f.recent = f.recent[n:]
}
