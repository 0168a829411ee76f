package redistest

import (
	"bufio"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"go.uber.org/goleak"
)

// IgnoreLinks makes goleak overlook the goroutines that stand in for the network.
var IgnoreLinks = goleak.IgnoreAnyFunction("github.com/seawall/seawall/core/internal/redistest.(*link).pump")

// A link is one client's in-memory connection. The relay's mutex guards the
// fields from subscribes on.
type link struct {
	proxy             *Proxy
	conn              net.Conn // It is the server's end.
	commands, replies chan *parcel
	closed            chan struct{}

	subscribes bool
	channels   []string
	login      login
	lossy      bool // It has dropped bytes, so it can never carry any again.
}

// A parcel is a trip on its way to the server, or bytes on their way back.
type parcel struct {
	trip  Trip
	bytes []byte
	due   time.Time
	hold  *hold
}

// newLink returns the client's end. The caller holds the relay's mutex.
func newLink(p *Proxy) net.Conn {
	client, server := net.Pipe()
	l := &link{proxy: p, conn: server, commands: make(chan *parcel, 64), replies: make(chan *parcel, 1024), closed: make(chan struct{})}
	p.relay.links[l] = struct{}{}
	for _, stage := range []func() bool{l.receiver(), l.execute, l.answer} {
		go l.pump(stage)
	}
	return clientEnd{client, l}
}

func (l *link) pump(stage func() (more bool)) {
	for more := true; more; {
		more = stage()
	}
}

// receiver returns the stage that reads a trip from the client.
func (l *link) receiver() func() bool {
	r := bufio.NewReaderSize(l.conn, 16<<10)
	return func() bool {
		var trip Trip
		for len(trip) == 0 || r.Buffered() > 0 {
			cmd, err := readWords(r)
			if err != nil {
				close(l.commands) // What is on its way still runs, as it would on a real server.
				return false
			}
			cmd[0] = strings.ToUpper(cmd[0])
			trip = append(trip, cmd)
		}
		l.locked(func() { l.post(l.commands, &parcel{trip: trip, hold: l.proxy.observe(l, trip)}) })
		return true
	}
}

func (l *link) execute() bool {
	p := l.take(l.commands)
	if p == nil {
		l.locked(l.close)
		return false
	}
	reply, err := l.proxy.relay.run(l, p.trip)
	if err != nil {
		l.proxy.t.Errorf("relaying %.80q to Redis: %v", p.trip[0], err)
		l.locked(l.close)
		return false
	}
	if p.hold != nil {
		close(p.hold.caught)
	}
	if p.hold != nil && p.hold.loses {
		l.locked(l.close)
		return false
	}
	l.locked(func() { l.post(l.replies, &parcel{bytes: reply, hold: p.hold}) })
	return true
}

func (l *link) answer() bool {
	p := l.take(l.replies)
	if p == nil {
		return false
	}
	if p.hold != nil {
		select {
		case <-p.hold.released:
		case <-l.closed:
		}
	}
	_, _ = l.conn.Write(p.bytes) // The receiver notices a client that has gone.
	return true
}

func (l *link) locked(f func()) {
	l.proxy.relay.mu.Lock()
	defer l.proxy.relay.mu.Unlock()
	f()
}

// post queues a parcel, subject to the faults. The caller holds the relay's mutex.
func (l *link) post(queue chan<- *parcel, p *parcel) {
	switch f := l.proxy.faults; {
	case l.proxy.severs(l):
		l.close()
	case f.blackhole:
		l.lossy = true
	default:
		p.due = time.Now().Add(f.delay)
		if f.bandwidth > 0 {
			p.due = p.due.Add(time.Duration(len(p.bytes)) * time.Second / time.Duration(f.bandwidth))
		}
		select {
		case queue <- p:
		default:
			l.close() // Redis also drops a client that falls far behind.
		}
	}
}

// take returns the next parcel once it is due, or nil if there will be none.
func (l *link) take(queue <-chan *parcel) (p *parcel) {
	select {
	case p = <-queue:
	case <-l.closed:
	}
	if p != nil && time.Until(p.due) > 0 {
		select {
		case <-time.After(time.Until(p.due)):
		case <-l.closed:
			return nil
		}
	}
	return p
}

// close needs the relay's mutex.
func (l *link) close() {
	if !l.isClosed() {
		close(l.closed)
		_ = l.conn.Close()
		delete(l.proxy.relay.links, l)
	}
}

func (l *link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// A clientEnd lets go-redis check an idle connection before it reuses one, as
// it does with a socket.
type clientEnd struct {
	net.Conn
	link *link
}

func (c clientEnd) SyscallConn() (syscall.RawConn, error) {
	if c.link.isClosed() {
		return nil, io.EOF
	}
	return idleSocket{}, nil
}

type idleSocket struct{}

func (idleSocket) Control(func(uintptr)) error    { return nil }
func (idleSocket) Read(func(uintptr) bool) error  { return nil }
func (idleSocket) Write(func(uintptr) bool) error { return nil }

// SetReadDeadline succeeds though the server has hung up, as on TCP. The read then ends with
// io.EOF, after which go-redis retries. It doesn't after a pipe's own error.
func (c clientEnd) SetReadDeadline(t time.Time) error {
	_ = c.Conn.SetReadDeadline(t)
	return nil
}
