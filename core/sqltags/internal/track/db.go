// Package track follows the statements on a database's connections. It tags
// what is being built with what they read, and invalidates what they write once
// that is committed. It knows no driver.
package track

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/bounded"
	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/link"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/tables"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/plan"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

const (
	// The catalogue is read this often, or so that reading takes a thousandth of the time.
	readEvery             = time.Minute
	readTimeout           = 5 * time.Second
	firstRetry, lastRetry = 5 * time.Second, 30 * time.Minute

	// maxPlanBytes bounds the plans that are remembered, with their statements' texts.
	maxPlanBytes = 8 << 20
)

// A DB is one pool of connections. It is safe for concurrent use.
type DB struct {
	hub    link.Hub
	tables *tables.Registry
	clock  clock.Clock

	current    atomic.Pointer[catalogue]
	reading    chan struct{} // has a token while the catalogue is being read
	ownChanges atomic.Uint64 // of the DDL that the registry counts, how much came through this DB
	late       lateWrites
	failureLog clock.Throttle
}

// A catalogue is a schema as it was read, and the plans that go by it.
type catalogue struct {
	*schema.Schema
	plans   bounded.Cache[string, *plan.Plan]
	known   bool   // it has been read, and isn't just empty
	changes uint64 // the count of DDL that it reflects
	others  uint64 // and of that, what didn't come through this DB

	tried uint64        // that count at the last attempt to read it
	due   clock.Time    // zero before the first
	pause time.Duration // since that attempt, if it failed
}

// New returns a DB that knows no table yet.
func New(cache *core.Cache) *DB {
	hub := link.Of(cache)
	db := &DB{hub: hub, tables: hub.Tables(), clock: clock.New(), reading: make(chan struct{}, 1)}
	db.late.db = db
	db.tables.Strays.Watched.Store(true)
	db.current.Store(newCatalogue(schema.New(lex.PostgreSQL, nil)))
	return db
}

func newCatalogue(s *schema.Schema) *catalogue {
	return &catalogue{Schema: s, plans: otter.Must(&otter.Options[string, *plan.Plan]{
		MaximumWeight: maxPlanBytes,
		Weigher:       func(sql string, p *plan.Plan) uint32 { return uint32(min(len(sql)+p.Size(), 2*maxPlanBytes)) },
	})}
}

// plan returns what sql does.
func (db *DB) plan(sql string) *plan.Plan {
	c := db.current.Load()
	p, seen := c.plans.GetIfPresent(sql)
	if !seen {
		sql = strings.Clone(sql) // it may be part of a larger text, or of a buffer
		p = plan.New(c.Schema, sql)
		c.plans.Set(sql, p)
	}
	if c.changes != db.tables.SchemaChanges.Load() {
		return p.Widened()
	}
	return p
}

// Unreachable notes that a connection could not be made under ctx. ForWaiter
// says that it may have been for someone who waits for the pool, under another.
func (db *DB) Unreachable(ctx context.Context, forWaiter bool) {
	if book := notes.From(ctx); book != nil {
		book.Add(notes.Notes{Failed: true})
	} else if forWaiter {
		db.tables.Strays.Fail(ctx)
	}
}

// CatalogueDue reports whether it is time to call ReadCatalogue.
func (db *DB) CatalogueDue() bool {
	c := db.current.Load()
	return c.tried != db.tables.SchemaChanges.Load() || db.clock.Now() >= c.due
}

// ReadCatalogue reads the catalogue through a connection that is in no
// transaction, unless another is at it. Only the first time do others wait for that.
func (db *DB) ReadCatalogue(ctx context.Context, query schema.Query) {
	if !db.startReading(ctx) {
		return
	}
	defer func() { <-db.reading }()
	if !db.CatalogueDue() {
		return
	}
	if db.current.Load().due == 0 {
		// A migration may have run since the others read theirs, and all must narrow by the same keys.
		db.invalidate([]entry.Name{entry.Schema})
	}
	// A driver closes a connection whose query is cancelled, and this one is the app's.
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	old, changes, began := db.current.Load(), db.tables.SchemaChanges.Load(), db.clock.Now()
	others := changes - db.ownChanges.Load()
	s, err := old.readAgain(ctx, query)

	next, now := *old, db.clock.Now()
	changed := err == nil && (!old.known || s.Fingerprint != old.Fingerprint)
	if changed {
		next = *newCatalogue(s)
		for _, t := range s.Tables {
			db.tables.Label(t.Name, t.Label)
		}
	}
	next.tried, next.pause = changes, min(max(2*old.pause, firstRetry), lastRetry)
	next.due = now.Add(next.pause)
	if err == nil {
		next.known, next.changes, next.others, next.pause = true, changes, others, 0
		next.due = now.Add(max(readEvery, 1000*now.Sub(began)))
	} else if db.failureLog.Allow(now) {
		db.hub.Logger().Warn("seawall: sqltags can't read the database's catalogue; for tables that it doesn't know, every write ends every read", "error", err)
	}
	db.current.Store(&next)

	switch {
	case changed && old.known && old.changes == changes: // nobody has said so, so the others may not know
		db.invalidate([]entry.Name{entry.Schema, entry.Database, entry.AnyTable})
	case changed && old.known && old.others != others: // writes went by the old one until this instance heard of it
		db.invalidate([]entry.Name{entry.Database, entry.AnyTable})
	}
}

func (db *DB) startReading(ctx context.Context) bool {
	if db.current.Load().due != 0 {
		select {
		case db.reading <- struct{}{}:
			return true
		default:
			return false
		}
	}
	select {
	case db.reading <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *catalogue) readAgain(ctx context.Context, query schema.Query) (_ *schema.Schema, err error) {
	dialect := c.Dialect
	if !c.known {
		if dialect, err = schema.Detect(ctx, query); err != nil {
			return nil, err
		}
	}
	return schema.Read(ctx, dialect, query)
}

// invalidate never fails a write. An error means that Redis is away, which is
// logged: it holds on this instance, and is delivered later.
func (db *DB) invalidate(names []entry.Name) {
	if i := slices.Index(names, entry.Schema); i >= 0 {
		// It goes first, so that a read which starts after the rest isn't planned by the old schema.
		db.ownChanges.Add(1)
		if db.hub.Invalidate(context.Background(), entry.Schema) != nil {
			db.tables.SchemaChanges.Add(1) // it hasn't come back through the log
		}
		names = slices.Concat(names[:i], names[i+1:])
	}
	if len(names) > 0 {
		_ = db.hub.Invalidate(context.Background(), names...)
	}
}
