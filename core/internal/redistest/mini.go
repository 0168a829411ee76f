package redistest

import (
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// mini is miniredis, whose keys expire only when it is told that time has
// passed.
type mini struct {
	server *miniredis.Miniredis
	addr   string
	ticked time.Time // how far the server's clock has been advanced

	simulated bool   // A miniClock tells it the time.
	stopClock func() // nil while stopped
	frozen    bool
}

func startMini(t testing.TB) *Server {
	t.Helper()
	m := &mini{simulated: InBubble(t)}
	var err error
	for range 10 { // the port may be taken
		m.addr = net.JoinHostPort(loopback, pickPort())
		if err = outside(t, func() error { return m.start(false) }); err == nil {
			return newServer(t, m.addr, m, &miniClock{m, time.Now().Truncate(time.Millisecond)})
		}
	}
	t.Fatalf("starting miniredis: %v", err)
	return nil
}

func (m *mini) start(keepData bool) error {
	if !keepData {
		m.server, m.ticked = miniredis.NewMiniRedis(), time.Now()
	}
	if err := m.server.StartAddr(m.addr); err != nil {
		return err
	}
	m.server.Server().SetPreHook(answerInfo)
	if m.simulated {
		m.stopClock = func() {}
		return nil
	}
	m.tick()

	var clock sync.WaitGroup
	done := make(chan struct{})
	clock.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
				m.tick()
			}
		}
	})
	m.stopClock = func() {
		close(done)
		clock.Wait()
	}
	return nil
}

// answerInfo says, as a real server does, that there is no limit on memory.
func answerInfo(peer *server.Peer, name string, args ...string) (answered bool) {
	if name != "INFO" || !slices.Equal(args, []string{"memory"}) {
		return false
	}
	peer.WriteBulk("# Memory\r\nmaxmemory:0\r\n")
	return true
}

func (m *mini) tick() {
	now := time.Now()
	m.server.FastForward(now.Sub(m.ticked))
	m.ticked = now
}

func (m *mini) stop() {
	if m.stopClock == nil {
		return
	}
	_ = m.thaw()
	m.stopClock()
	m.stopClock = nil
	m.server.Close()
}

func (m *mini) save() error { return nil }

// freeze takes the lock that every command needs.
func (m *mini) freeze() error {
	if !m.frozen {
		m.server.Lock()
		m.frozen = true
	}
	return nil
}

func (m *mini) thaw() error {
	if m.frozen {
		m.server.Unlock()
		m.frozen = false
	}
	return nil
}
