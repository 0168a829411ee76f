package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// A rank says how readily an entry gives up its space.
type rank uint8

const (
	void     rank = iota // invalidated: it goes whenever it is drawn
	unwanted             // asked for only once, or not for long, or of a version that no instance runs
	idle                 // no instance has it in memory: it gives way to a page that is asked for again
	inUse
)

// A candidate is an entry that was drawn for eviction.
type candidate struct {
	listing
	key    string
	start  string // of its value: the header
	front  front
	tokens []string // the texts of those in front
	rank   rank
}

func (c *candidate) lastUse() int64 { return max(c.used, c.front.born/1e6) }

// A shortfall is the bytes that some writes lack.
type shortfall struct {
	all    int64
	wanted int64 // if only the pages that are asked for again were written
}

// mayEvict returns the highest rank that gives way.
func (s shortfall) mayEvict() rank {
	switch {
	case s.wanted > 0:
		return idle
	case s.all > 0:
		return unwanted
	}
	return void
}

// An evictor makes room within the budget. Like Redis, it draws a sample and
// takes the least useful of that. Only the writer's goroutine uses it.
type evictor struct {
	conn    *conn
	log     *log
	ledger  *ledger
	catalog *catalog
	peers   func() []Peer
	failed  attempt // the last that left a shortfall
}

type attempt struct {
	at             clock.Time
	epoch, cleared int64
	upTo           rank // the most useful that it could evict
}

// makeRoom evicts for that many writes, in four round trips for each sample.
// Whatever the shortfall, it evicts the void entries that it comes across. After
// an attempt has failed it rests, unless the next has more to choose from.
func (e *evictor) makeRoom(short shortfall, writes int) {
	const samples, largestDraw, rest = 4, 64, 2 * heartbeat
	this := attempt{e.conn.Clock.Now(), e.log.view.Load().epoch, e.log.stamps.cleared(), short.mayEvict()}
	if last := e.failed; this.at < last.at.Add(rest) && this.epoch == last.epoch && this.cleared == last.cleared && this.upTo <= last.upTo {
		return
	}
	draw := min(max(writes/4, 4), largestDraw)
	for range samples {
		candidates, ghosts, err := e.sample(draw)
		if err != nil {
			break
		}
		freed := e.evict(choose(candidates, short, e.ledger.budget()/64), ghosts)
		if short = (shortfall{short.all - freed, short.wanted - freed}); freed > 0 && short.all <= 0 {
			return
		}
		if freed == 0 && len(ghosts) == 0 {
			break
		}
		draw = largestDraw
	}
	e.failed = this
}

// choose returns the candidates to evict. So that not every write needs a
// sample, it frees up to spare bytes more, from the least useful quarter.
func choose(candidates []*candidate, short shortfall, spare int64) []*candidate {
	slices.SortFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.lastUse(), b.lastUse()), cmp.Compare(a.front.born, b.front.born))
	})
	var freed int64
	for i, c := range candidates {
		switch {
		case c.rank == void:
		case c.rank == unwanted && freed < short.all:
		case c.rank == unwanted && short.all > 0 && freed < short.all+spare && i < len(candidates)/4:
		case c.rank == idle && freed < short.wanted:
		default:
			return candidates[:i]
		}
		freed += c.front.charge
	}
	return candidates
}

