// Package sqltags invalidates cached responses and values by itself, from the
// SQL that builds them. Open the database through it, and pass contexts:
//
//	db, err := sqltags.Open(cache, "pgx", dsn) // in place of sql.Open
//
// What a cached handler or a loader reads becomes its tags, and what any
// statement writes is invalidated before its commit returns. It knows PostgreSQL,
// MySQL and SQLite, works under whatever takes a *sql.DB, and caches no results.
//
// Writes that don't pass through it, such as another program's, are not seen.
// docs/sql.md says what to do about those.
package sqltags

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/sqltags/internal/track"
)

// Open is sql.Open for a database whose reads and writes c follows. Open a
// replica on the same cache: tables go by their names.
func Open(c *core.Cache, driverName, dsn string) (*sql.DB, error) {
	if c == nil {
		return nil, errors.New("seawall: sqltags: the cache is nil")
	}
	plain, err := sql.Open(driverName, dsn) // the only way to a registered driver; it connects to nothing
	if err != nil {
		return nil, err
	}
	d := plain.Driver()
	if err := plain.Close(); err != nil {
		return nil, err
	}
	var inner driver.Connector = dsnConnector{d, dsn}
	if d, ok := d.(driver.DriverContext); ok {
		if inner, err = d.OpenConnector(dsn); err != nil {
			return nil, err
		}
	}
	return OpenDB(c, inner), nil
}

// OpenDB is Open for a connector, as sql.OpenDB is. It panics if c is nil.
func OpenDB(c *core.Cache, inner driver.Connector) *sql.DB {
	if c == nil {
		panic("seawall: sqltags: the cache is nil")
	}
	outer := &connector{Connector: inner, db: track.New(c)}
	outer.pool = sql.OpenDB(outer)
	return outer.pool
}

// Unwrap returns the driver's own connection, given what sql.Conn.Raw passes to
// its function. What is done on that is not seen.
func Unwrap(driverConn any) any {
	if c, ok := driverConn.(interface{ unwrap() driver.Conn }); ok {
		return c.unwrap()
	}
	return driverConn
}

type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }

type connector struct {
	driver.Connector
	db   *track.DB
	pool *sql.DB
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		c.db.Unreachable(ctx, c.pool.Stats().WaitCount > 0)
		return nil, err
	}
	return newConn(ctx, inner, c.db), nil
}

func (c *connector) Close() error {
	if closer, ok := c.Connector.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
