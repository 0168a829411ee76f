package track

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/sqltags/internal/plan"
)

// A Statement is one that has been started.
type Statement struct {
	session *Session
	plan    *plan.Plan
	changes uint64 // of the schema, before it was planned
	ctx     context.Context
	book    *notes.Book
	writes  []entry.Name
	doubt   plan.Doubt
}

// Start comes before a statement is sent, and notes what it reads.
func (s *Session) Start(ctx context.Context, sql string, args []driver.NamedValue) Statement {
	if s.InTransaction() && ctx == context.Background() {
		ctx = s.began
	}
	st := Statement{session: s, changes: s.db.tables.SchemaChanges.Load(), ctx: ctx, book: notes.From(ctx)}
	if st.plan = s.db.plan(sql); st.plan.Writes() {
		st.writes = st.plan.Invalidations(make([]entry.Name, 0, 8), args)
	}
	if !st.plan.Reads() {
		return st
	}
	s.tagSpace, st.doubt = st.plan.Tags(s.tagSpace[:0], args)
	n, withDoubt := notes.Notes{Tags: s.tagSpace}, s.tagSpace
	if st.doubt.Tag != 0 {
		withDoubt = append(withDoubt, st.doubt.Tag)
	}
	s.tagSpace = withDoubt
	if st.book == nil {
		s.db.tables.Strays.Add(ctx, withDoubt)
		return st
	}
	if s.isolated(withDoubt, s.InTransaction() && notes.From(s.began) == st.book) {
		n.Expires = time.Now()
		n.StaleUntil = n.Expires
	}
	st.book.Add(n)
	return st
}

// Matters reports whether anything comes of End.
func (st *Statement) Matters() bool {
	return st.book != nil || st.Writes() || st.plan.Control != plan.Continues || st.session.state == open
}

// Writes reports whether the statement may write.
func (st *Statement) Writes() bool { return st.writes != nil }

// Commits reports whether it is a plain COMMIT.
func (st *Statement) Commits() bool { return st.plan.Control == plan.Commits }

// TimedOut returns an error if the statement's context is past its deadline.
func (st *Statement) TimedOut() error {
	if err := st.ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// End comes once the statement's outcome is known, or can no longer be, and
// before the app learns of that. Rows is how many it is known to have returned.
// It may be called again.
func (st *Statement) End(rows int64, err error) {
	s := st.session
	if st.doubt.Tag != 0 && rows != st.doubt.Rows {
		st.book.Add(notes.Notes{Tags: []entry.Name{st.doubt.Tag}})
	}
	s.Fail(st.ctx, err)
	if st.Writes() {
		s.wrote(st, err)
	}
	s.control(st, err)
}

// Fail is the function of that name, unless database/sql will try again on another connection.
func (s *Session) Fail(ctx context.Context, err error) {
	if err != nil && (s.InTransaction() || !errors.Is(err, driver.ErrBadConn)) {
		Fail(ctx, err)
	}
}

// Fail makes a failure of what is being built under ctx, which may be nil, if err is an outage.
func Fail(ctx context.Context, err error) {
	if ctx != nil && isOutage(err) {
		notes.From(ctx).Add(notes.Notes{Failed: true})
	}
}
