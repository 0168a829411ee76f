package schema

import (
	"context"
	_ "embed" // for the queries
	"errors"
	"fmt"
	"strings"

	"github.com/seawall/seawall/core/sqltags/internal/lex"
)

// Each file has queries that return facts, with a blank line between them.
var (
	//go:embed postgresql.sql
	postgreSQL string
	//go:embed mysql.sql
	mySQL string
	//go:embed sqlite.sql
	sqlite string
)

// A Query returns a query's rows, with the empty string for NULL and for columns that it lacks.
type Query func(ctx context.Context, sql string) ([]Fact, error)

// Detect finds out what kind of database it is. A driver's type wouldn't tell, if it is wrapped.
func Detect(ctx context.Context, query Query) (lex.Dialect, error) {
	rows, err := query(ctx, "SELECT version()") // first, since only SQLite keeps no log of failed queries
	if err != nil {
		if _, notSQLite := query(ctx, "SELECT sqlite_version()"); notSQLite != nil {
			return 0, err
		}
		return lex.SQLite, nil
	}
	switch version := append(rows, Fact{})[0][0]; {
	case strings.HasPrefix(version, "PostgreSQL"):
		return lex.PostgreSQL, nil
	case version != "" && '0' <= version[0] && version[0] <= '9':
		return lex.MySQL, nil
	}
	return 0, errors.New("it is not PostgreSQL, MySQL or SQLite")
}

// Read reads the catalogue.
func Read(ctx context.Context, d lex.Dialect, query Query) (*Schema, error) {
	var facts []Fact
	queries := [...]string{lex.PostgreSQL: postgreSQL, lex.MySQL: mySQL, lex.SQLite: sqlite}[d]
	for sql := range strings.SplitSeq(strings.ReplaceAll(queries, "\r", ""), "\n\n") {
		more, err := query(ctx, sql)
		if err != nil {
			return nil, fmt.Errorf("reading the catalogue: %w", err)
		}
		facts = append(facts, more...)
	}
	return New(d, facts), nil
}
