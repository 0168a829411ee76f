package main

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/values"
)

const (
	queryTime     = 20 * time.Millisecond
	poolSize      = 50
	firstProducts = 2000
	maxProducts   = 100_000
)

var (
	errNotFound = errors.New("no such product")
	errDown     = errors.New("the database is down")
	errFull     = errors.New("the catalogue is full")
)

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"-"` // has a URL of its own, since it must never be stale
}

// A database is slow, has a small pool of connections, and counts its queries.
type database struct {
	pool    chan struct{}
	queries atomic.Int64
	down    atomic.Bool
	locked  atomic.Int64 // the id of a row that is 50 times as slow to read

	mu       sync.Mutex
	products []product         // the first has id 1
	sessions map[string]string // users' names, by their cookies
}

func newDatabase() *database {
	db := &database{pool: make(chan struct{}, poolSize), sessions: map[string]string{"ann": "Ann", "bo": "Bo"}}
	for id := 1; id <= firstProducts; id++ {
		db.products = append(db.products, product{id, "Product " + strconv.Itoa(id), 500 + id*37%9500})
	}
	return db
}

// query takes a connection for as long as a query of the row would, then runs do.
func (db *database) query(ctx context.Context, id int, do func() error) error {
	select {
	case db.pool <- struct{}{}:
		defer func() { <-db.pool }()
	case <-ctx.Done():
		return ctx.Err()
	}
	db.queries.Add(1)
	latency := queryTime
	if id != 0 && db.locked.Load() == int64(id) {
		latency *= 50
	}
	select {
	case <-time.After(latency):
	case <-ctx.Done():
		return ctx.Err()
	}
	if db.down.Load() {
		return errDown
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	return do()
}

// row runs do on one product.
func (db *database) row(ctx context.Context, id int, do func(*product)) error {
	return db.query(ctx, id, func() error {
		if id < 1 || id > len(db.products) {
			return errNotFound
		}
		do(&db.products[id-1])
		return nil
	})
}

func (db *database) product(ctx context.Context, id string) (p product, err error) {
	if err = db.row(ctx, number(id), func(row *product) { p = *row }); errors.Is(err, errNotFound) {
		err = values.ErrNotFound
	}
	return p, err
}

func (db *database) user(ctx context.Context, session string) (name string, err error) {
	err = db.query(ctx, 0, func() error {
		if name = db.sessions[session]; name == "" {
			return values.ErrNotFound
		}
		return nil
	})
	return name, err
}

func (db *database) insert(ctx context.Context, name string, cents int) (p product, err error) {
	err = db.query(ctx, 0, func() error {
		if len(db.products) >= maxProducts {
			return errFull
		}
		p = product{len(db.products) + 1, name, cents}
		db.products = append(db.products, p)
		return nil
	})
	return p, err
}

// ids yields every product's id, from one query.
func (db *database) ids(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var count int
		if err := db.query(ctx, 0, func() error { count = len(db.products); return nil }); err != nil {
			yield("", err)
		}
		for i := range count {
			if !yield(strconv.Itoa(i+1), nil) {
				return
			}
		}
	}
}
