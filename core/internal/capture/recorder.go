package capture

import (
	"bufio"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/seawall/seawall/core/internal/buffers"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/notes"
	"github.com/seawall/seawall/core/internal/rfc"
)

// SlowClient is how long a write takes before its client is taken to be setting the pace.
const SlowClient = 5 * time.Millisecond

// A Mode is what a Recorder does with the body.
type Mode uint8

// The modes. Before it chooses Tee, Copy or Pass, the caller sends the header.
const (
	Hold Mode = iota // keep it, and send nothing
	Tee              // keep it, and send it without ever waiting for the client
	Copy             // keep it, and send it as it comes
	Pass             // send it, and keep nothing
	Drop             // neither
)

// An Event is a moment at which the mode may change.
type Event uint8

// The events. From Overflowed on, the mode must be Pass or Drop.
const (
	Started    Event = iota // the status and header are final
	Flushed                 // the handler flushed a response that is being kept
	Overflowed              // the body is over the limit
	Starved                 // the budget has no room for it
	Hijacked                // the handler takes the connection
)

// A Recorder is the http.ResponseWriter that a handler gets.
type Recorder struct {
	client        http.ResponseWriter
	outer, header http.Header
	limit         int64
	budget        *buffers.Budget
	decide        func(Event, Response) Mode

	status    int // zero until the response has started
	fields    entry.Fields
	lateError bool
	body      []byte
	charged   int // bytes of the budget
	mode      Mode
	pump      pump
	blocked   func() // see WhenBlocked
	book      notes.Book
}

// New returns a Recorder in front of client that keeps up to limit bytes, until
// Close. At each event it shows decide the response so far, and asks for the mode.
func New(client http.ResponseWriter, limit int64, budget *buffers.Budget, decide func(Event, Response) Mode) *Recorder {
	// Handlers read what outer middleware set, so they start from a copy of it.
	r := &Recorder{client: client, header: http.Header{}, limit: limit, budget: budget, decide: decide}
	if outer := client.Header(); len(outer) > 0 {
		r.outer = outer.Clone()
		maps.Copy(r.header, r.outer)
	}
	return r
}

// SoFar returns what the handler has done up to now. Until it has started its
// response, the status is zero.
func (r *Recorder) SoFar() Response {
	response := Response{
		Status: r.status, Fields: r.fields, Header: r.header, Body: r.body,
		Notes: r.book.Read(), Written: r.status != 0, Broken: r.lateError,
	}
	if !response.Written {
		response.Fields = entry.Diff(r.outer, r.header)
	}
	return response
}

// Book returns what takes the handler's notes.
func (r *Recorder) Book() *notes.Book { return &r.book }

// Started reports whether the handler has fixed its status and header.
func (r *Recorder) Started() bool { return r.status != 0 }

// Header returns the handler's own header map.
func (r *Recorder) Header() http.Header { return r.header }

// WriteHeader starts the response, or forwards an informational one.
func (r *Recorder) WriteHeader(status int) {
	switch {
	case r.status != 0:
		r.lateError = r.lateError || status >= http.StatusInternalServerError
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		r.inform(status)
	default:
		r.status, r.fields = status, entry.Diff(r.outer, r.header)
		r.ask(Started)
	}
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
	sent := r.mode == Copy
	r.mode = r.decide(event, r.SoFar())
	if r.mode == Pass && !sent {
		defer r.watchWrite()()
		r.pump.finish(r.client, r.body)
	}
	if !r.keeps() {
		r.Close()
	}
}

// Limit lowers the most bytes that are kept.
func (r *Recorder) Limit(n int64) { r.limit = min(r.limit, n) }

// WhenBlocked has do called, on another goroutine, whenever a response that
// flows through keeps the handler waiting for its client.
func (r *Recorder) WhenBlocked(do func()) { r.blocked = do }

// watchWrite returns what to call at the end of a write to the client.
func (r *Recorder) watchWrite() (stop func() bool) {
	if r.blocked == nil {
		return func() bool { return false }
	}
	return time.AfterFunc(SlowClient, r.blocked).Stop
}

// Close lets go of the body.
func (r *Recorder) Close() {
	r.budget.Resize(r.charged, 0)
	r.body, r.charged = nil, 0
}

func (r *Recorder) keeps() bool { return r.mode < Pass }

// Flowed reports whether the body has not been kept.
func (r *Recorder) Flowed() bool { return !r.keeps() }

// Write takes part of the body.
func (r *Recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(p) > 0 && (r.status == http.StatusNoContent || r.status == http.StatusNotModified) {
		return 0, http.ErrBodyNotAllowed
	}
	if r.keeps() {
		r.makeRoom(len(r.body) + len(p))
	}
	switch r.mode {
	case Pass:
		defer r.watchWrite()()
		return r.client.Write(p)
	case Hold, Tee:
		r.body = append(r.body, p...)
	case Copy:
		r.body = append(r.body, p...)
		return r.client.Write(p)
	}
	return len(p), nil
}

// makeRoom grows the body's buffer to need bytes, or else has the mode changed.
func (r *Recorder) makeRoom(need int) {
	switch size := int(min(int64(need+len(r.body)), r.limit)); {
	case int64(need) > r.limit:
		r.ask(Overflowed)
	case need <= cap(r.body):
	case r.budget.Resize(r.charged, size):
		r.body, r.charged = slices.Grow(slices.Clip(r.body), size-len(r.body)), size
	default:
		r.ask(Starved)
	}
}

// Flush implements http.Flusher.
func (r *Recorder) Flush() { _ = r.FlushError() }

// FlushError sends what has been written, for http.ResponseController.
func (r *Recorder) FlushError() error {
	r.WriteHeader(http.StatusOK)
	if r.keeps() {
		r.ask(Flushed)
	}
	switch r.mode {
	case Tee:
		r.pump.offer(r.client, r.body)
	case Copy, Pass:
		return http.NewResponseController(r.client).Flush()
	}
	return nil
}

// Hijack implements http.Hijacker.
func (r *Recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if r.keeps() {
		r.ask(Hijacked)
	}
	if r.status == 0 {
		r.status = http.StatusSwitchingProtocols
	}
	if r.mode == Drop {
		return nil, nil, errors.New("seawall: the response has been replaced")
	}
	return http.NewResponseController(r.client).Hijack()
}

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (r *Recorder) Unwrap() http.ResponseWriter { return r.client }

func (r *Recorder) hasTrailers() bool {
	for name := range r.header {
		if name == "Trailer" || strings.HasPrefix(name, http.TrailerPrefix) {
			return true
		}
	}
	return false
}

// Finish sends what the client has not yet had of body, and the trailers. The
// caller has sent the header.
func (r *Recorder) Finish(body []byte) {
	r.pump.finish(r.client, body)
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) || rfc.HasMember(r.header["Trailer"], name) {
			r.client.Header()[name] = values
		}
	}
}
