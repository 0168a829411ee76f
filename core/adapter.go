package core

import "net/http"

// ContextKey is where an adapter keeps the handler's context, if its
// framework's own context type can be passed to Tag but looks up only strings.
const ContextKey = "github.com/seawall/seawall"

// A Call is one request, as an adapter sees it.
type Call struct {
	Writer  http.ResponseWriter
	Request *http.Request

	Pattern   string // the matched route, if the framework tells
	Unmatched bool   // the framework knows that no route matches
	Skip      bool   // the app wants it left alone

	Scoped bool // Scope is set, and replaces Policy.Scope
	Scope  string
}

// Downstream is what only a miss needs. Making it allocates, so it is no part of Call.
type Downstream struct {
	// Next runs the rest of the chain with the given writer and request.
	Next func(http.ResponseWriter, *http.Request) Ending

	// Exists and Fallback replace the policy's, if set.
	Exists   func(*http.Request) bool
	Fallback http.Handler
}

// An Ending is what a handler did other than write. The zero value is nothing.
type Ending struct {
	// Status is that of a response which the handler left for the framework to write.
	Status int
	// Note is what else the adapter needs to end another request in the same way.
	Note []byte
	// Erred says that the handler reported an error for outer middleware to
	// render, so Status is a guess, or zero.
	Erred bool
	// Unrepeatable says that the same writes, Status and Note would not give
	// another client the same response.
	Unrepeatable bool
}

// A Result is what Serve leaves to the adapter.
type Result struct {
	// Own says that the answer is from this request's own handler, whose errors
	// therefore stand. Otherwise the adapter drops them, and ends the chain.
	Own bool
	// Ending, unless it is zero, is for the adapter to carry out.
	Ending Ending

	settle func(status int)
}

// Rendered tells the cache that an Ending has been written, with this status.
// It lets the cache see the real status and header before it shares anything.
func (r Result) Rendered(status int) {
	if r.settle != nil {
		r.settle(status)
	}
}
