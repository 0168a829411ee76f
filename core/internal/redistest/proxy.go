package redistest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Proxy is the network between some clients and a server. Its methods are
// safe to call from any goroutine.
type Proxy struct {
	// Addr is the host:port that clients dial.
	Addr string

	t       testing.TB
	target  string
	workers sync.WaitGroup

	mu        sync.Mutex
	links     map[*link]struct{}
	faults    faults
	holds     []*hold
	recording bool
	trips     []*Trip
}

type faults struct {
	delay            time.Duration
	cut              bool
	cutSubscriptions bool
	blackhole        bool
}

// A Command is a command's name, in upper case, and its arguments.
type Command []string

// Mentions reports whether any of c's words contains s.
func (c Command) Mentions(s string) bool {
	for _, word := range c {
		if strings.Contains(word, s) {
			return true
		}
	}
	return false
}

// A Trip is one round trip: the commands that a connection sent with no reply
// between them.
type Trip []Command

type hold struct {
	match    func(Command) bool
	caught   chan struct{}
	released chan struct{}
}

// link is one client's connection. Proxy.mu guards the fields after closed.
type link struct {
	client, server net.Conn
	close          func()
	closed         chan struct{}

	subscribed bool
	lossy      bool  // has dropped bytes, so it can never carry any again
	trip       *Trip // being recorded, and not yet answered
	hold       *hold // keeps back the next reply
}

// Proxy returns a new proxy in front of s.
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	s.check("proxy", err)
	p := &Proxy{Addr: listener.Addr().String(), t: s.t, target: s.Addr, links: map[*link]struct{}{}}
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(client) })
		}
	})
	s.t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// Client returns a new client that goes through p, with go-redis's default
// options. It is closed when the test ends.
func (p *Proxy) Client() *redis.Client { return newClient(p.t, p.Addr) }

// Delay holds up each write, in each direction, for d.
func (p *Proxy) Delay(d time.Duration) { p.change(func(f *faults) { f.delay = d }) }

// Cut closes every connection, and each new one until [Proxy.Heal].
func (p *Proxy) Cut() { p.change(func(f *faults) { f.cut = true }) }

// CutSubscriptions is like [Proxy.Cut] for connections that subscribe.
func (p *Proxy) CutSubscriptions() { p.change(func(f *faults) { f.cutSubscriptions = true }) }

// Blackhole drops all bytes and closes nothing, until [Proxy.Heal].
func (p *Proxy) Blackhole() { p.change(func(f *faults) { f.blackhole = true }) }

// Heal ends every fault, and closes the connections that lost bytes.
func (p *Proxy) Heal() { p.change(func(f *faults) { *f = faults{} }) }

func (p *Proxy) change(edit func(*faults)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.faults)
	for l := range p.links {
		if p.severs(l) {
			l.close()
		}
	}
}

func (p *Proxy) severs(l *link) bool {
	f := p.faults
	return f.cut || f.cutSubscriptions && l.subscribed || l.lossy && !f.blackhole
}

// HoldReply lets the next command that matches reach the server, but keeps
// its reply back until release is called. caught is closed once the server
// has answered.
func (p *Proxy) HoldReply(match func(Command) bool) (caught <-chan struct{}, release func()) {
	h := &hold{match: match, caught: make(chan struct{}), released: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds = append(p.holds, h)
	return h.caught, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.holds = slices.DeleteFunc(p.holds, func(other *hold) bool { return other == h })
		close(h.released)
	})
}

// Record returns the round trips that began while f ran, in order.
func (p *Proxy) Record(f func()) []Trip {
	p.mu.Lock()
	p.recording, p.trips = true, nil
	p.mu.Unlock()

	f()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.recording = false
	trips := make([]Trip, len(p.trips))
	for i, trip := range p.trips {
		trips[i] = *trip
	}
	return trips
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	l := &link{client: client, server: server, closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() {
		close(l.closed)
		_ = client.Close()
		_ = server.Close()
	})
	p.change(func(*faults) { p.links[l] = struct{}{} })
	defer p.change(func(*faults) { delete(p.links, l) })

	p.workers.Go(func() { p.forwardReplies(l) })
	p.forwardCommands(l)
}

func (p *Proxy) forwardCommands(l *link) {
	defer l.close()
	r := bufio.NewReaderSize(l.client, 64<<10)
	var batch []byte
	for {
		cmd, err := readCommand(r)
		if err != nil {
			return
		}
		p.observe(l, cmd)
		batch = appendCommand(batch, cmd)
		if r.Buffered() > 0 {
			continue // a pipeline stays one write
		}
		if !p.deliver(l, l.server, batch) {
			return
		}
		batch = batch[:0]
	}
}

func (p *Proxy) observe(l *link, cmd Command) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if strings.HasSuffix(cmd[0], "SUBSCRIBE") {
		l.subscribed = true
	}
	if p.recording {
		if l.trip == nil {
			l.trip = new(Trip)
			p.trips = append(p.trips, l.trip)
		}
		*l.trip = append(*l.trip, cmd)
	}
	if len(p.holds) > 0 && l.hold == nil && p.holds[0].match(cmd) {
		l.hold, p.holds = p.holds[0], p.holds[1:]
	}
}

func (p *Proxy) forwardReplies(l *link) {
	defer l.close()
	buf := make([]byte, 64<<10)
	for {
		n, err := l.server.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		h := l.hold
		l.trip, l.hold = nil, nil
		p.mu.Unlock()
		if h != nil {
			close(h.caught)
			select {
			case <-h.released:
			case <-l.closed:
			}
		}
		if !p.deliver(l, l.client, buf[:n]) {
			return
		}
	}
}

// deliver writes b to one end of l, subject to the faults. It reports whether
// l is still open.
func (p *Proxy) deliver(l *link, to net.Conn, b []byte) bool {
	p.mu.Lock()
	f, severed := p.faults, p.severs(l)
	l.lossy = l.lossy || f.blackhole
	p.mu.Unlock()
	if severed || f.blackhole {
		return !severed
	}
	if f.delay > 0 {
		select {
		case <-time.After(f.delay):
		case <-l.closed:
			return false
		}
	}
	_, err := to.Write(b)
	return err == nil
}

// readCommand reads a RESP array of bulk strings, which is all that clients send.
func readCommand(r *bufio.Reader) (Command, error) {
	words, err := readLength(r, "*")
	if err != nil {
		return nil, err
	}
	if words == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	cmd := make(Command, words)
	for i := range cmd {
		n, err := readLength(r, "$")
		if err != nil {
			return nil, err
		}
		word := make([]byte, n+len("\r\n"))
		if _, err := io.ReadFull(r, word); err != nil {
			return nil, err
		}
		cmd[i] = string(word[:n])
	}
	cmd[0] = strings.ToUpper(cmd[0])
	return cmd, nil
}

func readLength(r *bufio.Reader, marker string) (int, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseUint(strings.TrimSpace(strings.TrimPrefix(line, marker)), 10, 31)
	return int(n), err
}

func appendCommand(b []byte, cmd Command) []byte {
	b = fmt.Appendf(b, "*%d\r\n", len(cmd))
	for _, word := range cmd {
		b = fmt.Appendf(b, "$%d\r\n%s\r\n", len(word), word)
	}
	return b
}
