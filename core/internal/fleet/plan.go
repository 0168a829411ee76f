package fleet

import (
	"hash/maphash"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
)

// What Redis spends on an entry's key and listing, and on each of its tokens.
const perEntry, perName = 380, 190

// charge estimates what an entry and its tokens take of Redis's memory.
func charge(e *entry.Entry) int64 {
	size := len(e.Body) + e.Fields.Size()
	return int64(perEntry + perName*len(e.Names) + size + size/8)
}

// makeRoom notes which entries are asked for again, and evicts others if the batch doesn't fit the budget.
func (w *writer) makeRoom(batch []*pending) {
	var all, wanted int64
	crowded := false // "not found" has used up its part, where only what is void gives way
	for _, p := range batch {
		if p.Entry == nil || p.Overtaken {
			continue
		}
		p.key = w.conn.keys.entry(p.Key)
		again := w.written.Add(maphash.String(w.seed, p.key))
		class, n := classOf(p.Entry), charge(p.Entry)
		p.Wanted = class == pageClass && (p.Wanted || p.Replaces || again)
		switch {
		case class == missingClass && !w.ledger.missingFits(n):
			crowded = true
		case p.Wanted:
			wanted += n
			fallthrough
		default:
			all += n
		}
	}
	var short shortfall
	if all > 0 {
		short.all = w.ledger.excess(all)
	}
	if wanted > 0 {
		short.wanted = w.ledger.excess(wanted)
	}
	if short.all > 0 || crowded {
		w.evictor.makeRoom(short, len(batch))
	}
}

func classOf(e *entry.Entry) byte {
	if rfc.NotFound(e.Status) {
		return missingClass
	}
	return pageClass
}

// A tokenNeed is what a batch asks of one name's token.
type tokenNeed struct {
	keep  int64  // the second until which it must last
	owner string // the key of the only entry that has the name, or "" if several do
}

// plan decides how long each entry stays. Those that are asked for again have the first claim on the room.
func (w *writer) plan(batch []*pending, v *view) map[entry.Name]tokenNeed {
	now, planned := w.conn.Clock.Now(), int64(0)
	needs := map[entry.Name]tokenNeed{}
	for _, wanted := range [...]bool{true, false} {
		for _, p := range batch {
			if p.Entry == nil || p.Overtaken || p.Wanted != wanted || !w.place(p, planned, v, now) {
				continue
			}
			planned += p.env.charge
			for _, name := range p.Entry.Names {
				need, taken := needs[name]
				need.keep = max(need.keep, p.env.keep)
				if !taken {
					need.owner = p.key
				} else if need.owner != p.key {
					need.owner = ""
				}
				needs[name] = need
			}
		}
	}
	return needs
}

// place gives p its envelope, if it fits beside the bytes that are planned already.
func (w *writer) place(p *pending, planned int64, v *view, now clock.Time) bool {
	e := p.Entry
	h := header{class: classOf(e), charge: charge(e), born: v.toFleet(e.Born), expires: v.toFleet(e.Expires)}
	life := max(p.Until.Sub(now), 0)
	switch fits, briefly := w.ledger.room(h.class, planned+h.charge); {
	case !briefly:
		return false
	case !fits && (!p.Replaces || h.class == missingClass):
		p.brief, life = true, min(life, time.Second)
	}
	h.keep = keepUntil(v.toFleet(now), life)
	p.env = &envelope{header: h, entry: e}
	return true
}
