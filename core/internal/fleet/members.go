package fleet

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
)

// whole is a share of 1, as Redis stores it.
const whole = 1_000_000

// members is what the instances tell each other with every heartbeat.
type members struct {
	ownRamp
	conn     *conn
	log      *log
	self     Instance
	name     string // this instance's, as the others get it
	counters limiter.Store

	instances atomic.Int64
	tally     atomic.Pointer[Tally] // the fleet's
	roster    atomic.Pointer[[]Peer]
	heard     atomic.Pointer[heardRamp]
	settings  atomic.Uint64

	// Only the follower uses these.
	reported      Tally // ours
	rosterVersion string

	mu             sync.Mutex
	share, version int64
	replaces       int64 // the share that the unsent change is meant for
	changes, sent  int   // how many changes were made here, and how many Redis has
}

func newMembers(c *conn, l *log) *members {
	m := &members{conn: c, log: l, counters: newCounters(c), share: whole}
	self := selfOf(c.Config)
	m.name, m.host = self.encode(), self.Host
	m.roster.Store(&[]Peer{self})
	m.tally.Store(&Tally{})
	return m
}

func (m *members) Instances() int { return int(max(m.instances.Load(), 1)) }

func (m *members) peers() []Peer { return *m.roster.Load() }

func (m *members) SetShare(ctx context.Context, share float64) error {
	m.settings.Add(1)
	return m.change(ctx, anything, share)
}

func (m *members) Settings() uint64 { return m.settings.Load() }

func (m *members) SwapShare(ctx context.Context, old, share float64) error {
	return m.change(ctx, parts(old), share)
}

// anything stands for the old share in a change that is unconditional.
const anything = -1

func parts(share float64) int64 { return int64(math.Ceil(share*whole - 1e-6)) }

func (m *members) change(ctx context.Context, old int64, share float64) error {
	m.mu.Lock()
	if old == anything || old == m.share {
		if old == anything || m.changes == m.sent { // else Redis still has what the first change replaces
			m.replaces = old
		}
		m.share = parts(share)
		m.changes++
		m.self.SetShare(float64(m.share) / whole)
	}
	m.mu.Unlock()
	return m.log.sync(ctx, allowance)
}

func (m *members) call(due bool) *call {
	m.mu.Lock()
	defer m.mu.Unlock()
	changes := m.changes
	if !due && changes == m.sent {
		return nil
	}
	unsent := 0
	if changes != m.sent {
		unsent = changes
	}
	args := []any{m.conn.id, longest.Milliseconds(), m.share, m.version, unsent, m.replaces, m.name, m.rosterVersion, m.ramp.Load().encode()}
	own := m.self.Tally()
	for i, n := range own.counts() {
		args = append(args, tallyFields[i], *n, *m.reported.counts()[i])
	}
	return &call{script: membersScript, keys: m.conn.keys.fixed("state", "members"), args: args, then: func(cmd *redis.Cmd) {
		if reply, err := cmd.Slice(); err == nil {
			m.reported = own
			m.take(reply, changes)
		}
	}}
}

// take reads members.lua's reply to a call that carried that many changes of the share.
func (m *members) take(reply []any, changes int) {
	number := func(i int) int64 { n, _ := reply[i].(int64); return n }
	text := func(i int) string { s, _ := reply[i].(string); return s }
	var tally Tally
	for i, n := range tally.counts() {
		*n = uint64(number(6 + i))
	}
	m.instances.Store(number(0))
	m.tally.Store(&tally)
	m.heard.Store(&heardRamp{decodeRamp(text(5)), m.conn.Clock.Now()})
	if text(3) != m.rosterVersion {
		m.rosterVersion = text(3)
		m.roster.Store(new(decodeRoster(text(4), m.conn.id)))
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if changes == m.sent && number(2) != m.version {
		m.settings.Add(1)
	}
	m.sent, m.version = changes, number(2)
	if m.changes == changes {
		m.share = number(1)
		m.self.SetShare(float64(m.share) / whole)
	}
}
