package apptest

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"testing/synctest"
	"time"
)

const (
	// Host is the app's name. It is never resolved, since every connection goes to the app's own listener.
	Host = "shop.example"
	// Peer is where requests come from, unless [From] says otherwise.
	Peer = "192.0.2.1"

	peerHeader = "Apptest-Peer"
)

// From goes among a request's headers, and sets the address that the server sees
// it come from. Without a port, each connection gets another one.
func From(address string) string { return peerHeader + ": " + address }

// Request returns a request for [App.Start] or [App.Serve]. The target is a
// path with its query, or a whole URL.
func (a *App) Request(method, target string, headers ...string) *http.Request {
	if strings.HasPrefix(target, "/") {
		target = "http://" + Host + target
	}
	r, err := http.NewRequestWithContext(a.Context(), method, target, http.NoBody)
	if err != nil {
		panic(err)
	}
	r.Header = Header(headers...)
	r.RequestURI = strings.TrimPrefix(target, r.URL.Scheme+"://"+r.URL.Host)
	r.URL.Scheme, r.URL.Host = "", ""
	r.Host, r.RemoteAddr = cmp.Or(r.Header.Get("Host"), r.Host), cmp.Or(r.Header.Get(peerHeader), Peer)
	r.Header.Del("Host")
	r.Header.Del(peerHeader)
	return r
}

// WithBody gives a request a body.
func WithBody(r *http.Request, body string) *http.Request {
	if body != "" {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
	return r
}

// Serve calls the router on this goroutine, with no connection, and does not
// wait for background work. It is cheap, and any goroutine may call it.
func (a *App) Serve(req *http.Request) *Reply {
	ctx := req.Context()
	if a.BaseContext != nil && ctx == a.Context() {
		ctx = a.BaseContext
	}
	ctx, end := context.WithCancel(ctx) // as a server does
	defer end()
	served := req.WithContext(ctx)
	served.RemoteAddr = a.withPort(req.RemoteAddr)
	w, began := httptest.NewRecorder(), time.Now()
	a.Router().ServeHTTP(w, served)
	res := w.Result()
	return &Reply{
		t: a.TB, request: req, Proto: res.Proto, Status: res.StatusCode,
		Header: res.Header, Trailer: res.Trailer, Body: w.Body.String(), Took: time.Since(began),
	}
}

// Fetch is [App.Serve] of a GET.
func (a *App) Fetch(target string, headers ...string) *Reply {
	return a.Serve(a.Request(http.MethodGet, target, headers...))
}

// Start sends a request without waiting for the reply.
func (a *App) Start(req *http.Request) <-chan *Reply {
	done := make(chan *Reply, 1)
	a.Router()
	if a.Direct {
		go func() { done <- a.Serve(req) }()
	} else {
		client := a.clientAt(req.RemoteAddr)
		go func() { done <- a.send(client, req) }()
	}
	return done
}

func (a *App) send(client *http.Client, req *http.Request) *Reply {
	r := &Reply{t: a.TB, request: req}
	trace := &httptrace.ClientTrace{Got1xxResponse: func(code int, _ textproto.MIMEHeader) error {
		r.Interim = append(r.Interim, code)
		return nil
	}}
	began := time.Now()
	res, err := client.Do(outgoing(httptrace.WithClientTrace(req.Context(), trace), req))
	if err == nil {
		var body []byte
		body, err = io.ReadAll(res.Body)
		res.Body.Close()
		r.Proto, r.Status, r.Header, r.Body, r.Trailer = res.Proto, res.StatusCode, res.Header, string(body), res.Trailer
	}
	r.Err, r.Took = err, time.Since(began)
	return r
}

// outgoing turns a request as a server sees it into one that a client can send.
func outgoing(ctx context.Context, req *http.Request) *http.Request {
	out := req.Clone(ctx)
	out.RequestURI, out.URL.Scheme, out.URL.Host = "", "http", Host
	return out
}

// Await collects replies. It also waits for whatever they set off that takes no
// time, such as a quick refresh or a write to Redis. Like the methods that are
// built on it, it is for one goroutine at a time.
func (a *App) Await(pending ...<-chan *Reply) (replies []*Reply) {
	for _, done := range pending {
		replies = append(replies, <-done)
	}
	synctest.Wait()
	return replies
}

// Do sends a request and awaits its reply.
func (a *App) Do(method, target string, headers ...string) *Reply {
	return a.Await(a.Start(a.Request(method, target, headers...)))[0]
}

// Get is [App.Do] of a GET.
func (a *App) Get(target string, headers ...string) *Reply {
	return a.Do(http.MethodGet, target, headers...)
}

// Together sends n requests at once, numbered from 0. The target may have a # too.
func (a *App) Together(n int, target string, headers ...string) []*Reply {
	pending := make([]<-chan *Reply, n)
	for i := range pending {
		pending[i] = a.Start(a.Request(http.MethodGet, Number(i, target)[0], Number(i, headers...)...))
	}
	return a.Await(pending...)
}

// Refilled gets each target, and returns those that reached a handler in line.
func (a *App) Refilled(targets ...string) (missed []string) {
	a.Helper()
	for _, target := range targets {
		calls, r := a.Calls.Load(), a.Get(target)
		a.Equal("status of "+target, r.Status, http.StatusOK)
		if a.Calls.Load() > calls && !r.Came(Stale) {
			missed = append(missed, target)
		}
	}
	return missed
}

// Open returns a response's body as soon as its header has arrived.
func (a *App) Open(target string, headers ...string) io.Reader {
	a.Helper()
	req := a.Request(http.MethodGet, target, headers...)
	res, err := a.clientAt(req.RemoteAddr).Do(outgoing(req.Context(), req))
	a.Check(err)
	a.Cleanup(func() { res.Body.Close() })
	return res.Body
}

// Read returns the next n bytes, or the error's text.
func Read(r io.Reader, n int) string {
	buf := make([]byte, n)
	if _, err := io.ReadFull(r, buf); err != nil {
		return err.Error()
	}
	return string(buf)
}

// Header turns lines into a header, leaving out those with no value.
func Header(lines ...string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		if name, value, _ := strings.Cut(line, ": "); value != "" {
			h.Add(name, value)
		}
	}
	return h
}

// Number puts n in place of each #.
func Number(n int, lines ...string) (out []string) {
	for _, line := range lines {
		out = append(out, strings.ReplaceAll(line, "#", strconv.Itoa(n)))
	}
	return out
}
