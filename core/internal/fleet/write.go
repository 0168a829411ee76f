package fleet

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/recent"
)

const (
	maxQueuedWrites, maxQueuedBytes = 1 << 13, 64 << 20
	maxBatchWrites, maxBatchBytes   = 128, 1 << 20
)

// A Write ends a fill: it stores the entry, if there is one, and releases the lease.
type Write struct {
	Lease       *Lease // may be nil
	Unshareable bool   // those who wait for the lease need not take it in turn

	Key       Key
	Entry     *entry.Entry
	Index     *entry.Entry // the variant index that leads to Key, if that is a variant's
	Until     clock.Time
	Replaces  bool              // Redis has a value under Key, so the budget is no objection
	Wanted    bool              // the cache has fetched it of its own accord, so it counts as asked for again
	Began     Position          // of the log, when its fill did
	Overtaken bool              // it is known not to be valid, and so is only for those who wait for the lease
	Valid     func() bool       // none of the entry's names has been invalidated since its fill began
	Done      func(stored bool) // may be nil
}

// A writer takes entries to Redis in batches, after their clients have been answered.
type writer struct {
	conn    *conn
	log     *log
	leases  *leases
	ledger  *ledger
	catalog *catalog
	evictor *evictor
	written *recent.Set // the keys that this instance has had entries for
	seed    maphash.Seed
	queue   chan *pending
	bytes   *semaphore.Weighted
}

func newWriter(c *conn, l *log, s *leases, e *evictor) *writer {
	return &writer{
		conn: c, log: l, leases: s, ledger: e.ledger, catalog: e.catalog, evictor: e, written: recent.New(1 << 18), seed: maphash.MakeSeed(),
		queue: make(chan *pending, maxQueuedWrites), bytes: semaphore.NewWeighted(maxQueuedBytes),
	}
}

// pending is a Write on its way.
type pending struct {
	Write
	size   int64
	env    *envelope // nil once it is clear that nothing will be stored
	key    string    // in Redis
	brief  bool      // over budget: only for waiters
	stored bool
}

// seen returns the header of the value that the entry was made to replace, if that is known.
func (p *pending) seen() string {
	if p.Lease == nil || !p.Replaces {
		return ""
	}
	return string(p.Lease.seen)
}

func (w *writer) Put(ctx context.Context, write Write, wait bool) {
	p := &pending{Write: write, size: maxQueuedBytes / maxQueuedWrites} // so the channel never fills first
	if p.Entry != nil {
		p.size = min(max(p.size, charge(p.Entry)), maxQueuedBytes)
	} else {
		w.leases.forget(p.Lease) // this instance's next leader needn't wait for the release to land
	}
	if w.conn.ctx.Err() == nil && (w.bytes.TryAcquire(p.size) || wait && w.bytes.Acquire(ctx, p.size) == nil) {
		w.queue <- p
		return
	}
	w.finish(p)
}

func (w *writer) finish(p *pending) {
	w.leases.forget(p.Lease)
	if p.Done != nil {
		p.Done(p.stored)
	}
}

// drain waits for the queued writes, until ctx ends or the breaker opens.
func (w *writer) drain(ctx context.Context) {
	for w.conn.breaker.closed() && ctx.Err() == nil {
		slice, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		err := w.bytes.Acquire(slice, maxQueuedBytes)
		cancel()
		if err == nil {
			w.bytes.Release(maxQueuedBytes)
			return
		}
	}
}

func (w *writer) run() {
	for away := false; ; {
		var batch []*pending
		select {
		case p := <-w.queue:
			bytes := int64(0)
			batch = more([]*pending{p}, w.queue, func(batch []*pending) bool {
				bytes += batch[len(batch)-1].size
				return len(batch) < maxBatchWrites && bytes < maxBatchBytes
			})
		case <-w.conn.ctx.Done():
			return
		}
		// Writes wait a second for Redis to return. In an outage they are dropped.
		for tries := 0; !away && !w.conn.breaker.closed() && tries < 100; tries++ {
			clock.Sleep(w.conn.ctx, 10*time.Millisecond)
		}
		if away = !w.conn.breaker.closed(); !away && w.store(batch) != nil {
			w.conn.breaker.doubt([]string{w.conn.keys.entry(batch[0].Key)})
		}
		for _, p := range batch {
			w.finish(p)
			w.bytes.Release(p.size)
		}
	}
}

