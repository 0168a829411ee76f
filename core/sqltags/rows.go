package sqltags

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/seawall/seawall/core/sqltags/internal/track"
)

// follow returns a query's result. Its statement ends with its rows: a write
// with RETURNING is committed only then, and an error may come with any row.
func follow(st track.Statement, inner driver.Rows, err error) (driver.Rows, error) {
	switch {
	case err != nil:
		end(&st, err)
		return nil, err
	case !st.Matters():
		return inner, nil
	case st.Writes() && len(inner.Columns()) == 0: // an app that expects no rows may never close them
		st.End(0, nil)
	}
	return &rows{Rows: inner, statement: st}, nil
}

// rows has every optional method. Where the driver's own lack one, it answers as database/sql would have.
type rows struct {
	driver.Rows
	statement track.Statement
	count     int64
	ended     bool
}

func (r *rows) end(err error) {
	if !r.ended {
		r.ended = true
		r.statement.End(r.count, err)
	}
}

// Next leaves the end of the rows to Close, which database/sql calls before it tells the app.
func (r *rows) Next(dest []driver.Value) error {
	err := r.Rows.Next(dest)
	if err == nil {
		r.count++
	} else if !errors.Is(err, io.EOF) {
		r.end(err)
	}
	return err
}

// Close is also how database/sql cuts off rows whose time is up.
func (r *rows) Close() error {
	err := r.Rows.Close()
	r.end(cmp.Or(err, r.statement.TimedOut()))
	return err
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	if !ok {
		return io.EOF
	}
	err := sets.NextResultSet()
	if err != nil && !errors.Is(err, io.EOF) {
		r.end(err)
	}
	return err
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	if types, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return types.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string {
	if types, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return types.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	if types, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return types.ColumnTypeLength(i)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	if types, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return types.ColumnTypeNullable(i)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if types, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return types.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}
