package fleet

import (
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
	// maxSkew is how far a page's times may be out. One that took longer is not used.
	maxSkew = 2 * backgroundTimeout
)

// CatchUp reads the log beside the follower, whose round may have just left:
// waiting for its next would take two round trips.
func (l *log) CatchUp(a *Allowance) error {
	return l.conn.spend(a, l.conn.keys.fixed("scratch"), func(left time.Duration) (time.Duration, error) {
		if o := l.nextRead(); o != nil {
			return l.conn.requests.await(o, left)
		}
		return 0, ErrAway
	})
}

// nextRead returns a read of the log that has not started, so that callers who
// come together share one. It returns nil if there is no room for it.
func (l *log) nextRead() *op {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.read == nil {
		if o := l.newRead(); l.conn.requests.submit(o) {
			l.read = o
		}
	}
	return l.read
}

func (l *log) newRead() *op {
	var c *call
	var start clock.Time
	o := newOp(func(p redis.Pipeliner) {
		l.mu.Lock()
		l.read = nil
		l.mu.Unlock()
		c, start = l.call(batch{}), l.conn.Clock.Now()
		c.queue(l.conn.ctx, p)
	})
	o.then = func() error {
		p, err := parsePage(c.cmd, start, l.conn.Clock.Now())
		if err == nil && !l.advance(p) {
			signal(l.wake)
			return ErrAway
		}
		return err
	}
	return o
}

// A batch is records that go into the log together. It keeps its number until
// Redis has acknowledged it, so that it is appended once however often it is sent.
type batch struct {
	number  int64
	records []Record
}

// lastForAll returns the position, from 1, of the last record of the kind that names everything.
func (b batch) lastForAll(kind Kind) int {
	for i, r := range slices.Backward(b.records) {
		if r.Kind == kind && r.Name == entry.All {
			return i + 1
		}
	}
	return 0
}

func (b batch) earliest() (at clock.Time) {
	if len(b.records) > 0 {
		at = b.records[0].At
	}
	return at
}

// call returns the run of log.lua that appends b, and reads on from the view.
func (l *log) call(b batch) *call {
	c, v := l.conn, l.view.Load()
	args := []any{
		v.epoch, v.seq, v.last, logPage, logCapacity, longest.Milliseconds(), c.keys.channel(), logMessage + c.id,
		b.lastForAll(Invalidate), b.lastForAll(Expire), v.toFleet(b.earliest()), c.id, b.number,
	}
	for _, r := range b.records {
		args = append(args, v.encodeRecord(r))
	}
	return &call{script: logScript, keys: c.keys.fixed("head", "log"), args: args}
}

// A page is log.lua's reply.
type page struct {
	view           // at the start of records
	head     int64 // the position of the log's last record
	appended int64 // the position of the batch's last record
	all      stamp
	records  []string
}

func parsePage(cmd *redis.Cmd, start, end clock.Time) (page, error) {
	reply, err := cmd.StringSlice()
	if err != nil {
		return page{}, err
	}
	var p page
	var now int64
	for i, n := range [...]*int64{&p.epoch, &p.head, &p.seq, &p.appended, &now} {
		if *n, err = strconv.ParseInt(reply[i], 10, 64); err != nil {
			return page{}, fmt.Errorf("the log's head: %w", err)
		}
	}
	fleetTime := time.Duration(now) * time.Microsecond
	p.low, p.high = fleetTime-time.Duration(end), fleetTime-time.Duration(start)
	p.records = reply[6:]
	p.all, err = p.decodeStamp(reply[5])
	return p, err
}

// advance hands a page's new records to the instance, and only then advances
// the view. It reports whether the view has reached the page's head. Reads
// overlap, so the page may begin before the view, or be older altogether.
func (l *log) advance(p page) (caughtUp bool) {
	l.advancing.Lock()
	defer l.advancing.Unlock()
	old := l.view.Load()
	position, known := old.seq, old.seq-p.seq
	switch {
	case p.epoch < old.epoch, p.high-p.low > maxSkew:
		return false
	case p.epoch > old.epoch:
		position = 0
	case known > int64(len(p.records)):
		return old.seq >= p.head
	case known > 0 && p.records[known-1] != old.last:
		return false // two masters have answered, and the next call starts a new epoch
	case known >= 0:
		p.seq, p.last, p.records = old.seq, old.last, p.records[known:]
	}

	l.stamps.begin(p.epoch, p.head, p.all)
	if p.epoch != old.epoch {
		// Redis has lost the log, or its end. The new epoch voids its entries.
		// Memory stays, and every instance's follower repeats what others may have missed.
		l.apply(Record{Kind: Reset})
		if old.epoch != 0 {
			defer signal(l.wake)
		}
	}
	// What was sent well before this instance began says nothing of what it holds.
	predates := func(r Record) bool { return r.Kind != Gap && r.At < clock.Time(-maxSkew-l.conn.Lookback) }
	if p.seq > position && (old.epoch != 0 || len(p.records) == 0 || !predates(p.decodeRecord(p.records[0]))) {
		l.apply(Record{Kind: Gap})
	}
	for _, s := range p.records {
		p.seq++
		r := p.decodeRecord(s)
		if r.invalidates() {
			l.stamps.add(r, p.seq)
		}
		if !predates(r) {
			l.apply(r)
		}
		p.last = s
	}
	v := p.view
	l.view.Store(&v)
	return v.seq >= p.head
}
