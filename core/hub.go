package core

import (
	"context"
	"log/slog"

	"github.com/seawall/seawall/core/internal/ask"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/load"
	"github.com/seawall/seawall/core/internal/observe"
	"github.com/seawall/seawall/core/internal/tables"
)

// hub implements link.Hub.
type hub struct{ c *Cache }

func (h hub) Logger() *slog.Logger               { return h.c.options.Logger }
func (h hub) Go(work func(context.Context)) bool { return h.c.tasks.Go(work) }

func (h hub) Trace(t observe.Tracer) { h.c.tracing.Use(t) }

func (h hub) Groups() *load.Groups     { return h.c.groups }
func (h hub) Tables() *tables.Registry { return h.c.tables }

func (h hub) Invalidate(ctx context.Context, names ...entry.Name) error {
	return h.c.invalidate(ctx, fleet.Invalidate, names...)
}

func (h hub) Subscribe(topic uint64, s link.Subscriber) bool { return h.c.topics.Add(topic, s) }

func (h hub) Announce(ctx context.Context, topic uint64, members []uint64) error {
	records, now := make([]fleet.Record, len(members)), h.c.clock.Now()
	for i, member := range members {
		records[i] = fleet.Record{Kind: fleet.Member, Name: entry.Name(member), Topic: topic, At: now}
	}
	return h.c.fleet.Send(ctx, records)
}

func (h hub) CatchUp(ctx context.Context) bool {
	return h.c.fleet.CatchUp(ask.Allowance(ctx)) == nil
}
