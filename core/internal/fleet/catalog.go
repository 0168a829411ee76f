package fleet

import (
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/key"
)

// catalogShards is how many sorted sets a catalog has. It is part of the stored format.
const catalogShards = 16

// A listing is what the catalog says of one entry.
type listing struct {
	build  string // the buildTag of the version that it belongs to
	suffix string // of its key
	keep   int64  // the fleet's second in which Redis drops it
	used   int64  // about the last second in which it was asked for again, or zero if it never was
}

const (
	buildTagSize = 4
	// A score is keep, and below it how late in its life the entry was used. So
	// scores are in order of expiry, and one that is used again only rises.
	useBits, useUnit = 21, 2 // 2^21 units of 2 s are longer than the longest life
	useMask          = 1<<useBits - 1
)

func buildTag(version string) string { return digest(key.Key(version))[:buildTagSize] }

func (l listing) member() string { return l.build + l.suffix }
func (l listing) shard() int     { return int(crc32.ChecksumIEEE([]byte(l.suffix)) % catalogShards) }

func (l listing) score() int64 {
	if l.used == 0 {
		return l.keep << useBits
	}
	return l.keep<<useBits | (useMask - min(max(l.keep-l.used, 0)/useUnit, useMask-1))
}

func decodeListing(z redis.Z) (l listing, ok bool) {
	member, _ := z.Member.(string)
	if len(member) <= buildTagSize {
		return l, false
	}
	score := int64(z.Score)
	l = listing{build: member[:buildTagSize], suffix: member[buildTagSize:], keep: score >> useBits}
	if use := score & useMask; use != 0 {
		l.used = l.keep - (useMask-use)*useUnit
	}
	return l, strings.HasPrefix(l.suffix, "{")
}

// A catalog lists the entries in Redis, so that some can be drawn for eviction
// without a scan of the app's keys. It is only a guide: an entry that it lacks
// stays until it expires, and a listing without an entry is dropped when drawn.
type catalog struct {
	conn  *conn
	log   *log
	build string
	off   bool // there is no budget to keep

	wake chan struct{}
	mu   sync.Mutex
	uses map[string]listing // by suffix, not yet in Redis
}

func newCatalog(c *conn, l *log) *catalog {
	return &catalog{conn: c, log: l, build: buildTag(c.Version), off: c.Budget < 0, wake: make(chan struct{}, 1), uses: map[string]listing{}}
}

func (c *catalog) key(shard int) string { return c.conn.keys.prefix + "x1:" + strconv.Itoa(shard) }

// second returns the fleet's present second.
func (c *catalog) second() int64 { return c.log.view.Load().toFleet(c.conn.Clock.Now()) / 1e6 }

func (c *catalog) listing(suffix string, keep int64, wanted bool) listing {
	l := listing{build: c.build, suffix: suffix, keep: keep}
	if wanted {
		l.used = c.second()
	}
	return l
}

// use notes that an entry has been read from Redis.
func (c *catalog) use(suffix string, keep int64) {
	const most = 1 << 13 // in one heartbeat; an entry that is read often gets in soon
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.off && len(c.uses) < most {
		c.uses[suffix] = c.listing(suffix, keep, true)
		signal(c.wake)
	}
}

// calls returns the scripts that add listings. Each also drops some that have
// expired, and the given shards get one even if they have nothing to add.
func (c *catalog) calls(listings []listing, shards ...int) []*call {
	if c.off {
		return nil
	}
	byShard := map[int][]listing{}
	for _, shard := range shards {
		byShard[shard] = nil
	}
	for _, l := range listings {
		byShard[l.shard()] = append(byShard[l.shard()], l)
	}
	v, now := c.log.view.Load(), c.conn.Clock.Now()
	var calls []*call
	for shard, listings := range byShard {
		var last int64
		var pairs []any
		for _, l := range listings {
			last, pairs = max(last, l.keep), append(pairs, l.score(), l.member())
		}
		args := append([]any{c.second()<<useBits | useMask, v.millisUntil(last, now)}, pairs...)
		calls = append(calls, &call{script: catalogScript, keys: []string{c.key(shard)}, args: args})
	}
	return calls
}

// run takes the uses to Redis, and sweeps the shards that writes may have left alone.
func (c *catalog) run() {
	all := make([]int, catalogShards)
	for i := range all {
		all[i] = i
	}
	sweep := time.NewTicker(time.Minute)
	defer sweep.Stop()
	for unswept := false; !c.off; clock.Sleep(c.conn.ctx, heartbeat) {
		select {
		case <-c.wake:
		case <-sweep.C:
			unswept = true
		case <-c.conn.ctx.Done():
			return
		}
		c.mu.Lock()
		uses := slices.Collect(maps.Values(c.uses))
		clear(c.uses)
		c.mu.Unlock()

		var shards []int
		if unswept {
			shards = all
		}
		calls := c.calls(uses, shards...)
		unswept = c.conn.breaker.closed() && c.conn.writes.do(backgroundTimeout, queueAll(c.conn.ctx, calls)) == nil &&
			slices.ContainsFunc(calls, func(c *call) bool { more, _ := c.cmd.Bool(); return more })
		if unswept {
			signal(c.wake)
		}
	}
}

// draw returns up to n listings from each shard, at random.
func (c *catalog) draw(n int) (listings []listing, err error) {
	var cmds [catalogShards]*redis.ZSliceCmd
	if err := c.conn.writes.do(backgroundTimeout, func(p redis.Pipeliner) {
		for shard := range cmds {
			cmds[shard] = p.ZRandMemberWithScores(c.conn.ctx, c.key(shard), n)
		}
	}); err != nil {
		return nil, err
	}
	for _, cmd := range cmds {
		for _, z := range cmd.Val() {
			if l, ok := decodeListing(z); ok {
				listings = append(listings, l)
			}
		}
	}
	return listings, nil
}
