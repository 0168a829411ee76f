package fleet

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// A message is a version, a kind and a subject. Messages only make things
// quicker: whatever one announces is also found by looking.
const (
	logMessage         = "1l" // the log has grown; the sender's id follows
	releaseMessage     = "1r" // a lock is free; its key follows
	unshareableMessage = "1u" // likewise, and the response was not for sharing
)

// A bus listens for the other instances' messages.
type bus struct {
	conn   *conn
	log    *log
	leases *leases
}

func (b *bus) listen() {
	var failures backoff
	for running := true; running; running = failures.wait(b.conn.ctx) {
		sub := b.conn.Client.Subscribe(b.conn.ctx, b.conn.keys.channel())
		stop := context.AfterFunc(b.conn.ctx, func() { _ = sub.Close() })
		subscribed, err := b.receive(sub)
		if stop() {
			_ = sub.Close()
		}
		switch {
		case subscribed:
			failures.reset()
		case denied(err):
			b.conn.refusals.set(checkSubscribe, noChannel(b.conn.keys), true)
			clock.Sleep(b.conn.ctx, time.Minute)
		}
	}
}

// receive handles messages until the connection fails or ignores a ping.
func (b *bus) receive(sub *redis.PubSub) (subscribed bool, _ error) {
	for pinged := false; ; {
		reply, err := sub.ReceiveTimeout(b.conn.ctx, time.Second)
		if subscribed && denied(err) {
			err = nil // a ping that is refused has been answered
		}
		if err != nil && (pinged || !errors.Is(err, os.ErrDeadlineExceeded) || sub.Ping(b.conn.ctx) != nil) {
			return subscribed, err
		}
		pinged = err != nil
		if _, ok := reply.(*redis.Subscription); ok {
			subscribed = true
			b.conn.refusals.set(checkSubscribe, Refusal{}, false)
		}
		m, ok := reply.(*redis.Message)
		if !ok || len(m.Payload) < len(logMessage) {
			continue
		}
		switch kind, subject := m.Payload[:len(logMessage)], m.Payload[len(logMessage):]; kind {
		case logMessage:
			if subject != b.conn.id {
				signal(b.log.wake)
			}
		case releaseMessage, unshareableMessage:
			b.leases.wake(subject, kind == unshareableMessage)
		}
	}
}
