package fleet

import (
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/entry"
)

// A Version identifies the value under a key, valid or not. It is empty if there is none.
type Version string

// entries reads entries from Redis, and owns what writes and counts them.
type entries struct {
	conn   *conn
	log    *log
	ledger *ledger
	*writer
	*survey
}

func newEntries(c *conn, l *log, s *leases, budget int64) *entries {
	books := &ledger{keys: c.keys, configured: budget}
	return &entries{c, l, books, newWriter(c, l, s, books), &survey{c, l, books, make(chan chan<- sample)}}
}

func (s *entries) Get(a *Allowance, k Key, names []entry.Name) (*entry.Entry, Version) {
	key := s.conn.keys.entry(k)
	values, ok := s.getAll(a, append(s.conn.keys.tokens(names), key))
	if !ok {
		return nil, ""
	}
	tokens, value := values[:len(names)], values[len(names)]
	version := Version(strings.Clone(value[:min(len(value), headerSize)])) // or it would keep the whole value alive
	env, ok := decodeEnvelope(key, []byte(value))
	if !ok {
		return nil, version
	}
	e, v := env.entry, s.log.view.Load()
	e.Born, e.Expires = v.toLocal(env.born), v.toLocal(env.expires)
	if e.IsIndex() {
		// It has no names, so only InvalidateAll ends it. One without an epoch can't tell.
		if env.epoch != 0 && s.log.stamps.apply(e, env.epoch, env.seq) == nil {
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
	return s.log.stamps.apply(e, env.epoch, env.seq), version
}

// getAll returns the keys' values in one round trip, with "" for those that have none.
func (s *entries) getAll(a *Allowance, keys []string) ([]string, bool) {
	each := len(keys)
	if _, ok := s.conn.Client.(*redis.ClusterClient); ok {
		each = 1 // they are in different slots
	}
	var cmds []*redis.SliceCmd
	if s.conn.ask(a, keys, func(p redis.Pipeliner) {
		for some := range slices.Chunk(keys, each) {
			cmds = append(cmds, p.MGet(s.conn.ctx, some...))
		}
	}) != nil {
		return nil, false
	}
	values := make([]string, 0, len(keys))
	for _, cmd := range cmds {
		for _, value := range cmd.Val() {
			text, _ := value.(string)
			values = append(values, text)
		}
	}
	return values, len(values) == len(keys)
}
