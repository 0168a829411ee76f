package sqltags

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/seawall/seawall/core/sqltags/internal/schema"
)

// readCatalogue reads it if that is due, and reports whether it may have used the connection.
func (c *conn) readCatalogue(ctx context.Context) bool {
	due := c.db.CatalogueDue() && !c.session.InTransaction()
	if due {
		c.db.ReadCatalogue(ctx, c.facts)
	}
	return due
}

// facts is a schema.Query.
func (c *conn) facts(ctx context.Context, query string) ([]schema.Fact, error) {
	rows, err := connQuery(ctx, c.Conn, query, nil)
	if errors.Is(err, driver.ErrSkip) {
		var s driver.Stmt
		if s, err = connPrepare(ctx, c.Conn, query); err == nil {
			defer s.Close()
			rows, err = stmtQuery(ctx, s, nil)
		}
	}
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	var facts []schema.Fact
	for row := make([]driver.Value, len(rows.Columns())); ; {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return facts, nil
		} else if err != nil {
			return nil, err
		}
		var fact schema.Fact
		for i := range min(len(row), len(fact)) {
			var text sql.NullString
			if err := text.Scan(row[i]); err != nil {
				return nil, err
			}
			fact[i] = text.String
		}
		facts = append(facts, fact)
	}
}
