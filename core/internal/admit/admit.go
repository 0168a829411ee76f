// Package admit is the one way to the origin. A call gets a ticket or a refusal,
// by the fleet's switch, its client's budget, the limit that its route has found
// for itself, and the limits that the user has set.
package admit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ulule/limiter/v3"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/gate"
	"github.com/seawall/seawall/core/internal/limit"
	"github.com/seawall/seawall/core/internal/recent"
)

// backgroundWait is how long a background call waits for room.
const backgroundWait = 5 * time.Second

// Config has the limits of core.Origin, and what enforcing them takes.
type Config struct {
	MaxConcurrent, MaxBypass int
	Rate, ClientBudget       int
	MaxWait                  time.Duration
	KnownPages               int64 // how many URLs are remembered to exist

	Fleet  fleet.Fleet
	Clock  clock.Clock
	Logger *slog.Logger
}

// An Origin admits calls. It is safe for concurrent use.
type Origin struct {
	Config
	Switch Switch

	limits          *limit.Limiter
	fills, bypasses *gate.Gate
	budgets         *gate.Quota
	pages           *recent.Set // the URLs that are known to exist
	shedLog         clock.Throttle

	calls, troubles atomic.Uint64
}

// New returns an Origin whose switch is fully open.
func New(cfg Config) *Origin {
	o := &Origin{
		Config: cfg, limits: limit.New(cfg.Clock, cfg.MaxConcurrent, cfg.MaxWait), budgets: gate.NewQuota(), pages: recent.New(cfg.KnownPages),
		fills: gate.New(cfg.MaxConcurrent, cfg.Rate), bypasses: gate.New(cfg.MaxBypass, 0),
	}
	o.Switch.init(cfg.Fleet, cfg.Logger)
	return o
}

// Route returns the limit of the routes with one name.
func (o *Origin) Route(name string) *limit.Route { return o.limits.Route(name) }

var seed = maphash.MakeSeed()

// A Page is what a call asks for.
type Page struct{ Host, URI string }

// Exists notes that the origin has a page, so that calls for it go before those
// for pages that nobody has seen.
func (o *Origin) Exists(p Page) { o.pages.Add(maphash.Comparable(seed, p)) }

// A Class is a kind of call.
type Class uint8

// The classes.
const (
	Fill       Class = iota // a client's, whose response the cache hopes to store
	Bypass                  // a client's read that can't be cached
	Other                   // neither GET, HEAD nor a write, or for no route: only its route's limit holds it
	Write                   // it is counted, and never waits or is refused
	Background              // a refresh or a pin
	WarmUp                  // background too, but an operator's own doing, so the switch doesn't stop it
)

// A Call asks for the origin.
type Call struct {
	Class Class
	Limit *limit.Route
	Route string // for the log
	Page  Page

	// WasCacheable says of a Bypass that its like have been cached. An origin in
	// trouble often answers so that nothing can be, and must not lose its limit for that.
	WasCacheable bool
	// Nested says that a handler made the request. Waiting for the route's limit,
	// it might wait for that handler's own place.
	Nested bool
	NoWait bool

	Client    func() Client
	Allowance *fleet.Allowance
}

// A Client is who caused a call.
type Client struct {
	Name    string // from Origin.Client, which may not know
	Address string // of its connection
}

// hash is the same on every instance. Unnamed clients are told apart by connection.
func (c Client) hash() uint64 {
	sum := sha256.Sum256([]byte(cmp.Or(c.Name, c.Address)))
	return binary.BigEndian.Uint64(sum[:])
}

// turn returns whom the client takes turns as, in a queue. Unnamed clients go by
// address, and on IPv6 by network, since one of them can open many connections.
func (c Client) turn() uint64 {
	peer, err := netip.ParseAddrPort(c.Address)
	if c.Name != "" || err != nil {
		return maphash.String(seed, cmp.Or(c.Name, c.Address))
	}
	ip := peer.Addr().Unmap()
	network, _ := ip.Prefix(min(ip.BitLen(), 64)) // the length is valid for either family
	return maphash.Comparable(seed, network.Addr().As16())
}

// A Refusal says why a call got no ticket.
type Refusal struct {
	Cause      Cause
	RetryAfter time.Duration // for OverBudget
}

// A Cause of a refusal.
type Cause uint8

// The causes.
const (
	SwitchedOff Cause = iota + 1 // the switch keeps it out
	OverBudget                   // its client has spent its budget
	Busy                         // the origin has no room
	Cancelled                    // its context ended while it waited
)

