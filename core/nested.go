package core

import (
	"maps"
	"net/http"

	"github.com/seawall/seawall/core/internal/memory"
	"github.com/seawall/seawall/core/internal/record"
)

// When a request passes two mounts, the inner one decides. The outer one can't
// know that until it has called the chain, so it steps aside then, and passes
// later requests straight through. A mount's depth is part of its keys: were
// the outer one to find the inner one's entry, it would skip what lies between.

// takeOver has the fill that called this mount step aside, if there is one. It
// reports whether that fill had hidden credentials from the middleware between.
func (x *exchange) takeOver() (hadHidden bool) {
	outer := markOf(x.Request).fill
	if outer == nil || outer.cache != x.cache || outer.Request.RequestURI != x.Request.RequestURI ||
		!outer.running.CompareAndSwap(true, false) {
		return false
	}
	outer.stepAside(x)

	r := x.Request.WithContext(x.Request.Context())
	r.Header = maps.Clone(r.Header)
	for name, values := range outer.hidden.header {
		if r.Header[name] = values; values == nil {
			delete(r.Header, name)
		}
	}
	if outer.hidden.tls != nil {
		r.TLS = outer.hidden.tls
	}
	x.Request = r
	return outer.hidden.credentials
}

func (f *fill) stepAside(inner *exchange) {
	f.aside = true
	if f.primary != "" {
		f.cache.memory.Note(f.primary, memory.Delegated)
	}
	if inner.Pattern != "" && inner.Pattern == f.Pattern && inner.Request.URL.Path == f.Request.URL.Path {
		f.route.delegated.Or(1 << f.depth)
	}
	f.countCall(0)
	f.stopTimers()
	f.freeWaiters(again, 0)
}

// delegated reports whether the route is known to have a mount further in.
func (x *exchange) delegated() bool { return x.route.delegated.Load()&(1<<x.depth) != 0 }

// relay is decide for a fill that has stepped aside.
func (f *fill) relay(event record.Event) record.Mode {
	if event == record.Started {
		f.rec.Fields.Apply(f.Writer.Header())
		f.Writer.WriteHeader(f.rec.Status)
	}
	return record.Pass
}

// relayEnd is conclude for a fill that has stepped aside.
func (f *fill) relayEnd(end Ending) Result {
	if f.rec.Status == 0 {
		f.rec.Settle(http.StatusOK)
		f.rec.Fields.Apply(f.Writer.Header())
	}
	f.rec.Finish()
	return Result{Own: true, Ending: end}
}
