// Package ginmw mounts a seawall cache on gin.
package ginmw

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
)

// Config is a policy with hooks that take gin's context. Scope, Exists and
// Fallback replace the policy's.
type Config struct {
	Policy core.Policy

	// Skip leaves a request alone. Default: none is skipped.
	Skip     func(*gin.Context) bool
	Scope    func(*gin.Context) string
	Exists   func(*gin.Context) bool
	Fallback gin.HandlerFunc
}

// New returns middleware that caches under the policy p. It panics if p is invalid.
func New(c *core.Cache, p core.Policy) gin.HandlerFunc {
	return NewWithConfig(c, Config{Policy: p})
}

// NewWithConfig is New with hooks.
func NewWithConfig(cache *core.Cache, cfg Config) gin.HandlerFunc {
	if cfg.Scope != nil {
		cfg.Policy.Scope = func(*http.Request) string { return "" } // each call brings its own
	}
	mount := cache.Mount(cfg.Policy)
	return func(c *gin.Context) {
		var call core.Call // a literal would be built, and then copied
		call.Writer, call.Request, call.Pattern = c.Writer, c.Request, c.FullPath()
		call.Unmatched, call.Skip = call.Pattern == "", cfg.Skip != nil && cfg.Skip(c)
		if cfg.Scope != nil && !call.Skip {
			call.Scoped, call.Scope = true, cfg.Scope(c)
		}
		if mount.Hit(&call) {
			c.Abort()
		} else {
			serve(c, mount, &call, &cfg)
		}
	}
}

func serve(c *gin.Context, mount *core.Mount, call *core.Call, cfg *Config) {
	down := core.Downstream{Next: func(w http.ResponseWriter, r *http.Request) core.Unwritten { return next(c, w, r) }}
	if cfg.Exists != nil {
		down.Exists = func(r *http.Request) bool {
			defer func(own *http.Request) { c.Request = own }(c.Request)
			c.Request = r
			return cfg.Exists(c)
		}
	}
	if cfg.Fallback != nil {
		down.Fallback = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cfg.Fallback(c) })
	}

	errors := len(c.Errors)
	result := mount.Serve(call, down)
	if !result.FromHandler {
		c.Errors = c.Errors[:min(errors, len(c.Errors))]
		c.Abort()
	}
	left := result.Unwritten
	if left.Status != 0 {
		c.Writer.WriteHeader(left.Status)
		if len(left.ReplayData) > 0 {
			c.Writer.WriteHeaderNow()
		}
	}
	if left.IsError {
		c.Writer = &watcher{c.Writer, result}
	} else {
		result.Rendered(left.Status)
	}
}

// headerCommitted is the ReplayData of a handler that had gin commit its header
// with no body, as AbortWithStatus does. Any data that isn't empty says so.
var headerCommitted = []byte{1}

// next runs the rest of the chain on w and r.
func next(c *gin.Context, w http.ResponseWriter, r *http.Request) core.Unwritten {
	outer, request := c.Writer, c.Request
	c.Request = r
	defer func() {
		if c.Request == r {
			c.Request = request
		}
	}()
	if w == http.ResponseWriter(outer) {
		c.Next()
		return core.Unwritten{}
	}

	inner := &writer{ResponseWriter: outer, to: w, ctx: r.Context(), status: outer.Status(), size: -1}
	c.Writer = inner
	defer func() { c.Writer = outer }() // or recovery would write its 500 to nobody
	c.Set(core.ContextKey, r.Context())
	route, errors, keys := c.FullPath(), len(c.Errors), len(c.Keys)
	c.Next()

	failed := len(c.Errors) > errors
	switch {
	case c.FullPath() != route || !inner.started && outer.Written(): // HandleContext went round the cache
		return core.Unwritten{Status: outer.Status(), Unrepeatable: true}
	case inner.started:
		return core.Unwritten{Unrepeatable: failed}
	case inner.Written():
		return core.Unwritten{Status: inner.status, ReplayData: headerCommitted, Unrepeatable: failed}
	case failed && inner.status == http.StatusOK:
		return core.Unwritten{IsError: true, Unrepeatable: true}
	}
	// Outer middleware may yet build the response from what the handler left in c.
	handsOver := len(c.Keys) > keys || inner.status == http.StatusOK && len(c.Keys) > 1
	return core.Unwritten{Status: inner.status, IsError: failed, Unrepeatable: failed || handsOver}
}
