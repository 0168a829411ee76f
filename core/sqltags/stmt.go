package sqltags

import (
	"context"
	"database/sql/driver"
)

type stmt struct {
	driver.Stmt
	conn  *conn
	query string
}

// A convertingStmt is for a driver whose statements convert their own arguments.
type convertingStmt struct {
	*stmt
	converter driver.ColumnConverter //nolint:staticcheck // database/sql still asks for it.
}

func (s convertingStmt) ColumnConverter(i int) driver.ValueConverter {
	return s.converter.ColumnConverter(i)
}

func newStmt(inner driver.Stmt, c *conn, query string) driver.Stmt {
	s := &stmt{inner, c, query}
	if converter, ok := inner.(driver.ColumnConverter); ok { //nolint:staticcheck // Likewise.
		return convertingStmt{s, converter}
	}
	return s
}

// CheckNamedValue falls back on the connection, which database/sql doesn't ask once a statement has this method.
func (s *stmt) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := s.Stmt.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return s.conn.CheckNamedValue(v)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	st := s.conn.session.Start(ctx, s.query, args)
	result, err := stmtExec(ctx, s.Stmt, args)
	end(&st, err)
	return result, err
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	st := s.conn.session.Start(ctx, s.query, args)
	rows, err := stmtQuery(ctx, s.Stmt, args)
	return follow(st, rows, err)
}
