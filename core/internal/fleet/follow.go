package fleet

import (
	"errors"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// A follower is the state of the one goroutine that writes the log, and reads
// it with every heartbeat.
type follower struct {
	log    *log
	conn   *conn
	pulse  *Pulse
	health *health
	// piggyback has what else goes to Redis with each round. Each returns nil
	// if it is not yet due and has nothing new to say.
	piggyback []func(due bool) *call

	unsent    []Record // this round's
	sending   batch    // has been sent, and perhaps appended
	epoch     int64    // of unstamped and recent
	unstamped []logged // ours, in the log but not yet on their tokens
	recent    []logged // ours, kept in case Redis loses them
	nextDue   clock.Time
}

// logged is an invalidation with its place in the log.
type logged struct {
	Record
	seq    int64
	forget clock.Time
}

func (f *follower) run() {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	var refused backoff
	for {
		f.pulse.obeySuspend()
		if err := f.round(); err != nil && f.conn.refusals.total() {
			refused.wait(f.conn.ctx) // each try may cost Redis a connection
		} else {
			refused.reset()
		}
		select {
		case <-f.log.wake:
		case <-f.conn.breaker.opened:
		case <-beat.C:
		case <-f.conn.ctx.Done():
			return
		}
	}
}

func (f *follower) round() error {
	trips := f.conn.breaker.trips.Load()
	var r *round
	r, f.unsent = f.log.beginRound()
	if r.err = f.exchange(); r.err == nil {
		close(r.logged)
		r.err = f.stamp()
	}
	prompt := errors.Is(r.err, errPaused) || r.err == nil && !f.health.slow()
	f.log.endRound(r, f.unsent, len(f.sending.records)+len(f.unstamped), prompt)
	if again := f.health.judge(r.err, trips); again {
		signal(f.log.wake)
	}
	close(r.done)
	return r.err
}

// exchange sends the unsent records and applies the log to its end.
func (f *follower) exchange() error {
	for behind := true; behind || len(f.unsent) > 0; {
		// Records carry the fleet's time, which isn't known before the first page.
		if n := min(len(f.unsent), sendBatch); n > 0 && f.sending.records == nil && f.log.view.Load().epoch != 0 {
			f.sending, f.unsent = batch{f.sending.number + 1, f.unsent[:n:n]}, f.unsent[n:]
		}
		p, err := f.callPatiently()
		if err != nil {
			return err
		}
		behind = !f.log.advance(p)
		if p.epoch != f.epoch {
			for _, sent := range f.recent {
				f.unsent = append(f.unsent, sent.Record)
			}
			f.epoch, f.recent, f.unstamped = p.epoch, nil, nil
		}
		for i, r := range f.sending.records {
			if r.invalidates() {
				sent := logged{r, p.appended - int64(len(f.sending.records)-1-i), f.conn.Clock.Now().Add(f.conn.Remember)}
				f.unstamped, f.recent = append(f.unstamped, sent), append(f.recent, sent)
			}
		}
		f.sending.records = nil
	}
	return nil
}

// callPatiently waits out the moment in which a migration has moved only some of the log's keys.
func (f *follower) callPatiently() (page, error) {
	deadline := f.conn.Clock.Now().Add(backgroundTimeout)
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		p, err := f.call()
		if !migrating(err) || f.conn.Clock.Now().Add(pause) > deadline || !clock.Sleep(f.conn.ctx, pause) {
			return p, err
		}
	}
}

// call runs log.lua and, in the same round trip, whatever else is due.
func (f *follower) call() (page, error) {
	start := f.conn.Clock.Now()
	due := start >= f.nextDue
	calls := []*call{f.log.call(f.sending)}
	for _, next := range f.piggyback {
		if c := next(due); c != nil {
			calls = append(calls, c)
		}
	}
	took, err := f.conn.control.timed(backgroundTimeout, queueAll(f.conn.ctx, calls))
	end := f.conn.Clock.Now()
	if err != nil {
		return page{}, err
	}
	if due {
		f.nextDue = start.Add(heartbeat / 2)
	}
	for _, c := range calls[1:] {
		c.then(c.cmd)
	}
	p, err := parsePage(calls[0].cmd, start, end)
	if err == nil { // otherwise the client may have spent the time on retries
		f.health.observe(took)
	}
	return p, err
}

// stamp carries our invalidations to their names' tokens.
func (f *follower) stamp() error {
	f.retire()
	for len(f.unstamped) > 0 {
		v, calls := f.log.view.Load(), make([]*call, min(len(f.unstamped), sendBatch))
		for i, r := range f.unstamped[:len(calls)] {
			calls[i] = &call{script: stampScript, keys: []string{f.conn.keys.token(r.Name)}, args: []any{f.epoch, r.seq}}
			if r.Kind == Expire {
				calls[i].args = append(calls[i].args, v.toFleet(r.At))
			}
		}
		err := f.conn.control.do(backgroundTimeout, queueAll(f.conn.ctx, calls))
		for i := 0; err == nil && i < len(calls); i++ {
			err = calls[i].cmd.Err()
		}
		if err != nil {
			if len(f.unstamped) > maxOutbox {
				f.unstamped, f.unsent = nil, []Record{{Kind: Invalidate, Name: entry.All, At: f.conn.Clock.Now()}}
			}
			return err
		}
		f.unstamped = f.unstamped[len(calls):]
	}
	return nil
}

// retire forgets our old invalidations, and first has them stamped again: a token's
// shard can fail over and lose its stamp while the log stays whole. Any server may
// have shards, since a proxy hides them.
func (f *follower) retire() {
	n, now := max(len(f.recent)-logCapacity, 0), f.conn.Clock.Now()
	for n < len(f.recent) && f.recent[n].forget <= now {
		n++
	}
	f.unstamped, f.recent = append(f.unstamped, f.recent[:n]...), f.recent[n:]
}
