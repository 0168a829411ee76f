// Package core is a response cache whose purpose is that the database
// survives: a scan for what doesn't exist, the expiry of a hot key, a mass
// expiry and the loss of Redis all reach the origin as a bounded load.
//
// Make one [Cache], and mount it on routes with a [Policy], through package
// ginmw, echomw or nethttpmw:
//
//	cache, err := core.New(core.Options{Redis: rdb, Namespace: "shop-production"})
//	...
//	r.GET("/products/:id", ginmw.New(cache, core.Policy{TTL: time.Minute, Public: true}), product)
//
// In every options struct, zero means the default. Where something can be
// turned off, a negative number or duration does that.
//
// [Mount], [Call], [Downstream], [Unwritten], [Result] and [ContextKey] are for
// writing adapters. Apps don't need them.
package core
