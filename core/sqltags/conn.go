package sqltags

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/seawall/seawall/core/sqltags/internal/track"
)

// A conn has every optional method of a driver's connection. Where the driver's
// own lacks one, it does what database/sql would have done.
type conn struct {
	driver.Conn
	db      *track.DB
	session *track.Session
}

// A validConn is for a driver that can both reset and validate a connection.
// Only then does database/sql keep one whose transaction was cancelled.
type validConn struct {
	*conn
	driver.Validator
}

func newConn(ctx context.Context, inner driver.Conn, db *track.DB) driver.Conn {
	c := &conn{inner, db, db.NewSession()}
	c.readCatalogue(ctx)
	validator, validates := inner.(driver.Validator)
	if _, resets := inner.(driver.SessionResetter); resets && validates {
		return validConn{c, validator}
	}
	return c
}

func (c *conn) unwrap() driver.Conn { return c.Conn }

// ResetSession is called whenever the connection is taken from the pool. Between
// two users is where the catalogue can be read without either noticing.
func (c *conn) ResetSession(ctx context.Context) error {
	err := c.reset(ctx)
	if err == nil && c.readCatalogue(ctx) {
		err = c.reset(ctx) // that may have broken it
	}
	return err
}

func (c *conn) reset(ctx context.Context) error {
	if resetter, ok := c.Conn.(driver.SessionResetter); ok {
		return resetter.ResetSession(ctx)
	}
	if validator, ok := c.Conn.(driver.Validator); ok && !validator.IsValid() {
		return driver.ErrBadConn
	}
	return nil
}

func (c *conn) Ping(ctx context.Context) error {
	if pinger, ok := c.Conn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *conn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	st := c.session.Start(ctx, query, args)
	result, err := connExec(ctx, c.Conn, query, args)
	end(&st, err)
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	st := c.session.Start(ctx, query, args)
	rows, err := connQuery(ctx, c.Conn, query, args)
	return follow(st, rows, err)
}

// end ends a statement, unless the driver wants it prepared first.
func end(st *track.Statement, err error) {
	if !errors.Is(err, driver.ErrSkip) {
		st.End(0, err)
	}
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	inner, err := connPrepare(ctx, c.Conn, query)
	if err != nil {
		c.session.Fail(ctx, err)
		return nil, err
	}
	return newStmt(inner, c, query), nil
}

func (c *conn) BeginTx(ctx context.Context, o driver.TxOptions) (driver.Tx, error) {
	inner, err := connBegin(ctx, c.Conn, o)
	if err != nil {
		c.session.Fail(ctx, err)
		return nil, err
	}
	c.session.Begin(ctx)
	return tx{inner, c.session}, nil
}

type tx struct {
	driver.Tx
	session *track.Session
}

func (t tx) Commit() error {
	err := t.Tx.Commit()
	t.session.Commit(err)
	return err
}

func (t tx) Rollback() error {
	t.session.Rollback()
	return t.Tx.Rollback()
}
