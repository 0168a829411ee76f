package postgres

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/seawall/seawall/example/drill/internal/origin"
	"github.com/seawall/seawall/example/drill/internal/server"
)

func TestQueriesRunAndCloseDropsTheTables(t *testing.T) {
	ctx := t.Context()
	private, err := server.Postgres(ctx)
	if errors.Is(err, server.ErrNotInstalled) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	defer private.Stop()
	db, err := Open(ctx, private.Address)
	if err != nil {
		t.Fatal(err)
	}
	c, err := db.Connect(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.(conn).pg.Exec(ctx, "SET statement_timeout = 0"); err != nil { // the machine may be busy
		t.Fatal(err)
	}

	for q, want := range map[origin.Query]error{
		{Kind: origin.Product, ID: origin.Products - 1}: nil,
		{Kind: origin.Product, ID: origin.Products}:     origin.ErrNotFound,
		{Kind: origin.Category, ID: 1e6}:                nil,
		{Kind: origin.Sale}:                             nil,
		{Kind: origin.Account, ID: 7}:                   nil,
		{Kind: origin.Account, ID: 9999}:                nil, // who has bought nothing
		{Kind: origin.Order, ID: 7}:                     nil,
	} {
		if err := c.Run(ctx, q); !errors.Is(err, want) {
			t.Errorf("%+v: %v, want %v", q, err, want)
		}
	}

	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	var name string
	err = c.(conn).pg.QueryRow(ctx, "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'drill%'").Scan(&name)
	if !errors.Is(err, pgx.ErrNoRows) {
		t.Errorf("the schema %q is left (%v)", name, err)
	}
}
