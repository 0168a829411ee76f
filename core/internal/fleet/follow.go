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
	log   *log
	conn  *conn
	apply func(Record)
	// piggyback has what else goes to Redis with each round. Each returns nil
	// if it is not yet due and has nothing new to say.
	piggyback []func(due bool) *call

	last      string        // the record at the view's position, to notice a log that was rewritten
	unsent    []Record      // this round's
	unstamped []logged      // ours, in the log but not yet on their tokens
	recent    []logged      // ours, kept in case Redis loses them
	latency   time.Duration // of the last call
	nextDue   clock.Time

	reportedAway bool // the last log line said that Redis is away
	quietUntil   clock.Time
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
	for {
		f.round()
		select {
		case <-f.log.wake:
		case <-f.conn.breaker.opened:
		case <-beat.C:
		case <-f.conn.ctx.Done():
			return
		}
	}
}

func (f *follower) round() {
	failures := f.conn.breaker.errors.Load()
	var r *round
	r, f.unsent = f.log.beginRound()
	if r.err = f.exchange(); r.err == nil {
		r.err = f.stamp()
	}
	trouble := r.err
	if trouble == nil && f.latency > allowance {
		trouble = errors.New("too slow for a request")
	}
	f.log.endRound(f.unsent, len(f.unstamped), trouble == nil)

	if trouble != nil {
		f.conn.breaker.trip()
	} else if !f.conn.breaker.closed() {
		trouble = f.closeBreaker(failures)
	}
	close(r.done)
	if cluster, ok := f.conn.Client.(*redis.ClusterClient); ok && trouble != nil {
		cluster.ReloadState(f.conn.ctx) // a replica may have taken over
	}
	f.report(trouble)
}

// closeBreaker follows a good round, which began after that many failures.
func (f *follower) closeBreaker(failures uint64) error {
	if suspects := f.conn.breaker.suspectKeys(); suspects != nil {
		if err := f.conn.do(allowance, func(p redis.Pipeliner) {
			for _, key := range suspects {
				p.Exists(f.conn.ctx, key)
			}
		}); err != nil {
			return err
		}
	}
	if !f.conn.breaker.close(failures) {
		signal(f.log.wake)
	}
	return nil
}

// report logs a change in Redis's health, and an outage at most every 10 s.
func (f *follower) report(err error) {
	switch now := f.conn.Clock.Now(); {
	case f.conn.ctx.Err() != nil:
	case err != nil && !f.reportedAway && now >= f.quietUntil:
		f.reportedAway, f.quietUntil = true, now.Add(10*time.Second)
		f.conn.Logger.Warn("seawall: Redis is away; serving from memory and the origin", "error", err)
	case err == nil && f.reportedAway:
		f.reportedAway = false
		f.conn.Logger.Info("seawall: Redis is back")
	}
}

// exchange sends the unsent records and applies the log to its end.
func (f *follower) exchange() error {
	for behind := true; behind || len(f.unsent) > 0; {
		batch := f.unsent[:min(len(f.unsent), sendBatch)]
		if f.log.view.Load().epoch == 0 {
			batch = nil // records carry the fleet's time, which isn't known yet
		}
		p, err := f.call(batch)
		if err != nil {
			return err
		}
		f.unsent = f.unsent[len(batch):]
		f.advance(p)
		for i, r := range batch {
			if r.invalidates() {
				sent := logged{r, p.head - int64(len(batch)-1-i), f.conn.Clock.Now().Add(f.conn.Remember)}
				f.unstamped, f.recent = append(f.unstamped, sent), append(f.recent, sent)
			}
		}
		behind = f.log.view.Load().seq < p.head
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
	v := f.log.view.Load()
	args := []any{v.epoch, v.seq, f.last, logPage, logCapacity, longest.Milliseconds(), f.conn.keys.channel(), logMessage + f.conn.id,
		lastForAll(batch, Invalidate), lastForAll(batch, Expire), v.toFleet(earliest(batch))}
	for _, r := range batch {
		args = append(args, v.encodeRecord(r))
	}
	start := f.conn.Clock.Now()
	due := start >= f.nextDue
	var others []*call
	for _, next := range f.piggyback {
		if c := next(due); c != nil {
			others = append(others, c)
		}
	}

	var cmd *redis.Cmd
	var err error
	f.latency, err = f.conn.timed(backgroundTimeout, func(p redis.Pipeliner) {
		cmd = p.Eval(f.conn.ctx, logScript, f.conn.keys.fixed("head", "log"), args...)
		for _, c := range others {
			c.queue(f.conn.ctx, p)
		}
	})
	end := f.conn.Clock.Now()
	if err != nil {
		return page{}, err
	}
	if due {
		f.nextDue = start.Add(heartbeat / 2)
	}
	for _, c := range others {
		c.finish()
	}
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

// advance hands a page's records to the instance, and only then advances the view.
func (f *follower) advance(p page) {
	f.log.stamps.begin(p.epoch, p.all)
	old := f.log.view.Load()
	position := old.seq
	if p.epoch != old.epoch {
		// Redis has lost the log, or its end. The new epoch voids its entries.
		// Memory stays, and every instance repeats what others may have missed.
		position = 0
		f.apply(Record{Kind: Reset})
		for _, sent := range f.recent {
			f.unsent = append(f.unsent, sent.Record)
		}
		f.recent, f.unstamped = nil, nil
	}
	// What was sent well before this instance began says nothing of what it holds.
	predates := func(r Record) bool { return r.Kind != Gap && r.At < clock.Time(-2*backgroundTimeout-f.conn.Lookback) }
	if p.seq > position && (old.epoch != 0 || len(p.records) == 0 || !predates(p.decodeRecord(p.records[0]))) {
		f.apply(Record{Kind: Gap})
	}
	for _, s := range p.records {
		p.seq++
		r := p.decodeRecord(s)
		if r.invalidates() {
			f.log.stamps.add(r, p.seq)
		}
		if !predates(r) {
			f.apply(r)
		}
		f.last = s
	}
	v := p.view
	f.log.view.Store(&v)
}

// stamp carries our invalidations to their names' tokens.
func (f *follower) stamp() error {
	f.retire()
	for len(f.unstamped) > 0 {
		batch, v := f.unstamped[:min(len(f.unstamped), sendBatch)], f.log.view.Load()
		if err := f.conn.do(backgroundTimeout, func(p redis.Pipeliner) {
			for _, r := range batch {
				args := []any{v.epoch, r.seq}
				if r.Kind == Expire {
					args = append(args, v.toFleet(r.At))
				}
				p.Eval(f.conn.ctx, stampScript, []string{f.conn.keys.token(r.Name)}, args...)
			}
		}); err != nil {
			if len(f.unstamped) > maxOutbox {
				f.unstamped, f.unsent = nil, []Record{{Kind: Invalidate, Name: entry.All, At: f.conn.Clock.Now()}}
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
	n, now := max(len(f.recent)-logCapacity, 0), f.conn.Clock.Now()
	for n < len(f.recent) && f.recent[n].forget <= now {
		n++
	}
	if _, ok := f.conn.Client.(*redis.ClusterClient); ok {
		f.unstamped = append(f.unstamped, f.recent[:n]...)
	}
	f.recent = f.recent[n:]
}
