package core

import (
	"net/http"

	"github.com/seawall/seawall/core/internal/key"
	"github.com/seawall/seawall/core/internal/notes"
)

// ContextKey is where an adapter keeps the handler's context, if its
// framework's own context type can be passed to Tag but looks up only strings.
const ContextKey = notes.ContextKey

// A Call is one request, as an adapter sees it.
type Call struct {
	Writer  http.ResponseWriter
	Request *http.Request

	Pattern   string // the matched route, if the framework tells
	Unmatched bool   // the framework knows that no route matches
	Skip      bool   // the app wants it left alone

	Scoped bool // Scope is set, and replaces Policy.Scope
	Scope  string

	// Framework, if set, says which scheme the handler will take the request to
	// have. That depends on whether the framework trusts the peer as a proxy.
	Framework interface{ Scheme() string }

	body *key.Body // of a read that has one, once Serve has found that out
	lot  uint32    // random: whether a hit is audited depends on it
}

// hasUnkeyedBody reports whether the call has a body that is no part of its key.
func (c *Call) hasUnkeyedBody() bool {
	r := c.Request
	return c.body == nil && (r.ContentLength > 0 || r.ContentLength < 0 && r.ProtoMajor < 3)
}

// fromProxy reports whether the app can be expected to believe the call's forwarding headers.
func (c *Call) fromProxy() bool {
	if r := c.Request; c.Framework != nil && r.TLS == nil && r.Header.Get("X-Forwarded-Proto") == "https" {
		return c.Framework.Scheme() == "https"
	}
	return key.PrivatePeer(c.Request)
}

// Downstream is what only a miss needs. Making it allocates, so it is no part of Call.
type Downstream struct {
	// Next runs the rest of the chain with the given writer and request.
	Next func(http.ResponseWriter, *http.Request) Unwritten

	// Exists and Fallback replace the policy's, if set.
	Exists   func(*http.Request) bool
	Fallback http.Handler
}

// Unwritten is what a handler left for its framework to write, as gin's
// c.Status(404) does, or an error returned on echo. The zero value is nothing.
type Unwritten struct {
	// Status is the status that the framework is expected to write.
	Status int
	// ReplayData is what else the adapter needs to end another request in the
	// same way. The cache stores it, and gives it back with each hit.
	ReplayData []byte
	// IsError says that the handler reported an error for outer middleware to
	// render, so Status is a guess, or zero.
	IsError bool
	// Unrepeatable says that the same writes, Status and ReplayData would not
	// give another client the same response.
	Unrepeatable bool
}

// A Result is what Serve leaves to the adapter.
type Result struct {
	// FromHandler says that this request's own handler gave the answer, so its
	// errors stand. Otherwise the adapter drops them, and ends the chain.
	FromHandler bool
	// Unwritten, unless it is zero, is for the adapter to write.
	Unwritten Unwritten

	rendered func(status int)
}

// Rendered tells the cache that Unwritten has been written, with this status.
// It lets the cache see the real status and header before it shares anything.
func (r Result) Rendered(status int) {
	if r.rendered != nil {
		r.rendered(status)
	}
}

// TrustsPrivateProxies tells the cache that the framework believes
// X-Forwarded-Proto only from a private address. Background requests that carry
// a proxy's headers then come from one.
func (m *Mount) TrustsPrivateProxies() { m.cache.pool.PrivateProxies.Store(true) }
