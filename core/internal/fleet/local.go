package fleet

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ulule/limiter/v3"

	"github.com/seawall/seawall/core/internal/entry"
)

// local is the fleet of an instance without Redis. It shares no entries, its
// leases are always free, and its log has one reader.
type local struct {
	ownRamp
	self  Instance
	peers []Peer
	pulse *Pulse // it never runs

	settings atomic.Uint64

	mu    sync.Mutex
	share float64
}

func (l *local) Join(self Instance) { l.self = self }
func (*local) Close()               {}

func (l *local) Status() Status {
	return Status{Tally: l.self.Tally(), Peers: l.peers, Ramp: l.ramp.Load().clone()}
}

func (l *local) Pulse() *Pulse { return l.pulse }

func (l *local) Send(_ context.Context, records []Record) error {
	for _, r := range records {
		l.self.Apply(r)
	}
	return nil
}

func (*local) Position() Position       { return Position{} }
func (*local) CatchUp(*Allowance) error { return nil }

func (*local) Get(*Allowance, Key, []entry.Name) (*entry.Entry, Version) { return nil, "" }
func (*local) Handover(*Allowance, Key) (*entry.Entry, Position)         { return nil, Position{} }
func (*local) Sample(context.Context) ([]Expiry, error)                  { return nil, ErrAway }

func (*local) Put(_ context.Context, w Write, _ bool) {
	if w.Done != nil {
		w.Done(true) // memory has it, and that is the whole fleet
	}
}

func (*local) Lock(context.Context, *Allowance, Key, Seen, bool) Attempt { return Attempt{} }

func (*local) Instances() int { return 1 }

func (*local) Count(*Allowance, string, int64, limiter.Rate) (limiter.Context, error) {
	return limiter.Context{}, ErrAway
}

func (l *local) SetShare(ctx context.Context, share float64) error {
	l.settings.Add(1)
	return l.SwapShare(ctx, anything, share)
}

func (l *local) Settings() uint64 { return l.settings.Load() }

func (l *local) SwapShare(_ context.Context, old, share float64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old == anything || old == l.share {
		l.share = share
		l.self.SetShare(share)
	}
	return nil
}
