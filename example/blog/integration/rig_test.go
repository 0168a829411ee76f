// Package integration_test holds package sqltags to real databases. It is in
// this module to keep their drivers out of seawall's own.
package integration_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall/seawall/core/sqltags"
	"github.com/seawall/seawall/core/sqltags/pgxtags"
	"github.com/seawall/seawall/core/testdata/apptest"
	"github.com/seawall/seawall/core/values"
	"github.com/seawall/seawall/example/blog/internal/dbtest"
)

var (
	long = flag.Bool("long", false, "check 100,000 reads in each differential test")
	seed = flag.Uint64("seed", 1, "seeds the differential tests")
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// A statement has ? for its parameters, whatever the database.
type statement struct {
	sql  string
	args []any
}

func q(sql string, args ...any) statement { return statement{sql, args} }

func (s statement) String() string { return fmt.Sprintf("%s %#v", s.sql, s.args) }

var parameter = regexp.MustCompile(`\?`)

func (s statement) text(driver string) string {
	n := 0
	return parameter.ReplaceAllStringFunc(s.sql, func(string) string {
		n++
		if driver == "pgx" {
			return fmt.Sprint("$", n)
		}
		return "?"
	})
}

// A client runs statements through database/sql or through pgx's own pool.
type client interface {
	// run returns a statement's rows, sorted.
	run(ctx context.Context, s statement) (string, error)
	// transact runs the statements, whether or not they fail, and commits or rolls back.
	transact(ctx context.Context, statements []statement, commit bool)
	// onOneConnection runs the statements, whether or not they fail.
	onOneConnection(ctx context.Context, statements []statement)
}

// A setup is a database, and a way to it.
type setup struct {
	driver string
	native bool
}

func onEach(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range []setup{{"sqlite", false}, {"pgx", false}, {"pgx", true}, {"mysql", false}} {
		t.Run(s.driver+map[bool]string{true: "pool"}[s.native], func(t *testing.T) { test(t, s) })
	}
}

// An instance is a cache, a client that it follows, and a value for each read.
type instance struct {
	*apptest.App
	client
	reads  *values.Group[string]
	byName map[string]statement
}

func newApp(t *testing.T) *apptest.App {
	a := apptest.New(t)
	a.Options.Settle = -1 // which would put right, within seconds, what sqltags had missed
	a.Options.Origin.MaxConcurrent = -1
	return a
}

func (s setup) open(a *apptest.App, dsn string, reads ...statement) *instance {
	in := &instance{App: a, byName: map[string]statement{}}
	for _, read := range reads {
		in.byName[read.String()] = read
	}
	if s.native {
		config, err := pgxpool.ParseConfig(dsn)
		a.Check(err)
		config.ConnConfig.Tracer = pgxtags.New(a.Cache())
		pool, err := pgxpool.NewWithConfig(a.Context(), config)
		a.Check(err)
		a.Cleanup(pool.Close)
		in.client = pgxClient{pool}
	} else {
		db, err := sqltags.Open(a.Cache(), s.driver, dsn)
		a.Check(err)
		a.Cleanup(func() { db.Close() })
		db.SetMaxIdleConns(8)
		in.client = sqlClient{db, s.driver}
	}
	var err error
	in.reads, err = values.New(a.Cache(), values.Options{Name: "reads", TTL: time.Hour}, func(ctx context.Context, name string) (string, error) {
		a.Calls.Add(1)
		return in.run(ctx, in.byName[name])
	})
	a.Check(err)
	a.Cleanup(func() { a.Equal("warnings from sqltags", a.Logs.Lines("sqltags"), []string{}) })
	return in
}

func (in *instance) must(statements ...string) {
	in.Helper()
	for _, s := range statements {
		if _, err := in.run(in.Context(), q(s)); err != nil {
			in.Fatalf("%s: %v", s, err)
		}
	}
}

// plain returns a client that nothing follows.
func (s setup) plain(t *testing.T, dsn string) client {
	db, err := sql.Open(s.driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return sqlClient{db, s.driver}
}

type sqlClient struct {
	*sql.DB
	driver string
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// returnsRows is how an app would choose between Query and Exec.
var returnsRows = regexp.MustCompile(`^(?i:select|with|\()|RETURNING`)

func (c sqlClient) on(ctx context.Context, on querier, s statement) (string, error) {
	if !returnsRows.MatchString(s.sql) {
		_, err := on.ExecContext(ctx, s.text(c.driver), s.args...)
		return "", err
	}
	rows, err := on.QueryContext(ctx, s.text(c.driver), s.args...)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, _ := rows.Columns()
	var lines []string
	for rows.Next() {
		cells, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			targets[i] = &cells[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprint(cells))
	}
	slices.Sort(lines)
	return strings.Join(lines, " "), rows.Err()
}

func (c sqlClient) run(ctx context.Context, s statement) (string, error) { return c.on(ctx, c.DB, s) }

func (c sqlClient) transact(ctx context.Context, statements []statement, commit bool) {
	tx, err := c.BeginTx(ctx, nil)
	if err != nil {
		panic(err)
	}
	defer tx.Rollback() //nolint:errcheck // Whatever has happened, the reads must be right.
	for _, s := range statements {
		_, _ = c.on(ctx, tx, s)
	}
	if commit {
		_ = tx.Commit()
	}
}

func (c sqlClient) onOneConnection(ctx context.Context, statements []statement) {
	conn, err := c.Conn(ctx)
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	for _, s := range statements {
		_, _ = c.on(ctx, conn, s)
	}
}

type pgxClient struct{ *pgxpool.Pool }

func (c pgxClient) run(ctx context.Context, s statement) (string, error) {
	rows, _ := c.Query(ctx, s.text("pgx"), append([]any(nil), s.args...)...)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		values, err := row.Values()
		cells := make([]sql.NullString, len(values))
		for i, v := range values {
			_ = cells[i].Scan(v) // each is a number, a string or nil
		}
		return fmt.Sprint(cells), err
	})
	slices.Sort(lines)
	return strings.Join(lines, " "), err
}

func (c pgxClient) transact(ctx context.Context, statements []statement, commit bool) {
	tx, err := c.Begin(ctx)
	if err != nil {
		panic(err)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // Likewise.
	for _, s := range statements {
		_, _ = tx.Exec(ctx, s.text("pgx"), s.args...)
	}
	if commit {
		_ = tx.Commit(ctx)
	}
}

// onOneConnection sends the statements as a batch, if that can't leave a transaction open.
func (c pgxClient) onOneConnection(ctx context.Context, statements []statement) {
	conn, err := c.Acquire(ctx)
	if err != nil {
		panic(err)
	}
	defer conn.Release()
	var batch pgx.Batch
	for _, s := range statements {
		if statements[0].sql == "BEGIN" {
			_, _ = conn.Exec(ctx, s.text("pgx"), s.args...)
		} else {
			batch.Queue(s.text("pgx"), s.args...)
		}
	}
	_ = conn.SendBatch(ctx, &batch).Close()
}
