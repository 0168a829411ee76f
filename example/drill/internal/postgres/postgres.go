// Package postgres is the shop's database on a real PostgreSQL.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/seawall/seawall/example/drill/internal/origin"
)

// cleanupTime bounds each step that must go on after an interrupt.
const cleanupTime = 30 * time.Second

// A Database is the shop's tables, in a schema with a random name.
type Database struct {
	config          *pgx.ConnConfig
	schema, version string
}

// Open makes the tables on the server at dsn. Close drops them.
func Open(ctx context.Context, dsn string) (*Database, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, errors.New("the PostgreSQL DSN is not valid") // err could show a password
	}
	db := &Database{config: config, schema: "drill_" + strings.ToLower(rand.Text()[:12])}
	config.RuntimeParams["search_path"] = db.schema

	c, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer conn{c}.Close()
	db.version, _, _ = strings.Cut(c.PgConn().ParameterStatus("server_version"), " ")
	for _, step := range []string{"CREATE SCHEMA " + db.schema + ";" + schema, "VACUUM ANALYZE products, sales"} {
		if _, err := c.Exec(ctx, step); err != nil {
			return nil, errors.Join(fmt.Errorf("making the shop's tables: %w", err), db.Close())
		}
	}
	return db, nil
}

func (db *Database) String() string { return "PostgreSQL " + db.version }

// Close drops the schema, even after an interrupt.
func (db *Database) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTime)
	defer cancel()
	c, err := pgx.ConnectConfig(ctx, db.config)
	if err == nil {
		defer conn{c}.Close()
		_, err = c.Exec(ctx, "DROP SCHEMA IF EXISTS "+db.schema+" CASCADE")
	}
	if err != nil {
		return fmt.Errorf("dropping the schema %s: %w", db.schema, err)
	}
	return nil
}

// Connect opens a connection, on which a query may run for 10 s.
func (db *Database) Connect(ctx context.Context) (origin.Conn, error) {
	config := db.config.Copy()
	config.RuntimeParams["statement_timeout"] = "10s"
	c, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return conn{c}, nil
}

type conn struct{ pg *pgx.Conn }

// Run finishes a query whose caller has gone. To cancel it, pgx would close the
// connection, or send a request that may arrive late and stop the next query.
func (c conn) Run(ctx context.Context, q origin.Query) error {
	const timedOut = "57014"
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	var (
		found   bool
		text    string
		refusal *pgconn.PgError
	)
	switch err := c.pg.QueryRow(ctx, statements[q.Kind], q.ID).Scan(&found, &text); {
	case errors.As(err, &refusal) && refusal.Code == timedOut:
		return context.DeadlineExceeded
	case err != nil:
		return err
	case !found:
		return origin.ErrNotFound
	}
	return nil
}

func (c conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTime)
	defer cancel()
	c.pg.Close(ctx)
}
