// Package capture runs a handler once, and returns what it did as a value. It
// stores nothing, and decides nothing: its caller says whether the response is
// held back from the client or flows to it.
package capture

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
)

// A Handler is the rest of a request's chain.
type Handler func(http.ResponseWriter, *http.Request) Unwritten

// Unwritten is what a handler left for its framework to write. It has the
// fields of core.Unwritten, where they are described.
type Unwritten struct {
	Status       int
	ReplayData   []byte
	IsError      bool
	Unrepeatable bool
}

// A Response is what a handler did. Nothing in it is changed afterwards.
type Response struct {
	Status int
	Fields entry.Fields // the changes to the header, as they were when the response started
	Header http.Header  // the whole header as the handler saw it, with outer middleware's values
	Body   []byte       // nil once it has flowed through or been dropped
	notes.Notes

	// Written is false if the framework is still to write the response, in
	// which case Status is what it is expected to write.
	Written   bool
	Unwritten Unwritten

	// Broken reports that the handler's context ended, or that it tried to turn
	// a started response into a server error, as http.Error does after a
	// template has failed half way.
	Broken   bool
	Trailers bool
}

// Run calls handler with the Recorder as its writer. The caller must own request,
// whose context gets the Book. If the handler panics, the Recorder
// has stopped using the client's writer when the panic leaves Run.
func (r *Recorder) Run(handler Handler, request *http.Request) Response {
	returned := false
	defer func() {
		if !returned {
			r.pump.running.Wait()
		}
	}()
	ctx, including := request.Context(), notes.Of(request)
	*request = *request.WithContext(notes.With(ctx, &r.book))
	left := handler(r, request)
	returned = true

	response := r.SoFar()
	response.Unwritten, response.Trailers = left, r.hasTrailers()
	including.Add(response.Notes) // this may be a subrequest, whose response is part of another
	response.Broken = response.Broken || ctx.Err() != nil
	switch {
	case response.Written:
	case left.IsError:
		response.Status = cmp.Or(left.Status, http.StatusInternalServerError)
	case slices.ContainsFunc(response.Fields, describesBody):
		// A handler that described an empty body has left nothing to render.
		response.Status, response.Written, response.Unwritten = cmp.Or(left.Status, http.StatusOK), true, Unwritten{}
	default:
		response.Status = cmp.Or(left.Status, http.StatusOK)
	}
	return response
}

func describesBody(f entry.Field) bool {
	return f.Name == "Content-Length" || f.Name == "Etag" || f.Name == "Last-Modified"
}
