package capture

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/seawall/seawall/core/internal/buffers"
)

// A client is a connection's writer.
type client struct {
	*httptest.ResponseRecorder
	reads    chan struct{} // if set, a write waits until it is closed
	interim  []string      // the Link of each 1xx response
	hijacked bool
}

func (c *client) Write(p []byte) (int, error) {
	if c.reads != nil {
		<-c.reads
	}
	return c.ResponseRecorder.Write(p)
}

func (c *client) WriteHeader(status int) {
	if status < http.StatusOK {
		c.interim = append(c.interim, c.Header().Get("Link"))
	}
}

func (c *client) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c.hijacked = true
	return nil, nil, nil
}

// newRecorder returns a Recorder of up to 10 bytes that holds, unless modes says otherwise.
func newRecorder(modes map[Event]Mode) (*Recorder, *client) {
	c := &client{ResponseRecorder: httptest.NewRecorder()}
	c.Header().Set("X-Outer", "1")
	return New(c, 10, buffers.New(0), func(e Event, _ Response) Mode { return modes[e] }), c
}

func write(w io.Writer, pieces ...string) {
	for _, p := range pieces {
		_, _ = io.WriteString(w, p)
	}
}

func TestHeldResponseIsAsItWasWhenItStarted(t *testing.T) {
	r, c := newRecorder(nil)
	r.Header().Set("X-Inner", r.Header().Get("X-Outer"))
	write(r, "ab", "cd")
	r.Header().Set("X-Late", "1")
	r.WriteHeader(http.StatusNotFound)
	if r.status != 200 || r.SoFar().Broken || len(r.fields) != 1 || r.fields.Get("X-Inner") != "1" || string(r.body) != "abcd" {
		t.Errorf("recorded %d %v %q, broken: %t", r.status, r.fields, r.body, r.SoFar().Broken)
	}
	if c.Body.Len() > 0 || len(c.Header()) != 1 {
		t.Errorf("the client already has %q and %q", c.Header(), c.Body)
	}
	r.WriteHeader(http.StatusInternalServerError)
	if !r.SoFar().Broken {
		t.Error("a late 500 goes unnoticed")
	}
}

func TestBodyOverTheLimitIsLetGo(t *testing.T) {
	for mode, want := range map[Mode]string{Pass: "0123456789ab", Drop: ""} {
		r, c := newRecorder(map[Event]Mode{Overflowed: mode})
		write(r, "012", "3456789")
		if r.mode != Hold {
			t.Error("a body of exactly the limit overflows")
		}
		write(r, "a", "b")
		r.Finish(r.body)
		if c.Body.String() != want || r.body != nil {
			t.Errorf("mode %d: sent %q, kept %q", mode, c.Body, r.body)
		}
	}
}

func TestTeeNeverWaitsForTheClientAndSendsEachByteOnce(t *testing.T) {
	for _, last := range []string{"e", "efghijklmn"} {
		synctest.Test(t, func(t *testing.T) {
			r, c := newRecorder(map[Event]Mode{Flushed: Tee, Overflowed: Pass})
			c.reads = make(chan struct{})
			for _, piece := range []string{"ab", "cd"} {
				write(r, piece)
				r.Flush()
				synctest.Wait()
			}
			close(c.reads)
			synctest.Wait()
			if c.Body.String() != "abcd" || !c.Flushed || string(r.body) != "abcd" {
				t.Errorf("sent %q, kept %q", c.Body, r.body)
			}
			write(r, last)
			r.Finish(r.body)
			if c.Body.String() != "abcd"+last {
				t.Errorf("sent %q in the end", c.Body)
			}
		})
	}
}

type unflushable struct{ http.ResponseWriter }

func (unflushable) Flush() { panic("no flushing") }

func TestTeeSurvivesAWriterThatPanicsOnFlush(t *testing.T) {
	c := httptest.NewRecorder()
	r := New(unflushable{c}, 10, buffers.New(0), func(Event, Response) Mode { return Tee })
	for _, piece := range []string{"ab", "cd"} {
		write(r, piece)
		r.Flush()
		r.pump.running.Wait()
	}
	r.Finish(r.body)
	if c.Body.String() != "abcd" {
		t.Errorf("sent %q", c.Body)
	}
}

// A framework takes any status as the final one.
type framework struct{ http.ResponseWriter }

func (framework) WriteHeader(int)               {}
func (f framework) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func TestInterimResponseReachesTheConnectionAndLeavesNoTrace(t *testing.T) {
	c := &client{ResponseRecorder: httptest.NewRecorder()}
	r := New(framework{c}, 10, buffers.New(0), nil)
	r.Header().Set("Link", "</a.css>")
	r.WriteHeader(http.StatusEarlyHints)
	if !slices.Equal(c.interim, []string{"</a.css>"}) || len(c.Header()) > 0 || r.status != 0 {
		t.Errorf("sent %q, left %q, with status %d", c.interim, c.Header(), r.status)
	}
}

func TestBodylessStatusesRefuseABody(t *testing.T) {
	for _, status := range []int{http.StatusNoContent, http.StatusNotModified} {
		r, _ := newRecorder(nil)
		r.WriteHeader(status)
		if _, err := r.Write([]byte("a")); !errors.Is(err, http.ErrBodyNotAllowed) || len(r.body) > 0 {
			t.Errorf("%d: %v, kept %q", status, err, r.body)
		}
	}
}

func TestHijackReachesTheConnectionUnlessTheResponseIsReplaced(t *testing.T) {
	for mode, want := range map[Mode]bool{Pass: true, Drop: false} {
		r, c := newRecorder(map[Event]Mode{Hijacked: mode})
		if _, _, err := http.NewResponseController(r).Hijack(); (err == nil) != want || c.hijacked != want {
			t.Errorf("mode %d: %v, hijacked: %t", mode, err, c.hijacked)
		}
	}
}

func TestFinishHandsOnTrailersAlone(t *testing.T) {
	for _, name := range []string{"X-Sum", http.TrailerPrefix + "X-Sum"} {
		r, c := newRecorder(nil)
		if name == "X-Sum" {
			r.Header().Set("Trailer", "x-sum")
		}
		write(r, "a")
		r.Header().Set(name, "1")
		r.Header().Set("X-Late", "1")
		r.Finish(r.body)
		if !r.hasTrailers() || c.Header().Get(name) != "1" || c.Header().Get("X-Late") != "" {
			t.Errorf("%s: the client has %q", name, c.Header())
		}
	}
}

func TestRecordersShareABudgetThatLargeResponsesCannotUseUp(t *testing.T) {
	budget := buffers.New(2 << 20)
	hold := func(size int) *Recorder {
		r := New(httptest.NewRecorder(), 4<<20, budget, func(e Event, _ Response) Mode { return map[Event]Mode{Starved: Pass}[e] })
		_, _ = r.Write(make([]byte, size))
		return r
	}
	first := hold(2 << 20)
	if second, small := hold(1<<20), hold(256<<10); first.mode != Hold || second.mode != Pass || small.mode != Hold {
		t.Errorf("the modes are %d, %d and %d", first.mode, second.mode, small.mode)
	}
	first.Close()
	if hold(2<<20).mode != Hold {
		t.Error("a closed Recorder keeps its share")
	}
}
