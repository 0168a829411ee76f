package fleet

import (
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
)

// A fill that an invalidation overtakes can't be stored, but it is still good
// for the requests that came before that invalidation. Those on other instances
// get it as a handover: an envelope under a key of its own, written only if one
// of them waits. Without it, a key that is invalidated faster than it is built
// would have each instance wait until the lease came its way.

// handoverLife is time enough for a waiter to wake, or to look again.
const handoverLife = 2 * pollInterval

// A Position is how much of the log an instance has applied.
type Position struct {
	epoch, seq int64
	ahead      bool // it has also applied invalidations of its own that may not be in the log yet
}

// Includes reports whether all that was applied at other has been at p.
func (p Position) Includes(other Position) bool {
	return p.epoch == other.epoch && p.seq >= other.seq && !other.ahead
}

func (l *log) Position() Position {
	ahead := !l.late.empty() // first: a name leaves it after the view has advanced
	v := l.view.Load()
	return Position{v.epoch, v.seq, ahead}
}

// handOver makes a handover of p, which can't be stored.
func (w *writer) handOver(p *pending, v *view, now clock.Time) {
	e, size := p.Entry, charge(p.Entry)
	if _, briefly := w.ledger.room(pageClass, size); p.Lease == nil || !briefly {
		return
	}
	p.key, p.brief = w.conn.keys.handover(p.Key), true
	p.env = &envelope{entry: e, tokens: make([]uint64, len(e.Names)), header: header{
		class: classOf(e), charge: size, keep: keepUntil(v.toFleet(now), handoverLife),
		born: v.toFleet(e.Born), expires: v.toFleet(e.Expires), epoch: p.Began.epoch, seq: p.Began.seq,
	}}
}

func (s *entries) Handover(a *Allowance, k Key) (*entry.Entry, Position) {
	*a = Allowance{} // fetching another's fill is part of waiting for it
	key, a := s.conn.keys.handover(k), &Allowance{}
	values, ok := s.getAll(a, []string{key})
	if !ok {
		return nil, Position{}
	}
	env, ok := s.open(a, key, values[0])
	if !ok || s.log.late.cover(env.entry.Names) {
		return nil, Position{}
	}
	return env.entry, Position{epoch: env.epoch, seq: env.seq}
}
