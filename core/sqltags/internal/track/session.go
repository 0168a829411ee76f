package track

import (
	"context"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/sqltags/internal/lex"
	"github.com/seawall/seawall/core/sqltags/internal/plan"
)

// A state is what is known of a connection's transaction.
type state uint8

const (
	closed state = iota // a write is invalidated at once
	open                // it waits for the commit
	unsure              // it is invalidated at once, and again at the commit
)

// A Session follows one connection, and like that is for one goroutine at a time.
type Session struct {
	db    *DB
	state state
	idle  state // between transactions: unsure once autocommit may be off

	began   context.Context // of the transaction that was announced, until its end is
	beganAt clock.Time
	written writeSet
	changes uint64 // of the schema, before the first of those was planned

	gathered writeSet // see Gather
	tagSpace []entry.Name
}

// NewSession returns the Session for a new connection.
func (db *DB) NewSession() *Session { return &Session{db: db, written: writeSet{}} }

// InTransaction reports whether one has been announced, and not its end.
func (s *Session) InTransaction() bool { return s.began != nil }

// Begin notes the start of a transaction.
func (s *Session) Begin(ctx context.Context) {
	s.flush()
	if s.state != open { // MySQL has committed the one before, and PostgreSQL goes on with it
		clear(s.written)
	}
	s.state, s.began, s.beganAt = open, ctx, s.db.clock.Now()
}

// Commit notes an attempt to commit. After an error it may have succeeded, or may yet.
func (s *Session) Commit(err error) {
	Fail(s.began, err)
	s.flush()
	if err == nil {
		s.Rollback()
		return
	}
	if unanswered(err) {
		s.db.late.add(s.written.names())
	}
	s.state, s.began = unsure, nil
}

// Rollback notes that nothing is left of the transaction.
func (s *Session) Rollback() {
	clear(s.written)
	s.state, s.began = s.idle, nil
}

// Gather calls do, and only then invalidates what that has committed, all at once.
func (s *Session) Gather(do func()) {
	s.gathered = writeSet{}
	do()
	names := s.gathered.names()
	s.gathered = nil
	s.db.invalidate(names)
}

func (s *Session) flush() { s.invalidate(s.written.names(), s.changes) }

// invalidate takes what was written by plans from before so many changes of the schema.
func (s *Session) invalidate(names []entry.Name, changes uint64) {
	if len(names) > 0 && changes != s.db.tables.SchemaChanges.Load() {
		names = append(names, entry.Database)
	}
	if s.gathered != nil {
		s.gathered.add(names)
	} else {
		s.db.invalidate(names)
	}
}

// wrote notes a statement's writes, which have ended with err.
func (s *Session) wrote(st *Statement, err error) {
	if s.state != closed {
		if len(s.written) == 0 {
			s.changes = st.changes
		}
		s.written.add(st.writes)
	}
	if s.state != open || st.plan.Instant {
		s.invalidate(st.writes, st.changes)
		if unanswered(err) {
			s.db.late.add(st.writes)
		}
	}
}

// control notes what a statement has done to the transaction.
func (s *Session) control(st *Statement, err error) {
	switch control := st.plan.Control; {
	case control == plan.Begins && err == nil:
		s.Begin(st.ctx)
	case control == plan.Commits && s.state == closed: // autocommit is off, and what was written is forgotten
		s.invalidate([]entry.Name{entry.Database, entry.AnyTable}, st.changes)
		s.state, s.idle = unsure, unsure
	case control == plan.Commits:
		s.Commit(err)
	case control == plan.RollsBack && err == nil:
		s.Rollback()
	case control == plan.SetsAutocommit:
		s.flush()
		s.state, s.idle = unsure, unsure
	case control == plan.MayDoAnything, control == plan.MayCommit && s.state != closed, control == plan.Savepoint && s.state != open:
		s.flush()
		s.state = unsure
	case err != nil && s.state == open && s.db.current.Load().Dialect != lex.PostgreSQL:
		s.state = unsure // the others may have rolled back by themselves, and go on without a transaction
	}
}

// isolated reports whether a read with these tags may see what others don't: writes
// that may yet be rolled back, or a snapshot from well before its reader began.
func (s *Session) isolated(tags []entry.Name, ownTransaction bool) bool {
	const recent = time.Second // Options.Settle covers that much
	return s.InTransaction() && (s.written.hasAny(tags) || !ownTransaction && s.db.clock.Now().Sub(s.beganAt) > recent)
}