// store takes the entries' tokens, then reads the log, then writes. An
// invalidation goes the other way, log first and tokens second, so either the
// check against the log sees it, or it finds the tokens and stamps them.
func (w *writer) store(batch []*pending) error {
	w.makeRoom(batch)
	before := w.log.view.Load()
	if needs := w.plan(batch, before); len(needs) > 0 {
		tokens, err := w.takeTokens(needs, before)
		if err == nil {
			err = w.log.sync(w.conn.ctx, backgroundTimeout)
		}
		if err != nil && !w.conn.breaker.closed() {
			return err
		}
		checked := w.log.view.Load() // before Valid, which then covers all up to here
		for _, p := range batch {
			if p.env != nil && (err != nil || checked.epoch != before.epoch || !p.Valid() || !p.env.seal(tokens, checked)) {
				p.env, p.Overtaken = nil, !p.Valid()
			}
		}
	}
	for _, p := range batch {
		if p.Overtaken {
			w.handOver(p, before, w.conn.Clock.Now())
		}
	}
	return w.commit(batch)
}

// takeTokens returns the ids of the tokens. A full Redis may not have made them all.
func (w *writer) takeTokens(needs map[entry.Name]tokenNeed, v *view) (map[entry.Name]uint64, error) {
	calls, now := make(map[entry.Name]*call, len(needs)), w.conn.Clock.Now()
	for name, need := range needs {
		calls[name] = &call{
			script: tokenScript, keys: []string{w.conn.keys.token(name)},
			args: []any{v.epoch, newTokenID(need.owner), v.millisUntil(need.keep, now)},
		}
	}
	if err := w.conn.writes.do(backgroundTimeout, queueAll(w.conn.ctx, slices.Collect(maps.Values(calls)))); err != nil {
		return nil, err
	}
	ids := make(map[entry.Name]uint64, len(calls))
	for name, c := range calls {
		reply, err := c.cmd.StringSlice()
		if err != nil {
			continue
		}
		if t, ok := v.decodeToken(reply[0]); ok {
			ids[name] = t.id
		}
		if nowShared := reply[1] == "1"; nowShared { // so it outlives the eviction of its entries
			w.ledger.book(pageClass, needs[name].keep, perName)
		}
	}
	return ids, nil
}

func (v *envelope) seal(tokens map[entry.Name]uint64, checked *view) bool {
	v.epoch, v.seq = checked.epoch, checked.seq
	for _, name := range v.entry.Names {
		id, ok := tokens[name]
		if !ok {
			return false
		}
		v.tokens = append(v.tokens, id)
	}
	return true
}

// storedAlready is store.lua's reply if the entry is there already.
const storedAlready = "="

func (w *writer) commit(batch []*pending) error {
	calls := make([]*call, len(batch))
	var listings []listing
	for i, p := range batch {
		calls[i] = w.storeCall(p)
		if p.env != nil && !p.brief {
			listings = append(listings, w.catalog.listing(p.Key.suffix(), p.env.keep, p.Wanted))
		}
	}
	calls = append(calls, w.catalog.calls(listings)...)
	if err := w.conn.writes.do(backgroundTimeout, queueAll(w.conn.ctx, calls)); err != nil {
		return err
	}
	for i, p := range batch {
		replaced, err := calls[i].cmd.Text()
		if err != nil {
			continue
		}
		p.stored = !p.brief
		if replaced == storedAlready { // the client has retried, and the first reply is lost
			replaced = p.seen()
		}
		w.ledger.book(p.env.class, p.env.keep, p.env.charge)
		if old, ok := decodeHeader([]byte(replaced)); ok {
			w.ledger.book(old.class, old.keep, -old.charge)
		}
	}
	return nil
}

func (w *writer) storeCall(p *pending) *call {
	lock, token, message := w.conn.keys.lock(p.Key), "-", releaseMessage
	if p.Lease != nil {
		lock, token = p.Lease.key, p.Lease.token
	}
	if p.Unshareable {
		message = unshareableMessage
	}
	c := &call{script: storeScript, keys: []string{lock}, args: []any{token, w.conn.keys.channel(), message + lock}}
	if p.env == nil {
		return c
	}
	c.keys = append(c.keys, p.key)
	var indexValue []byte
	if p.Index != nil {
		c.keys = append(c.keys, w.conn.keys.entry(Key{p.Key.Primary, p.Key.Primary}))
		index := envelope{header: header{
			class: pageClass, born: w.log.view.Load().toFleet(p.Index.Born), expires: p.env.keep * 1e6, epoch: p.env.epoch, seq: p.env.seq,
		}, entry: p.Index}
		indexValue = index.encode(c.keys[2])
	}
	c.args = append(c.args, p.env.encode(c.keys[1]), w.log.view.Load().millisUntil(p.env.keep, w.conn.Clock.Now()), p.brief, indexValue, headerSize-1)
	return c
}
