// Package record stands between a handler and its client: it holds the
// response back and keeps a copy, until its owner says to let it through.
package record

import (
	"bufio"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/rfc"
)

// A Mode is what a Recorder does with the body.
type Mode uint8

// The modes. For Tee and Pass the owner has sent the header.
const (
	Hold Mode = iota // keep it, and send nothing
	Tee              // keep it, and send it without ever waiting for the client
	Pass             // send it, and keep nothing
	Drop             // neither
)

// An Event is a moment at which the mode may change.
type Event uint8

// The events.
const (
	Started    Event = iota // the status and header are final
	Flushed                 // the handler flushed a response that is being kept
	Overflowed              // the body is over the limit: Hold and Tee are no options
	Hijacked                // the handler takes the connection: nor are they here
)

// A Recorder is the http.ResponseWriter that a handler gets.
type Recorder struct {
	Status int          // zero until the response has started
	Fields entry.Fields // as they were when it started
	Body   []byte       // while the mode is Hold or Tee
	Mode   Mode
	// Recanted reports that the handler tried to turn a started response into
	// a server error, as http.Error does after a template has failed half way.
	Recanted bool

	client        http.ResponseWriter
	outer, header http.Header
	limit         int64
	decide        func(Event) Mode
	pump          pump
}

// New returns a Recorder in front of client that keeps up to limit bytes, and
// asks decide what to do at each event.
func New(client http.ResponseWriter, limit int64, decide func(Event) Mode) *Recorder {
	// Handlers read what outer middleware set, so they start from a copy of it.
	outer := client.Header().Clone()
	return &Recorder{client: client, outer: outer, header: maps.Clone(outer), limit: limit, decide: decide}
}

// Header returns the handler's own header map.
func (r *Recorder) Header() http.Header { return r.header }

// WriteHeader starts the response, or forwards an informational one.
func (r *Recorder) WriteHeader(status int) {
	switch {
	case r.Status != 0:
		r.Recanted = r.Recanted || status >= http.StatusInternalServerError
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		r.inform(status)
	default:
		r.Settle(status)
		r.ask(Started)
	}
}

// Settle fixes the status and header of a response that was never started.
func (r *Recorder) Settle(status int) {
	r.Status, r.Fields = status, entry.Diff(r.outer, r.header)
}

// inform sends a 1xx response on the connection's own writer: the frameworks'
// writers would take its status as the final one.
func (r *Recorder) inform(status int) {
	w := r.client
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		w = wrapper.Unwrap()
	}
	h := w.Header()
	saved := maps.Clone(h)
	maps.Copy(h, r.header)
	w.WriteHeader(status)
	clear(h)
	maps.Copy(h, saved)
}

// ask changes the mode, and deals with the bytes kept so far.
func (r *Recorder) ask(event Event) {
	r.Mode = r.decide(event)
	switch r.Mode {
	case Pass:
		r.pump.finish(r.client, r.Body)
		r.Body = nil
	case Drop:
		r.Body = nil
	}
}

// Write takes part of the body.
func (r *Recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(p) > 0 && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified) {
		return 0, http.ErrBodyNotAllowed
	}
	if r.Mode <= Tee && int64(len(r.Body)+len(p)) > r.limit {
		r.ask(Overflowed)
	}
	switch r.Mode {
	case Pass:
		return r.client.Write(p)
	case Hold, Tee:
		if need := len(r.Body) + len(p); need > cap(r.Body) {
			r.Body = slices.Grow(slices.Clip(r.Body), int(min(int64(need+len(r.Body)), r.limit))-len(r.Body))
		}
		r.Body = append(r.Body, p...)
	}
	return len(p), nil
}

// Flush implements http.Flusher.
func (r *Recorder) Flush() { _ = r.FlushError() }

// FlushError sends what has been written, for http.ResponseController.
func (r *Recorder) FlushError() error {
	r.WriteHeader(http.StatusOK)
	if r.Mode <= Tee {
		r.ask(Flushed)
	}
	switch r.Mode {
	case Tee:
		r.pump.offer(r.client, r.Body)
	case Pass:
		return http.NewResponseController(r.client).Flush()
	}
	return nil
}

// Hijack implements http.Hijacker.
func (r *Recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if r.Mode <= Tee {
		r.ask(Hijacked)
	}
	if r.Mode == Drop {
		return nil, nil, errors.New("seawall: the response has been replaced")
	}
	return http.NewResponseController(r.client).Hijack()
}

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (r *Recorder) Unwrap() http.ResponseWriter { return r.client }

// HasTrailers reports whether the handler announced or set trailers.
func (r *Recorder) HasTrailers() bool {
	for name := range r.header {
		if name == "Trailer" || strings.HasPrefix(name, http.TrailerPrefix) {
			return true
		}
	}
	return false
}

// Finish sends the rest of the body, and the trailers. The owner has sent the header.
func (r *Recorder) Finish() {
	if r.Mode == Drop {
		return
	}
	r.pump.finish(r.client, r.Body)
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) || rfc.HasMember(r.header["Trailer"], name) {
			r.client.Header()[name] = values
		}
	}
}

// Stop waits until the Recorder no longer uses the client's writer.
func (r *Recorder) Stop() { r.pump.running.Wait() }
