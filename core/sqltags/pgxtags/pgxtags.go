// Package pgxtags is package sqltags for pgx's own connections and pool:
//
//	config, err := pgxpool.ParseConfig(dsn)
//	...
//	config.ConnConfig.Tracer = pgxtags.New(cache)
//
// Package multitracer of pgx joins it with another tracer. What goes round
// pgx's tracers, through PgConn, is not seen.
package pgxtags

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/sqltags/internal/schema"
	"github.com/seawall/seawall/core/sqltags/internal/track"
)

// New returns a tracer for one pool. It also traces batches, copies, prepared
// statements and the wait for a connection. It panics if c is nil.
func New(c *core.Cache) pgx.QueryTracer {
	if c == nil {
		panic("seawall: pgxtags: the cache is nil")
	}
	return &tracer{track.New(c)}
}

type tracer struct{ db *track.DB }

var _ interface {
	pgx.BatchTracer
	pgx.CopyFromTracer
	pgx.PrepareTracer
	pgxpool.AcquireTracer
} = (*tracer)(nil)

// state is what the tracer keeps with a connection.
type state struct {
	*track.Session
	prepared map[string]string // the text of each statement that has been given a name
}

func (t *tracer) stateOf(conn *pgx.Conn) *state {
	const key = "github.com/seawall/seawall"
	data := conn.PgConn().CustomData()
	s, ok := data[key].(*state)
	if !ok {
		s = &state{t.db.NewSession(), map[string]string{}}
		data[key] = s
	}
	return s
}

// started is the context key for the statements between a trace's start and its end.
type started struct{}

type statement struct {
	sql  string
	args []any
}

func (t *tracer) start(ctx context.Context, conn *pgx.Conn, statements ...statement) context.Context {
	if pg := conn.PgConn(); t.db.CatalogueDue() && pg.TxStatus() == 'I' && !pg.IsBusy() && !pg.IsClosed() {
		t.db.ReadCatalogue(ctx, factsOf(pg))
	}
	s, all := t.stateOf(conn), make([]track.Statement, len(statements))
	for i, st := range statements {
		if sql, named := s.prepared[st.sql]; named {
			st.sql = sql
		}
		args := make([]driver.NamedValue, len(st.args))
		for i, arg := range st.args {
			args[i].Value = arg
		}
		all[i] = s.Start(ctx, st.sql, args)
	}
	return context.WithValue(ctx, started{}, all)
}

func (t *tracer) end(ctx context.Context, conn *pgx.Conn, rows int64, err error) {
	statements, _ := ctx.Value(started{}).([]track.Statement)
	t.stateOf(conn).Gather(func() {
		for i := range statements {
			statements[i].End(rows, err)
		}
	})
}

func (t *tracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	return t.start(ctx, conn, statement{data.SQL, data.Args})
}

func (t *tracer) TraceQueryEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	statements, _ := ctx.Value(started{}).([]track.Statement)
	if data.CommandTag.String() == "ROLLBACK" && len(statements) == 1 && statements[0].Commits() { // a failed transaction's
		t.stateOf(conn).Rollback()
		return
	}
	t.end(ctx, conn, data.CommandTag.RowsAffected(), data.Err)
}

func (t *tracer) TraceBatchStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	var statements []statement
	if data.Batch != nil {
		for _, q := range data.Batch.QueuedQueries {
			statements = append(statements, statement{q.SQL, q.Arguments})
		}
	}
	return t.start(ctx, conn, statements...)
}

func (*tracer) TraceBatchQuery(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchQueryData) {
	track.Fail(ctx, data.Err)
}

// TraceBatchEnd comes when the batch's results are closed, which is when it is known to be committed.
func (t *tracer) TraceBatchEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchEndData) {
	t.end(ctx, conn, 0, data.Err)
}

func (t *tracer) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromStartData) context.Context {
	return t.start(ctx, conn, statement{sql: "COPY " + data.TableName.Sanitize() + " FROM STDIN"})
}

func (t *tracer) TraceCopyFromEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromEndData) {
	t.end(ctx, conn, 0, data.Err)
}

func (t *tracer) TracePrepareStart(ctx context.Context, conn *pgx.Conn, data pgx.TracePrepareStartData) context.Context {
	const maxPrepared = 4096 // a name that isn't known is a statement that isn't understood
	if s := t.stateOf(conn); data.Name != "" && data.Name != data.SQL && !strings.HasPrefix(data.Name, "stmtcache_") {
		delete(s.prepared, data.Name)
		if len(s.prepared) < maxPrepared {
			s.prepared[data.Name] = data.SQL
		}
	}
	return ctx
}

func (*tracer) TracePrepareEnd(ctx context.Context, _ *pgx.Conn, data pgx.TracePrepareEndData) {
	track.Fail(ctx, data.Err)
}

func (*tracer) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	return ctx
}

func (*tracer) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, data pgxpool.TraceAcquireEndData) {
	if data.Err != nil {
		core.Fail(ctx)
	}
}

// factsOf queries beneath the tracers, so that the app's others see nothing of it.
func factsOf(conn *pgconn.PgConn) schema.Query {
	return func(ctx context.Context, sql string) (facts []schema.Fact, _ error) {
		result := conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
		for _, row := range result.Rows {
			var fact schema.Fact
			for i := range min(len(row), len(fact)) {
				fact[i] = string(row[i])
			}
			facts = append(facts, fact)
		}
		return facts, result.Err
	}
}
