package track

import (
	"context"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/plan"
)

// A Session follows one connection, and like that is for one goroutine at a time.
//
// A write waits for the commit only while it is certain that a transaction is
// open. Otherwise it is invalidated at once, and again at the next COMMIT, in
// case one was open after all.
type Session struct {
	db       *DB
	open     bool
	began    context.Context // of the transaction, for statements that have none of their own
	written  writeSet        // since the last transaction began or ended
	changes  uint64          // of the schema, before the first of those
	tagSpace []entry.Name
}

// NewSession returns the Session for a new connection.
func (db *DB) NewSession() *Session { return &Session{db: db, written: writeSet{}} }

// InTransaction reports whether one is certain to be open.
func (s *Session) InTransaction() bool { return s.open }

// Begin notes the start of a transaction.
func (s *Session) Begin(ctx context.Context) {
	if s.open { // MySQL commits the one before
		s.flush()
	} else {
		clear(s.written)
	}
	s.open, s.began = true, ctx
}

// Commit notes an attempt to commit. After an error it may have succeeded, or be tried again.
func (s *Session) Commit(err error) {
	Fail(s.began, err)
	if s.flush(); err == nil {
		clear(s.written)
	}
	s.open, s.began = false, nil
}

// Rollback notes that the transaction's writes are undone.
func (s *Session) Rollback() {
	clear(s.written)
	s.open, s.began = false, nil
}

func (s *Session) flush() { s.db.written(slices.Collect(maps.Keys(s.written)), s.changes) }

// A Statement is one that has been started.
type Statement struct {
	session *Session
	plan    *plan.Plan
	ctx     context.Context
	book    *notes.Book
	writes  []entry.Name
	doubt   plan.Doubt
	changes uint64 // of the schema, before it was planned
}

// Start comes before a statement is sent, and notes what it reads.
func (s *Session) Start(ctx context.Context, sql string, args []driver.NamedValue) Statement {
	st := Statement{session: s, changes: s.db.tables.SchemaChanges.Load(), ctx: ctx, book: notes.From(ctx)}
	st.plan = s.db.plan(sql)
	if st.book == nil && s.began != nil && ctx == context.Background() {
		st.ctx, st.book = s.began, notes.From(s.began)
	}
	if st.plan.Writes() {
		st.writes = st.plan.Invalidations(make([]entry.Name, 0, 8), args)
	}
	if !st.plan.Reads() {
		return st
	}
	s.tagSpace, st.doubt = st.plan.Tags(s.tagSpace[:0], args)
	if st.doubt.Tag != 0 && (st.book == nil || s.written.has(st.doubt.Tag) && s.open) {
		s.tagSpace = append(s.tagSpace, st.doubt.Tag)
	}
	if st.book == nil {
		s.db.tables.Strays.Add(st.ctx, s.tagSpace)
		return st
	}
	n := notes.Notes{Tags: s.tagSpace}
	if s.open && slices.ContainsFunc(n.Tags, s.written.has) { // it sees what may yet be rolled back
		n.Expires = time.Now()
		n.StaleUntil = n.Expires
	}
	st.book.Add(n)
	return st
}

// Matters reports whether anything comes of End.
func (st Statement) Matters() bool {
	return st.book != nil || st.writes != nil || st.plan.Control != plan.Continues || st.session.open
}

// InTransaction reports whether one is certain to be open.
func (st Statement) InTransaction() bool { return st.session.open }

// TimedOut returns an error if the statement's context is past its deadline.
func (st Statement) TimedOut() error {
	if err := st.ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// Writes reports whether the statement may write.
func (st Statement) Writes() bool { return st.writes != nil }

// End comes once the statement's outcome is known, or can no longer be, and
// before the app learns of that. Rows is how many it is known to have returned.
// It may be called again.
func (st Statement) End(rows int64, err error) {
	s := st.session
	if st.doubt.Tag != 0 && rows != st.doubt.Rows {
		st.book.Add(notes.Notes{Tags: []entry.Name{st.doubt.Tag}})
	}
	if isOutage(err) {
		st.book.Add(notes.Notes{Failed: true})
	}
	if len(s.written) == 0 {
		s.changes = st.changes
	}
	s.written.add(st.writes)
	if !s.open || st.plan.Instant {
		s.db.written(st.writes, st.changes)
	}

	switch control := st.plan.Control; {
	case control == plan.Begins && err == nil:
		s.Begin(st.ctx)
	case control == plan.Commits:
		s.Commit(err)
	case control == plan.RollsBack && err == nil:
		s.Rollback()
	case control == plan.Releases && !s.open, control == plan.MayCommit:
		s.flush()
		s.open = false
	case err != nil && s.db.current.Load().Dialect != lex.PostgreSQL:
		s.open = false // the others may have rolled back by themselves, and go on without a transaction
	}
}

// Fail makes a failure of what is being built under ctx, which may be nil, if err is an outage.
func Fail(ctx context.Context, err error) {
	if ctx != nil && isOutage(err) {
		notes.From(ctx).Add(notes.Notes{Failed: true})
	}
}

// maxWritten is the most names that a transaction ends. Past that it ends its tables.
const maxWritten = 512

type writeSet map[entry.Name]struct{}

func (w writeSet) has(name entry.Name) bool {
	_, ok := w[name]
	return ok
}

func (w writeSet) add(names []entry.Name) {
	for _, name := range names {
		if coarse := coarser(name); !w.has(coarse) {
			w[name] = struct{}{}
		}
	}
	if len(w) > maxWritten {
		for name := range w {
			if coarse := coarser(name); coarse != name {
				delete(w, name)
				w[coarse] = struct{}{}
			}
		}
	}
}

// coarser returns the name that ends all reads of some rows of name's table, if name is that of a row.
func coarser(name entry.Name) entry.Name {
	if table, _ := name.Table(); table != name && table != entry.AnyTable {
		return table.Rows()
	}
	return name
}
