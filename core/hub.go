package core

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/link"
)

// hub implements link.Hub.
type hub struct{ c *Cache }

func (h hub) Logger() *slog.Logger               { return h.c.log }
func (h hub) Go(work func(context.Context)) bool { return h.c.tasks.start(work) }

func (h hub) Subscribe(topic uint64, s link.Subscriber) bool { return h.c.topics.add(topic, s) }

func (h hub) Announce(ctx context.Context, topic uint64, members []uint64) error {
	if h.c.fleet == nil {
		return nil
	}
	records, now := make([]fleet.Record, len(members)), h.c.clock.Now()
	for i, member := range members {
		records[i] = fleet.Record{Kind: fleet.Member, Name: entry.Name(member), Topic: topic, At: now}
	}
	return h.c.fleet.Send(ctx, records)
}

func (h hub) CatchUp(r *http.Request) bool {
	allowance := &fleet.Allowance{}
	if x := markOf(r).asking; x != nil {
		allowance = &x.allowance
	}
	return h.c.fleet == nil || h.c.fleet.CatchUp(allowance) == nil
}

func (hub) Watch(r *http.Request, answered func(status int)) bool {
	x := markOf(r).asking
	if x != nil {
		x.watchers = append(x.watchers, answered)
	}
	return x != nil
}

// topics are the sets that this instance follows.
type topics struct {
	mu          sync.RWMutex
	subscribers map[uint64]link.Subscriber
}

func (t *topics) add(topic uint64, s link.Subscriber) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscribers[topic] != nil {
		return false
	}
	if t.subscribers == nil {
		t.subscribers = map[uint64]link.Subscriber{}
	}
	t.subscribers[topic] = s
	return true
}

func (t *topics) joined(topic, member uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.subscribers[topic]; s != nil {
		s.Joined(member)
	}
}

func (t *topics) lost() {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.subscribers {
		s.Lost()
	}
}
