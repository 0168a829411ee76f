package fleet

import (
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/entry"
)

// A Version identifies the value under a key, valid or not. It is empty if there is none.
type Version string

// Get returns the valid entry under k, or nil. Names are those that the entry
// is expected to have; if it has no others, Get takes one round trip.
func (f *Fleet) Get(a *Allowance, k Key, names []entry.Name) (*entry.Entry, Version) {
	key := f.entryKey(k)
	var value *redis.StringCmd
	var tokens []*redis.StringCmd
	if f.ask(a, key, func(p redis.Pipeliner) {
		value, tokens = p.Get(f.ctx, key), f.getTokens(p, names)
	}) != nil {
		return nil, ""
	}
	b, _ := value.Bytes()
	version := Version(b[:min(len(b), headerSize)])
	env, ok := decodeEnvelope(key, b)
	if !ok {
		return nil, version
	}
	e, v := env.entry, f.view.Load()
	e.Born, e.Expires = v.toLocal(env.born), v.toLocal(env.expires)
	if e.Signpost() {
		return e, version
	}

	if len(e.Names) < len(names) || !slices.Equal(e.Names[:len(names)], names) {
		tokens = nil
	}
	if rest := e.Names[len(tokens):]; len(rest) > 0 {
		var others []*redis.StringCmd
		if f.ask(a, f.tokenKey(rest[0]), func(p redis.Pipeliner) { others = f.getTokens(p, rest) }) != nil {
			return nil, version
		}
		tokens = append(tokens, others...)
	}
	for i, cmd := range tokens {
		t, ok := v.decodeToken(cmd.Val())
		if !ok || t.id != env.tokens[i] {
			return nil, version
		}
		e = t.apply(e, env.seq)
	}
	return f.stamps.apply(e, env.epoch, env.seq), version
}

func (f *Fleet) getTokens(p redis.Pipeliner, names []entry.Name) []*redis.StringCmd {
	cmds := make([]*redis.StringCmd, len(names))
	for i, name := range names {
		cmds[i] = p.Get(f.ctx, f.tokenKey(name))
	}
	return cmds
}
