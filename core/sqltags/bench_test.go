package sqltags_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/seawall/seawall/core/internal/notes"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/heap"
)

func TestMemoryIsBoundedWhenNoTwoStatementsAreAlike(t *testing.T) {
	a := New(t)
	db, before, padding := new(fake).open(a), heap.Live(), strings.Repeat("x", 4000)
	for i := range 10_000 {
		exec(a, db, fmt.Sprintf("UPDATE t0 SET n = '%s' WHERE id = %d", padding, i))
	}
	if grown := heap.Live() - before; grown > 20<<20 {
		t.Errorf("40 MB of statements have left %d MiB", grown>>20)
	}
}

// BenchmarkStatement has a driver that does nothing, so the difference is what sqltags adds.
func BenchmarkStatement(b *testing.B) {
	const (
		query  = `SELECT * FROM "t0" WHERE "t0"."id" = $1 AND "t0"."deleted_at" IS NULL ORDER BY "t0"."id" LIMIT $2`
		update = `UPDATE "t0" SET "name"=$1,"updated_at"=$2 WHERE "t0"."deleted_at" IS NULL AND "id" = $3`
	)
	for _, kind := range []struct {
		name string
		run  func(ctx context.Context, db *sql.DB, i int) error
	}{
		{"read", func(ctx context.Context, db *sql.DB, i int) error { return read(ctx, db, query, i%20+1, 1) }},
		{"read-in-a-fill", func(ctx context.Context, db *sql.DB, i int) error {
			return read(notes.With(ctx, new(notes.Book)), db, query, i%20+1, 1)
		}},
		{"write", func(ctx context.Context, db *sql.DB, i int) error {
			_, err := db.ExecContext(ctx, update, "name", 1, i%1000+1)
			return err
		}},
		{"unseen-read", func(ctx context.Context, db *sql.DB, i int) error {
			return read(ctx, db, fmt.Sprint(query, " -- ", i), 1, 1)
		}},
	} {
		for _, by := range []string{"sql", "sqltags"} {
			b.Run(kind.name+"/by="+by, func(b *testing.B) {
				db := sql.OpenDB(new(fake))
				defer db.Close()
				if by == "sqltags" {
					db = new(fake).open(New(b))
				}
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if err := kind.run(context.WithoutCancel(b.Context()), db, i); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