// Admit returns a ticket for the call, or nil and why not.
func (o *Origin) Admit(ctx context.Context, c Call) (*Ticket, Refusal) {
	if o.ClientBudget > 0 || o.Switch.Share() < 1 { // then it is asked more than once
		c.Client = sync.OnceValue(c.Client)
	}
	if !o.Switch.Allows(c) {
		return nil, Refusal{Cause: SwitchedOff}
	}
	if wait, spent := o.charge(c); spent {
		return nil, Refusal{OverBudget, wait}
	}
	switch ticket := o.enter(ctx, c); {
	case ticket != nil:
		return ticket, Refusal{}
	case ctx.Err() != nil:
		return nil, Refusal{Cause: Cancelled}
	case c.Class < Background:
		o.count(true)
		if o.shedLog.Allow(o.Clock.Now()) {
			o.Logger.Warn("seawall: the origin is at its limit; misses get a degraded answer", "route", c.Route)
		}
	}
	return nil, Refusal{Cause: Busy}
}

// enter waits for the route's own limit and then at the user's gate, so that a
// route which is held back takes nothing from the others.
func (o *Origin) enter(ctx context.Context, c Call) *Ticket {
	began, wait := o.Clock.Now(), o.MaxWait
	if c.Class >= Background {
		wait = backgroundWait
	}
	if c.NoWait {
		wait = 0
	}
	place, err := c.Limit.Acquire(ctx, o.request(c, wait))
	if err != nil {
		return nil
	}
	ticket := &Ticket{origin: o, route: place}
	if c.Class == Write || c.Class == Other {
		return ticket
	}

	g, enter := o.fills, o.fills.Enter
	if c.Class == Bypass {
		g, enter = o.bypasses, o.bypasses.Enter
	} else if c.Class >= Background {
		enter = g.Yield
	}
	var shared gate.Shared
	if g.Limited() {
		place.Pause()
		wait, shared = wait-o.Clock.Now().Sub(began), counters{o.Fleet, c.Allowance}
	}
	if !enter(ctx, wait, shared) {
		ticket.Return()
		return nil
	}
	ticket.gate = g
	return ticket
}

// usersLimit returns the user's limit on a class of calls: zero for none, and negative if the routes' own are off too.
func (o *Origin) usersLimit(class Class) int {
	switch class {
	case Bypass:
		return o.MaxBypass
	case Other:
		return min(o.MaxBypass, 0)
	}
	return o.MaxConcurrent
}

// request returns the call as its route's limit sees it.
func (o *Origin) request(c Call, wait time.Duration) limit.Request {
	switch {
	case c.Class == Write, c.Nested, o.usersLimit(c.Class) < 0:
		return limit.Request{Class: limit.Exempt}
	case c.Class >= Background:
		return limit.Request{Class: limit.Background, MaxWait: wait}
	}
	r := limit.Request{Class: limit.Unknown, Known: o.pages.Has(maphash.Comparable(seed, c.Page)), Client: c.Client().turn(), MaxWait: wait}
	if c.Class != Fill && (!c.WasCacheable || o.usersLimit(c.Class) > 0) {
		r.Class = limit.Uncacheable
	} else if r.Known {
		r.Class = limit.Known
	}
	return r
}

// count notes a call that has ended or found no room, for the ramp to judge by.
func (o *Origin) count(troubled bool) {
	o.calls.Add(1)
	if troubled {
		o.troubles.Add(1)
	}
}

// Tally returns how many calls have ended or found no room, and how many of
// those met an origin that was failing, overloaded or full.
func (o *Origin) Tally() (calls, troubles uint64) {
	troubles = o.troubles.Load() // first, so that it is never the greater
	return o.calls.Load(), troubles
}

// charge counts a call against its client's budget.
func (o *Origin) charge(c Call) (wait time.Duration, spent bool) {
	const buckets = 1 << 18 // bounds the keys in Redis; clients who collide share a budget
	if o.ClientBudget <= 0 || c.Class >= Other {
		return 0, false
	}
	client := c.Client()
	if client.Name == "" {
		return 0, false
	}
	window := gate.Window{Limit: int64(o.ClientBudget), Period: time.Minute}
	grant := o.budgets.Take(counters{o.Fleet, c.Allowance}, strconv.FormatUint(client.hash()%buckets, 36), 1, window, window)
	return min(time.Until(grant.Reset), window.Period), grant.Calls == 0
}

// HasRoom reports whether the origin is open and well, and can be given work that nobody needs.
func (o *Origin) HasRoom() bool { return o.Switch.Share() == 1 && o.limits.Healthy() }

// Load returns how many fills hold a ticket, and how many wait for one.
func (o *Origin) Load() (inFlight, queued int) { return o.fills.Load() }

// counters implements gate.Shared, within one request's time with Redis.
type counters struct {
	fleet.Members
	allowance *fleet.Allowance
}

func (c counters) Count(name string, n int64, rate limiter.Rate) (limiter.Context, error) {
	return c.Members.Count(c.allowance, name, n, rate)
}
