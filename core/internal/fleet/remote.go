package fleet

import (
	"context"
	"time"
)

const (
	// allowance is a request's time with Redis. It leaves some of the promised
	// 100 ms to the scheduler.
	allowance = 90 * time.Millisecond
	// backgroundTimeout is the time that a call gets if no request waits for it.
	backgroundTimeout = 500 * time.Millisecond
	// heartbeat is how often the log is read when nothing announces a change.
	heartbeat = 250 * time.Millisecond
	// longest is how long anything stays in Redis.
	longest = 30 * 24 * time.Hour
)

// remote is a fleet that meets in Redis. Its parts share one conn.
type remote struct {
	*log
	*entries
	*leases
	*members
	conn  *conn
	pulse *Pulse
}

func newRemote(cfg Config) *remote {
	c := newConn(cfg)
	r := &remote{conn: c, log: newLog(c), leases: newLeases(c)}
	r.members, r.pulse = newMembers(c, r.log), newPulse(c)
	r.entries = newEntries(c, r.log, r.leases, r.peers)
	return r
}

func (r *remote) Pulse() *Pulse { return r.pulse }

func (r *remote) Join(self Instance) {
	log, leases, entries, members := r.log, r.leases, r.entries, r.members
	members.self, log.apply = self, self.Apply
	follower := &follower{
		log: log, conn: r.conn, pulse: r.pulse, health: &health{conn: r.conn},
		piggyback: []func(due bool) *call{members.call, entries.ledger.call, (&permissions{conn: r.conn}).call},
	}
	bus := &bus{r.conn, log, leases}
	firstRound, surveyed := log.next.done, make(chan struct{})
	for _, lane := range r.conn.lanes() {
		lane.start()
	}
	for _, loop := range []func(){
		follower.run, func() { log.keepPulse(r.pulse) }, bus.listen, leases.renew, entries.writer.run, entries.catalog.run,
		func() { entries.survey.run(surveyed) }, func() { r.conn.watch(log.stall) },
	} {
		r.conn.running.Go(loop)
	}

	wait, cancel := context.WithTimeout(r.conn.ctx, heartbeat)
	defer cancel()
	for _, ready := range []chan struct{}{firstRound, surveyed} {
		select {
		case <-ready:
		case <-wait.Done():
		}
	}
}

// Close can't interrupt a call that is stuck on a frozen server: its goroutine
// ends with the client's own timeout, or when the client is closed.
func (r *remote) Close() {
	ctx, cancel := context.WithTimeout(r.conn.ctx, backgroundTimeout)
	defer cancel()
	r.drain(ctx)
	_ = r.sync(ctx, allowance) // whoever sent the records has had the error

	r.conn.stop()
	stopped := make(chan struct{})
	go func() { r.conn.running.Wait(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(backgroundTimeout):
	}
}

func (r *remote) Status() Status {
	s := Status{
		Configured:  true,
		Healthy:     r.conn.breaker.closed(),
		Errors:      r.conn.breaker.errors.Load(),
		Undelivered: r.undelivered(),
		Tally:       *r.tally.Load(),
		Refusals:    r.conn.refusals.list(),
		Peers:       r.peers(),
		Ramp:        r.currentRamp(),
	}
	s.Bytes, s.Budget = r.ledger.usage()
	return s
}
