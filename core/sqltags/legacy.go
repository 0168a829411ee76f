package sqltags

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// These call a driver's method that takes a context or, as database/sql would, its older one.

func connExec(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Result, error) {
	switch c := c.(type) {
	case driver.ExecerContext:
		return c.ExecContext(ctx, query, args)
	case driver.Execer: //nolint:staticcheck // It is for old drivers.
		return withValues(ctx, args, func(values []driver.Value) (driver.Result, error) { return c.Exec(query, values) })
	}
	return nil, driver.ErrSkip
}

func connQuery(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch c := c.(type) {
	case driver.QueryerContext:
		return c.QueryContext(ctx, query, args)
	case driver.Queryer: //nolint:staticcheck // It is for old drivers.
		return withValues(ctx, args, func(values []driver.Value) (driver.Rows, error) { return c.Query(query, values) })
	}
	return nil, driver.ErrSkip
}

func connPrepare(ctx context.Context, c driver.Conn, query string) (driver.Stmt, error) {
	if c, ok := c.(driver.ConnPrepareContext); ok {
		return c.PrepareContext(ctx, query)
	}
	return withValues(ctx, nil, func([]driver.Value) (driver.Stmt, error) { return c.Prepare(query) })
}

func connBegin(ctx context.Context, c driver.Conn, o driver.TxOptions) (driver.Tx, error) {
	switch modern, ok := c.(driver.ConnBeginTx); {
	case ok:
		return modern.BeginTx(ctx, o)
	case o.Isolation != driver.IsolationLevel(sql.LevelDefault):
		return nil, errors.New("sql: driver does not support non-default isolation level")
	case o.ReadOnly:
		return nil, errors.New("sql: driver does not support read-only transactions")
	}
	return withValues(ctx, nil, func([]driver.Value) (driver.Tx, error) { return c.Begin() }) //nolint:staticcheck // It is for old drivers.
}

func stmtExec(ctx context.Context, s driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	if s, ok := s.(driver.StmtExecContext); ok {
		return s.ExecContext(ctx, args)
	}
	return withValues(ctx, args, s.Exec) //nolint:staticcheck // It is for old drivers.
}

func stmtQuery(ctx context.Context, s driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	if s, ok := s.(driver.StmtQueryContext); ok {
		return s.QueryContext(ctx, args)
	}
	return withValues(ctx, args, s.Query) //nolint:staticcheck // It is for old drivers.
}

func withValues[T any](ctx context.Context, args []driver.NamedValue, call func([]driver.Value) (T, error)) (none T, _ error) {
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		values[i] = arg.Value
		if arg.Name != "" {
			return none, errors.New("sql: driver does not support the use of Named Parameters")
		}
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	return call(values)
}