// sample draws listings, and ranks their entries. Ghosts are the listings that have none.
func (e *evictor) sample(draw int) (candidates []*candidate, ghosts []listing, err error) {
	listings, err := e.catalog.draw(draw)
	if err != nil {
		return nil, nil, err
	}
	keys := make([]string, len(listings))
	for i, l := range listings {
		keys[i] = e.conn.keys.entryAt(l.suffix)
	}
	values, err := e.read(keys)
	if err != nil {
		return nil, nil, err
	}
	var names []entry.Name
	for i, l := range listings {
		// A variant index is charged nothing. It may have taken an entry's key.
		if f, ok := decodeFront([]byte(values[keys[i]])); ok && f.charge > 0 {
			candidates = append(candidates, &candidate{listing: l, key: keys[i], start: values[keys[i]][:headerSize], front: f})
			names = append(names, f.names...)
		} else {
			ghosts = append(ghosts, l)
		}
	}

	slices.Sort(names)
	tokens, err := e.read(e.conn.keys.tokens(slices.Compact(names)))
	if err != nil {
		return nil, nil, err
	}
	deployed := map[string]bool{e.catalog.build: true}
	for _, p := range e.peers() {
		deployed[buildTag(p.Version)] = true
	}
	for _, c := range candidates {
		for _, name := range c.front.names {
			c.tokens = append(c.tokens, tokens[e.conn.keys.token(name)])
		}
		c.rank = e.rank(c, deployed[c.build])
	}
	return candidates, ghosts, nil
}

// read returns the first frontSize bytes of each key's value.
func (e *evictor) read(keys []string) (map[string]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	cmds := make([]*redis.StringCmd, len(keys))
	if err := e.conn.writes.do(backgroundTimeout, func(p redis.Pipeliner) {
		for i, key := range keys {
			cmds[i] = p.GetRange(e.conn.ctx, key, 0, frontSize-1)
		}
	}); err != nil {
		return nil, err
	}
	values := make(map[string]string, len(keys))
	for i, cmd := range cmds {
		values[keys[i]] = cmd.Val()
	}
	return values, nil
}

func (e *evictor) rank(c *candidate, deployed bool) rank {
	v := e.log.view.Load()
	if c.front.epoch < v.epoch || c.front.epoch == v.epoch && c.front.seq < e.log.stamps.cleared() {
		return void
	}
	for i, text := range c.tokens {
		if t, ok := v.decodeToken(text); !ok || t.id != c.front.tokens[i] || t.hard > c.front.seq {
			return void
		}
	}
	// An instance that serves a page from memory reads it again within Remember.
	switch unused := time.Duration(e.catalog.second()-c.used) * time.Second; {
	case c.used == 0, !deployed, unused/30 > e.conn.Remember:
		return unwanted
	case unused/2 > e.conn.Remember:
		return idle
	}
	return inUse
}

// evict deletes entries with the tokens that are theirs alone, and returns the
// bytes that it has freed. If the reply is lost, those stay booked until they expire.
func (e *evictor) evict(victims []*candidate, ghosts []listing) (freed int64) {
	entries, tokens := make([]*call, len(victims)), []*call(nil)
	for i, c := range victims {
		entries[i] = &call{script: evictScript, keys: []string{c.key}, args: []any{c.start}}
		alone := false // other variants would share all its names
		for j, text := range c.tokens {
			if start, ok := ownedBy(c.key, text); ok {
				tokens = append(tokens, &call{script: evictScript, keys: []string{e.conn.keys.token(c.front.names[j])}, args: []any{start}})
				alone = true
			}
		}
		if primary := primarySuffix(c.suffix); alone && primary != c.suffix {
			entries[i].keys = append(entries[i].keys, e.conn.keys.entryAt(primary))
		}
		ghosts = append(ghosts, c.listing)
	}
	if len(ghosts) == 0 || e.conn.writes.do(backgroundTimeout, func(p redis.Pipeliner) {
		queueAll(e.conn.ctx, slices.Concat(entries, tokens))(p)
		for _, l := range ghosts {
			p.ZRem(e.conn.ctx, e.catalog.key(l.shard()), l.member())
		}
	}) != nil {
		return 0
	}
	for i, c := range victims {
		if deleted, _ := entries[i].cmd.Bool(); deleted {
			n := c.front.charge - perName*int64(c.front.unread) // those tokens stay
			e.ledger.book(c.front.class, c.front.keep, -n)
			freed += n
		}
	}
	return freed
}
