package core

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ulule/limiter/v3"

	"github.com/seawall/seawall/core/internal/fleet"
	"github.com/seawall/seawall/core/internal/gate"
	"github.com/seawall/seawall/core/internal/meter"
	"github.com/seawall/seawall/core/internal/why"
)

// origin is the state behind Origin's limits.
type origin struct {
	Origin
	fills, bypasses *gate.Gate
	budgets         *gate.Quota
	share           atomic.Uint64 // a float64
	quiet           atomic.Int64  // a clock.Time until which shedding is not logged again
}

func newOrigin(o Origin) *origin {
	g := &origin{Origin: o, fills: gate.New(o.MaxConcurrent, o.Rate), bypasses: gate.New(o.MaxBypass, 0), budgets: gate.NewQuota()}
	g.share.Store(math.Float64bits(1))
	return g
}

func (o *origin) currentShare() float64 { return math.Float64frombits(o.share.Load()) }

// client returns a hash of who sent r, and whether the app has said who that is.
func (o *origin) client(r *http.Request) (hash uint64, named bool) {
	name := ""
	if o.Client != nil {
		name = o.Client(r)
	}
	if named = name != ""; !named {
		name = r.RemoteAddr
	}
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:]), named
}

// forward calls the handler, if the origin's limits allow. A reason says that
// the response is not to be stored.
func (x *exchange) forward(cl *claim, w way, reason why.Reason) Result {
	if x.wishes.OnlyIfCached {
		return x.refuse(meter.Shed, http.StatusGatewayTimeout, "only-if-cached")
	}
	if w != ungated && !x.inShare() {
		return x.degrade()
	}
	if wait, spent := x.overBudget(); spent {
		cl.release(landing{verdict: excused})
		return x.limited(wait)
	}
	if !x.enter(cl, w) {
		return x.degrade()
	}
	return x.newFill(cl, w, reason).run()
}

// inShare reports whether the switch lets this request's miss through.
func (x *exchange) inShare() bool {
	o := x.cache.origin
	switch share := o.currentShare(); {
	case share == 1:
		return true
	case x.job != nil:
		return share > 0 || x.job.kind == warmJob // an operator's own doing
	default:
		hash, _ := o.client(x.Request)
		return float64(hash>>32) < share*(1<<32)
	}
}

// overBudget charges the request's client for a call.
func (x *exchange) overBudget() (wait time.Duration, spent bool) {
	const buckets = 1 << 18 // bounds the keys in Redis; clients who collide share a budget
	o := x.cache.origin
	if o.ClientBudget <= 0 || x.job != nil {
		return 0, false
	}
	hash, named := o.client(x.Request)
	if !named {
		return 0, false
	}
	window := gate.Window{Limit: int64(o.ClientBudget), Period: time.Minute}
	grant := o.budgets.Take(counters{x}, strconv.FormatUint(hash%buckets, 36), 1, window, window)
	return min(time.Until(grant.Reset), window.Period), grant.Calls == 0
}

// enter takes a slot for the claim.
func (x *exchange) enter(cl *claim, w way) bool {
	o := x.cache.origin
	g, wait := o.fills, o.MaxWait
	if w == ungated {
		g = o.bypasses
	}
	if x.hasBackup() {
		wait = 0
	}
	ctx := x.Request.Context()
	if w == together {
		var cancel context.CancelFunc
		ctx, cancel = x.detached()
		defer cancel()
	}

	if x.job != nil {
		// Clients may be waiting for this key, so the claim is given up now and then.
		briefly, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
		if !g.Yield(briefly, counters{x}) {
			x.job.postpone()
			return false
		}
	} else if !g.Enter(ctx, wait, counters{x}) {
		if ctx.Err() == nil { // else the deadline was only this request's
			cl.release(landing{verdict: shed, copy: x.copy, key: x.key, signpost: x.signpost})
			x.logShedding()
		}
		return false
	}
	cl.leave = g.Leave
	return true
}

func (x *exchange) logShedding() {
	if c := x.cache; c.everyMinute(&c.origin.quiet) {
		c.log.Warn("seawall: the origin is at its limit; misses get a degraded answer", "route", x.route.label)
	}
}

// counters implements gate.Shared, within one request's time with Redis.
type counters struct{ x *exchange }

func (s counters) Count(name string, n int64, rate limiter.Rate) (limiter.Context, error) {
	if s.x.cache.fleet == nil {
		return limiter.Context{}, fleet.ErrAway
	}
	return s.x.cache.fleet.Count(&s.x.allowance, name, n, rate)
}

func (s counters) Instances() int {
	if s.x.cache.fleet == nil {
		return 1
	}
	return s.x.cache.fleet.Instances()
}
