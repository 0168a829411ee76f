package redistest

import (
	"context"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// A Proxy is the network between some clients in a bubble and a server. Its
// methods are safe to call from any goroutine of the bubble.
type Proxy struct {
	t     testing.TB
	relay *relay

	// The relay's mutex guards the rest.
	faults    faults
	holds     []*hold
	recording bool
	trips     []Trip
}

type faults struct {
	delay            time.Duration
	bandwidth        int
	cut              bool
	cutSubscriptions bool
	blackhole        bool
}

type hold struct {
	match    func(Command) bool
	caught   chan struct{}
	released chan struct{}
	loses    bool // The reply never comes.
}

// Proxy returns a new network in front of s, which must be in a [Bubble].
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	if s.relay == nil {
		s.t.Fatal("a Proxy needs a server that was started in a Bubble")
	}
	return &Proxy{t: s.t, relay: s.relay}
}

// Client returns a new client that goes through p, with go-redis's default
// timeouts unless an edit changes them. It is closed when the test ends.
func (p *Proxy) Client(edits ...func(*redis.Options)) *redis.Client {
	// A client that waits for its pool takes a timer that all bubbles share,
	// which the runtime forbids. So the pool is too large to run out.
	o := &redis.Options{Addr: p.relay.addr, Dialer: p.dial, PoolSize: 256}
	// Tests open thousands of connections, so these skip the optional handshakes.
	o.DisableIdentity, o.MaintNotificationsConfig = true, &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	for _, edit := range edits {
		edit(o)
	}
	return newClient(p.t, o)
}

func (p *Proxy) dial(context.Context, string, string) (net.Conn, error) {
	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	if p.relay.commands == nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return newLink(p), nil
}

// Delay holds up each write, in each direction, for d.
func (p *Proxy) Delay(d time.Duration) { p.change(func(f *faults) { f.delay = d }) }

// Throttle has each connection carry that many bytes of replies a second.
func (p *Proxy) Throttle(bytes int) { p.change(func(f *faults) { f.bandwidth = bytes }) }

// Cut closes every connection, and each new one until [Proxy.Heal].
func (p *Proxy) Cut() { p.change(func(f *faults) { f.cut = true }) }

// CutSubscriptions is like [Proxy.Cut] for connections that subscribe.
func (p *Proxy) CutSubscriptions() { p.change(func(f *faults) { f.cutSubscriptions = true }) }

// Blackhole drops all bytes and closes nothing, until [Proxy.Heal].
func (p *Proxy) Blackhole() { p.change(func(f *faults) { f.blackhole = true }) }

// Heal ends every fault, and closes the connections that lost bytes.
func (p *Proxy) Heal() { p.change(func(f *faults) { *f = faults{} }) }

func (p *Proxy) change(edit func(*faults)) {
	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	edit(&p.faults)
	for l := range p.relay.links {
		if l.proxy == p && p.severs(l) {
			l.close()
		}
	}
}

func (p *Proxy) severs(l *link) bool {
	f := p.faults
	return f.cut || f.cutSubscriptions && l.subscribes || l.lossy && !f.blackhole
}

// HoldReply lets the next command that matches reach the server, but keeps
// its reply back until release is called. caught is closed once the server
// has answered.
func (p *Proxy) HoldReply(match func(Command) bool) (caught <-chan struct{}, release func()) {
	h := &hold{match: match, caught: make(chan struct{}), released: make(chan struct{})}
	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	p.holds = append(p.holds, h)
	return h.caught, sync.OnceFunc(func() {
		p.relay.mu.Lock()
		defer p.relay.mu.Unlock()
		p.holds = slices.DeleteFunc(p.holds, func(other *hold) bool { return other == h })
		close(h.released)
	})
}

// LoseReply lets the next command that matches run, and then closes its
// connection, so that a client with default options sends it again. lost is
// closed when that happens.
func (p *Proxy) LoseReply(match func(Command) bool) (lost <-chan struct{}) {
	h := &hold{match: match, caught: make(chan struct{}), loses: true}
	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	p.holds = append(p.holds, h)
	return h.caught
}

// Record returns the round trips that began while f ran, in order. It leaves
// out the handshakes of new connections.
func (p *Proxy) Record(f func()) []Trip {
	p.relay.mu.Lock()
	p.recording, p.trips = true, nil
	p.relay.mu.Unlock()

	f()

	p.relay.mu.Lock()
	defer p.relay.mu.Unlock()
	p.recording = false
	return p.trips
}

// observe notes a trip, and returns the hold that keeps its reply back, if any.
func (p *Proxy) observe(l *link, trip Trip) (h *hold) {
	name := trip[0][0]
	l.subscribes = l.subscribes || name == "SUBSCRIBE"
	if p.recording && name != "HELLO" && name != "CLIENT" {
		p.trips = append(p.trips, trip)
	}
	if len(p.holds) > 0 && slices.ContainsFunc(trip, p.holds[0].match) {
		h, p.holds = p.holds[0], p.holds[1:]
	}
	return h
}
