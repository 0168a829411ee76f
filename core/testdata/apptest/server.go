package apptest

import (
	"context"
	"log"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"
)

// Client returns a client of the app's server, at the default peer address.
func (a *App) Client() *http.Client { return a.clientAt(Peer) }

// clientAt returns the client whose connections come from peer.
func (a *App) clientAt(peer string) *http.Client {
	a.serving.Do(a.startServer)
	client, _ := a.clients.LoadOrStore(peer, &http.Client{
		Transport: &http.Transport{
			Protocols:          a.protocols(),
			DisableCompression: true,
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return a.listener.dial(a.withPort(peer)) },
		},
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	return client.(*http.Client)
}

// withPort gives peer the next ephemeral port, unless it has a port.
func (a *App) withPort(peer string) string {
	if _, _, err := net.SplitHostPort(peer); err == nil {
		return peer
	}
	return net.JoinHostPort(peer, strconv.Itoa(int(32768+a.ports.Add(1)%32768)))
}

func (a *App) protocols() *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(!a.HTTP2)
	p.SetUnencryptedHTTP2(a.HTTP2)
	return &p
}

func (a *App) startServer() {
	a.listener = &listener{make(chan net.Conn), make(chan struct{})}
	server := &http.Server{Handler: a.Router(), Protocols: a.protocols(), ErrorLog: log.New(complaints{a.TB}, "server: ", 0)}
	if base := a.BaseContext; base != nil {
		server.BaseContext = func(net.Listener) context.Context { return base }
	}
	go func() { _ = server.Serve(a.listener) }()
	a.Cleanup(func() {
		server.Close()
		for _, client := range a.clients.Range {
			client.(*http.Client).CloseIdleConnections()
		}
	})
}

// complaints fails the test on what the server logs, such as a panic or a second WriteHeader.
type complaints struct{ t testing.TB }

func (c complaints) Write(p []byte) (int, error) { c.t.Errorf("%s", p); return len(p), nil }

// A listener makes in-memory connections. A goroutine that waits on one lets a
// bubble's clock move, which one that waits on a socket would not.
type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *listener) Addr() net.Addr { return address(Host + ":80") }
func (l *listener) Close() error   { close(l.closed); return nil }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) dial(from string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- peerConn{server, address(from), new(address(Host + ":80"))}:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type peerConn struct {
	net.Conn
	peer  address
	local *address // a pointer of its own, as a TCP connection has
}

func (c peerConn) LocalAddr() net.Addr { return c.local }

func (c peerConn) RemoteAddr() net.Addr { return c.peer }

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }
