package backend

import (
	"context"
	"net"
	"sync"
)

// A Proxy on loopback makes a server look killed or frozen to its own clients
// alone.
type Proxy struct {
	listener net.Listener
	server   string
	running  sync.WaitGroup

	mu     sync.Mutex
	life   context.Context // of the connections; done while killed
	kill   context.CancelFunc
	thawed chan struct{} // nil unless frozen
}

// NewProxy returns a working Proxy for the server at a TCP address.
func NewProxy(server string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, server: server}
	p.life, p.kill = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the address for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Kill cuts every connection, and each new one. The port stays open, so that
// no other process can take it and get the traffic.
func (p *Proxy) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill()
}

// Freeze keeps connections open and holds their bytes back, like a stopped process.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.thawed == nil {
		p.thawed = make(chan struct{})
	}
}

// Restore ends a kill or a freeze. Bytes that were held back arrive late.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		p.life, p.kill = context.WithCancel(context.Background())
	}
	if p.thawed != nil {
		close(p.thawed)
		p.thawed = nil
	}
}

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Kill()
	p.running.Wait()
}

func (p *Proxy) state() (life context.Context, thawed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.life, p.thawed
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	life, _ := p.state()
	server, err := new(net.Dialer).DialContext(life, "tcp", p.server)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, hangUp := context.WithCancel(life)
	p.running.Go(func() { defer hangUp(); p.relay(ctx, server, client) })
	p.running.Go(func() { defer hangUp(); p.relay(ctx, client, server) })
	<-ctx.Done()
}

func (p *Proxy) relay(ctx context.Context, to, from net.Conn) {
	buf := make([]byte, 16<<10)
	for {
		n, err := from.Read(buf)
		if _, thawed := p.state(); thawed != nil {
			select {
			case <-thawed:
			case <-ctx.Done():
			}
		}
		if err != nil || ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
