package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/entry"
)

// A Version identifies the value under a key, valid or not. It is empty if there is none.
type Version string

// entries reads entries from Redis, and owns what writes and counts them.
type entries struct {
	conn    *conn
	log     *log
	ledger  *ledger
	catalog *catalog
	*writer
	*survey
}

func newEntries(c *conn, l *log, s *leases, peers func() []Peer) *entries {
	books, listed := &ledger{conn: c, configured: c.Budget}, newCatalog(c, l)
	return &entries{
		conn: c, log: l, ledger: books, catalog: listed,
		writer: newWriter(c, l, s, &evictor{conn: c, log: l, ledger: books, catalog: listed, peers: peers}),
		survey: &survey{c, l, books, make(chan chan<- sample)},
	}
}

func (s *entries) Get(a *Allowance, k Key, names []entry.Name) (*entry.Entry, Version) {
	suffix := k.suffix()
	key := s.conn.keys.entryAt(suffix)
	values, ok := s.getAll(a, append(s.conn.keys.tokens(names), key))
	if !ok {
		return nil, ""
	}
	tokens, value := values[:len(names)], values[len(names)]
	version := Version(strings.Clone(value[:min(len(value), headerSize)])) // or it would keep the whole value alive
	env, ok := s.open(a, key, value)
	if !ok {
		return nil, version
	}
	e, v := env.entry, s.log.view.Load()
	if e.IsIndex() {
		// It has no names, so only InvalidateAll ends it. One without an epoch can't tell.
		if s.log.late.cover(nil) || env.epoch != 0 && s.log.stamps.apply(e, env.epoch, env.seq) == nil {
			return nil, version
		}
		return e, version
	}

	if len(e.Names) < len(names) || !slices.Equal(e.Names[:len(names)], names) {
		tokens = nil
	}
	if rest := e.Names[len(tokens):]; len(rest) > 0 {
		others, ok := s.getAll(a, s.conn.keys.tokens(rest))
		if !ok {
			return nil, version
		}
		tokens = append(tokens, others...)
	}
	for i, text := range tokens {
		t, ok := v.decodeToken(text)
		if !ok || t.id != env.tokens[i] {
			return nil, version
		}
		e = t.apply(e, env.seq)
	}
	if s.log.late.cover(env.entry.Names) { // first: a name leaves it after its stamp is in
		return nil, version
	}
	if e = s.log.stamps.apply(e, env.epoch, env.seq); e != nil {
		s.catalog.use(suffix, env.keep)
	}
	return e, version
}

// open returns the envelope that a value from getAll is, or starts, with its entry's times on this instance's clock.
func (s *entries) open(a *Allowance, key, value string) (env envelope, ok bool) {
	if len(value) == largeValue {
		value = s.getLarge(a, key)
	}
	if env, ok = decodeEnvelope(key, []byte(value)); ok {
		v := s.log.view.Load()
		env.entry.Born, env.entry.Expires = v.toLocal(env.born), v.toLocal(env.expires)
	}
	return env, ok
}

// largeValue is the most of a value that is read in a pipeline with other requests' commands.
const largeValue = 128 << 10

// getAll returns the keys' values, up to largeValue bytes of each, in one round
// trip, with "" for those that have none. Each has its own command, since they
// are in different slots if the server has any.
func (s *entries) getAll(a *Allowance, keys []string) ([]string, bool) {
	cmds := make([]*redis.StringCmd, len(keys))
	if s.conn.ask(a, keys, func(p redis.Pipeliner) {
		for i, key := range keys {
			cmds[i] = p.GetRange(s.conn.ctx, key, 0, largeValue-1)
		}
	}) != nil {
		return nil, false
	}
	values := make([]string, len(keys))
	for i, cmd := range cmds {
		values[i] = cmd.Val()
	}
	return values, true
}

// getLarge returns a whole value, or "" if that takes too long.
func (s *entries) getLarge(a *Allowance, key string) string {
	var cmd *redis.StringCmd
	if s.conn.spend(a, nil, func(left time.Duration) (time.Duration, error) {
		return s.conn.largeReads.timed(left, func(p redis.Pipeliner) { cmd = p.Get(s.conn.ctx, key) })
	}) != nil {
		return ""
	}
	return cmd.Val()
}
