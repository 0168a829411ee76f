package core

import (
	"context"
	"io"
	"net/http"
)

// A mark is what the cache attaches to the requests that it makes or passes on.
//
// It travels as the body of Request.Response, which servers never set and
// handlers never read. No client can forge that, and unlike a context value it
// survives middleware that replaces the context.
type mark struct {
	io.ReadCloser
	job    *job      // the request is a background one, or made from one
	depth  uint8     // how many mounts it has passed
	fill   *fill     // the last of them is recording
	asking *exchange // it is being shown to Policy.Exists
}

func markOf(r *http.Request) mark {
	if r.Response == nil {
		return mark{}
	}
	m, _ := r.Response.Body.(mark)
	return m
}

// marked returns a shallow copy of r with a mark and a context.
func marked(ctx context.Context, r *http.Request, m mark) *http.Request {
	m.ReadCloser = http.NoBody
	r = r.WithContext(ctx)
	r.Response = &http.Response{Body: m}
	return r
}

// onward returns the copy of the request that goes down the chain.
func (x *exchange) onward(ctx context.Context, f *fill) *http.Request {
	m := markOf(x.Request)
	return marked(ctx, x.Request, mark{job: m.job, depth: m.depth + 1, fill: f})
}

// callNext runs the rest of the chain on a request from onward.
func (x *exchange) callNext(w http.ResponseWriter, r *http.Request) Ending {
	// Outer middleware reads these from its own request, and the server removes the form's files.
	defer func() {
		if own := x.Request; r.Pattern != own.Pattern {
			own.Pattern = r.Pattern
		}
		if own := x.Request; own.PostForm == nil && r.PostForm != nil || own.MultipartForm != r.MultipartForm {
			own.Form, own.PostForm, own.MultipartForm = r.Form, r.PostForm, r.MultipartForm
		}
	}()
	return x.Next(w, r)
}

// passThrough calls the handler with nothing in between.
func (x *exchange) passThrough() Result {
	return Result{Own: true, Ending: x.callNext(x.Writer, x.onward(x.Request.Context(), nil))}
}
