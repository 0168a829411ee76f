package backend

import (
	"slices"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	resp "github.com/alicebob/miniredis/v2/server"
)

// embedded is miniredis with a clock: on its own, it never expires a key.
type embedded struct {
	*miniredis.Miniredis
	done    chan struct{}
	ticking sync.WaitGroup
}

func embed(punctual bool) (*embedded, error) {
	server, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	server.Server().SetPreHook(answerInfo)
	e := &embedded{Miniredis: server, done: make(chan struct{})}
	tick := 100 * time.Millisecond
	if punctual {
		tick = 2 * time.Millisecond
	}
	e.ticking.Go(func() { e.keepTime(tick) })
	return e, nil
}

// answerInfo says that there is no limit on memory. Without that, the cache would keep to a small budget.
func answerInfo(peer *resp.Peer, name string, args ...string) (answered bool) {
	if name != "INFO" || !slices.Equal(args, []string{"memory"}) {
		return false
	}
	peer.WriteBulk("# Memory\r\nmaxmemory:0\r\n")
	return true
}

func (e *embedded) keepTime(tick time.Duration) {
	for last, pause := time.Now(), tick; ; {
		select {
		case <-e.done:
			return
		case <-time.After(pause):
		}
		now := time.Now()
		e.FastForward(now.Sub(last))
		// That visits every key under the server's lock, so it gets a bounded share of the time.
		last, pause = now, min(max(tick, 8*time.Since(now)), 100*time.Millisecond)
	}
}

func (e *embedded) close() {
	close(e.done)
	e.ticking.Wait()
	e.Close()
}
