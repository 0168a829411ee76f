package fleet

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
)

const (
	maxQueuedWrites, maxQueuedBytes = 1 << 13, 64 << 20
	maxBatchWrites, maxBatchBytes   = 128, 1 << 20
)

// A Write ends a fill: it stores the entry, if there is one, and releases the lease.
type Write struct {
	Lease       *Lease // may be nil
	Unshareable bool   // those who wait for the lease need not take it in turn

	Key      Key
	Entry    *entry.Entry
	Index    *entry.Entry // the variant index that leads to Key, if that is a variant's
	Until    clock.Time
	Replaces bool              // Redis has a value under Key, so the budget is no objection
	Valid    func() bool       // none of the entry's names has been invalidated since its fill began
	Done     func(stored bool) // may be nil
}

// A writer takes entries to Redis in batches, after their clients have been answered.
type writer struct {
	conn   *conn
	log    *log
	leases *leases
	ledger *ledger
	queue  chan *pending
	bytes  *semaphore.Weighted
}

func newWriter(c *conn, l *log, s *leases, books *ledger) *writer {
	return &writer{c, l, s, books, make(chan *pending, maxQueuedWrites), semaphore.NewWeighted(maxQueuedBytes)}
}

// pending is a Write on its way.
type pending struct {
	Write
	size   int64
	env    *envelope // nil once it is clear that nothing will be stored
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

// charge estimates what an entry and its tokens take of Redis's memory.
func charge(e *entry.Entry) int64 {
	const perEntry, perName = 250, 190
	size := len(e.Body) + e.Fields.Size()
	return int64(perEntry + perName*len(e.Names) + size + size/8)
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
		if cancel(); err == nil {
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
	before := w.log.view.Load()
	if lives := w.plan(batch, before); len(lives) > 0 {
		tokens, err := w.takeTokens(lives, before)
		if err == nil {
			err = w.log.sync(w.conn.ctx, backgroundTimeout)
		}
		if err != nil && !w.conn.breaker.closed() {
			return err
		}
		checked := w.log.view.Load() // before Valid, which then covers all up to here
		for _, p := range batch {
			if p.env != nil && (err != nil || checked.epoch != before.epoch || !p.Valid() || !p.env.seal(tokens, checked)) {
				p.env = nil
			}
		}
	}
	return w.commit(batch)
}

// plan decides how long each entry stays, and returns how long each token must.
func (w *writer) plan(batch []*pending, v *view) map[entry.Name]int64 {
	now, planned := w.conn.Clock.Now(), int64(0)
	lives := map[entry.Name]int64{}
	for _, p := range batch {
		e := p.Entry
		if e == nil {
			continue
		}
		h := header{class: pageClass, charge: charge(e), born: v.toFleet(e.Born), expires: v.toFleet(e.Expires)}
		if rfc.NotFound(e.Status) {
			h.class = missingClass
		}
		life := max(p.Until.Sub(now), 0)
		switch fits, briefly := w.ledger.room(h.class, planned+h.charge); {
		case !briefly:
			continue
		case !fits && (!p.Replaces || h.class == missingClass):
			p.brief, life = true, min(life, time.Second)
		}
		planned += h.charge
		h.keep = keepUntil(v.toFleet(now), life)
		p.env = &envelope{header: h, entry: e}
		for _, name := range e.Names {
			lives[name] = max(lives[name], h.keep)
		}
	}
	return lives
}

// millisUntil returns the time from now to a second of the fleet's, as a key's life.
func (w *writer) millisUntil(second int64) int64 {
	return max(second*1000-w.log.view.Load().toFleet(w.conn.Clock.Now())/1000, 1)
}

// takeTokens returns the ids of the tokens. A full Redis may not have made them all.
func (w *writer) takeTokens(lives map[entry.Name]int64, v *view) (map[entry.Name]uint64, error) {
	cmds := make(map[entry.Name]*redis.Cmd, len(lives))
	if err := w.conn.writes.do(backgroundTimeout, func(p redis.Pipeliner) {
		for name, keep := range lives {
			cmds[name] = p.Eval(w.conn.ctx, tokenScript, []string{w.conn.keys.token(name)}, v.epoch, rand.Int64(), w.millisUntil(keep))
		}
	}); err != nil {
		return nil, err
	}
	ids := make(map[entry.Name]uint64, len(cmds))
	for name, cmd := range cmds {
		text, _ := cmd.Text()
		if t, ok := v.decodeToken(text); ok {
			ids[name] = t.id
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
	for i, p := range batch {
		calls[i] = w.storeCall(p)
	}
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
	c.keys = append(c.keys, w.conn.keys.entry(p.Key))
	var indexValue []byte
	if p.Index != nil {
		c.keys = append(c.keys, w.conn.keys.entry(Key{p.Key.Primary, p.Key.Primary}))
		index := envelope{header: header{
			class: pageClass, born: w.log.view.Load().toFleet(p.Index.Born), expires: p.env.keep * 1e6, epoch: p.env.epoch, seq: p.env.seq,
		}, entry: p.Index}
		indexValue = index.encode(c.keys[2])
	}
	c.args = append(c.args, p.env.encode(c.keys[1]), w.millisUntil(p.env.keep), p.brief, indexValue, headerSize-1)
	return c
}
