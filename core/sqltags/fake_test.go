package sqltags_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/seawall/seawall/core/sqltags"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

// The tests on real databases are in example/blog/integration, since their
// drivers are no dependencies of this module. These are of what no real one can
// be made to do on demand, or in simulated time.

// A fake is a PostgreSQL whose tables t0, t1… have an id, and whose every query returns one row.
type fake struct {
	tables     atomic.Int64
	catalogues atomic.Int64 // how often it has been read
	connects   atomic.Int64
	// before, if set, sees each statement, and may fail it.
	before func(ctx context.Context, statement string) error
	// dress, if set, gives a connection more methods.
	dress func(fakeConn) driver.Conn
}

func (f *fake) open(a *App) *sql.DB {
	f.tables.CompareAndSwap(0, 3)
	db := sqltags.OpenDB(a.Cache(), f)
	a.Cleanup(func() { db.Close() })
	return db
}

func (f *fake) Driver() driver.Driver { return nil }

func (f *fake) Connect(ctx context.Context) (driver.Conn, error) {
	if err := f.run(ctx, "connect"); err != nil {
		return nil, err
	}
	f.connects.Add(1)
	if f.dress != nil {
		return f.dress(fakeConn{f}), nil
	}
	return fakeConn{f}, nil
}

func (f *fake) run(ctx context.Context, statement string) error {
	if f.before == nil {
		return nil
	}
	return f.before(ctx, statement)
}

// A fakeConn has only the methods that every driver must.
type fakeConn struct{ *fake }

func (c fakeConn) Prepare(query string) (driver.Stmt, error) { return fakeStmt{c.fake, query}, nil }
func (c fakeConn) Begin() (driver.Tx, error)                 { return c, nil }
func (c fakeConn) Commit() error                             { return c.run(context.Background(), "COMMIT") }
func (fakeConn) Rollback() error                             { return nil }
func (fakeConn) Close() error                                { return nil }

type fakeStmt struct {
	*fake
	query string
}

func (fakeStmt) Close() error  { return nil }
func (fakeStmt) NumInput() int { return -1 }

func (s fakeStmt) Exec(args []driver.Value) (driver.Result, error) {
	return driver.RowsAffected(len(args)), s.run(context.Background(), s.query)
}

func (s fakeStmt) Query(args []driver.Value) (driver.Rows, error) {
	rows := &fakeRows{rows: [][]driver.Value{{""}}, stmt: s}
	switch {
	case s.query == "SELECT version()":
		rows.rows[0][0] = "PostgreSQL 17"
	case strings.Contains(s.query, "pg_catalog"):
		s.catalogues.Add(1)
		rows.rows = [][]driver.Value{{"view", "v", "SELECT 1", nil, nil}}
		for i := range s.tables.Load() {
			name := fmt.Sprint("t", i)
			rows.rows = append(rows.rows, []driver.Value{"table", name, nil, nil, nil}, []driver.Value{"id", name, "id", "integer", "1000000"})
		}
	case s.query == "SELECT $1":
		rows.rows[0][0] = fmt.Sprintf("%T", args[0])
	}
	rows.columns = make([]string, len(rows.rows[0]))
	return rows, s.run(context.Background(), s.query)
}

type fakeRows struct {
	columns []string
	rows    [][]driver.Value
	stmt    fakeStmt
}

func (r *fakeRows) Columns() []string { return r.columns }
func (r *fakeRows) Close() error      { return r.stmt.run(context.Background(), "close") }

func (r *fakeRows) Next(dest []driver.Value) error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	copy(dest, r.rows[0])
	r.rows = r.rows[1:]
	return r.stmt.run(context.Background(), "next")
}
