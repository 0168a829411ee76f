// Package origin is the database as the app sees it: a pool of connections on
// each instance, with meters on what runs and what waits.
package origin

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// PoolSize is the connections of one instance. It is HikariCP's default.
	PoolSize = 10
	// Products is the size of the catalog: the ids below it exist.
	Products = 50_000
)

// A Query is what one request asks of the database.
type Query struct {
	Kind Kind
	ID   int
}

// A Kind is one of the shop's statements.
type Kind int

// A missing Product costs as much as one that exists: both pages list best sellers.
const (
	Product  Kind = iota // the unit of capacity
	Category             // costs about as much as a Product
	Sale                 // a report over all sales, which is slow
	Account              // one customer's purchases
	Order                // a write
)

var (
	// ErrNotFound is the answer for a product that doesn't exist.
	ErrNotFound = errors.New("no such product")
	// ErrDown is the answer of an origin that has been told to fail.
	ErrDown = errors.New("the origin is down")
)

// A Database is simulated, or a real one.
type Database interface {
	Connect(context.Context) (Conn, error)
}

// A Conn runs one query at a time.
type Conn interface {
	Run(context.Context, Query) error
	Close()
}

// An Origin is one row's use of a Database. Until Open it answers at once and
// counts nothing, so that a warm-up writes its keys together.
type Origin struct {
	// Waiting has every call, until it gets a connection. Active has it from then on.
	Waiting, Active Meter

	db         Database
	conns      []Conn
	open, down atomic.Bool
	failures   atomic.Int64
}

// New returns an Origin.
func New(db Database) *Origin { return &Origin{db: db} }

// Open starts a run.
func (o *Origin) Open(start time.Time) {
	o.Waiting.Start(start)
	o.Active.Start(start)
	o.open.Store(true)
}

// SetDown makes queries fail after they have run, or work again.
func (o *Origin) SetDown(down bool) { o.down.Store(down) }

// Failures counts the queries that the database failed for reasons of its own.
func (o *Origin) Failures() int { return int(o.failures.Load()) }

// Close waits for no query: call it once the pools are idle.
func (o *Origin) Close() {
	for _, c := range o.conns {
		c.Close()
	}
}

// A Pool is one instance's connections. Callers get them in the order that they came.
type Pool struct {
	origin *Origin
	idle   chan Conn
}

// NewPool opens PoolSize connections.
func (o *Origin) NewPool(ctx context.Context) (*Pool, error) {
	p := &Pool{o, make(chan Conn, PoolSize)}
	for range PoolSize {
		c, err := o.db.Connect(ctx)
		if err != nil {
			return nil, err
		}
		o.conns = append(o.conns, c)
		p.idle <- c
	}
	return p, nil
}

// Query waits for a connection until ctx ends, and runs q on it.
func (p *Pool) Query(ctx context.Context, q Query) error {
	o := p.origin
	if !o.open.Load() {
		return nil
	}
	conn, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { p.idle <- conn }()
	o.Active.Enter()
	defer o.Active.Leave()

	err = conn.Run(ctx, q)
	if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		o.failures.Add(1)
	}
	if o.down.Load() {
		return ErrDown
	}
	return err
}

// acquire counts a call when it is made, not when it is served, or a full pool
// would hide the demand.
func (p *Pool) acquire(ctx context.Context) (Conn, error) {
	waiting := &p.origin.Waiting
	select {
	case conn := <-p.idle:
		waiting.Pass()
		return conn, nil
	default:
	}
	waiting.Enter()
	defer waiting.Leave()
	select {
	case conn := <-p.idle:
		return conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
