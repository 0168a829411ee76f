package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// health judges Redis by the follower's rounds: it works the breaker, and logs
// what has changed. Only the follower's goroutine uses it.
type health struct {
	conn *conn

	latency      time.Duration // of the last call
	reconnect    clock.Time    // when to see to the pool's connections again
	splitRounds  int           // in a row, that a migration has failed
	reportedAway bool          // the last log line said that Redis is away
	quietUntil   clock.Time
}

// observe takes the time of a call that has succeeded.
func (h *health) observe(took time.Duration) {
	c := h.conn
	h.latency = took
	c.distance.observe(took)
	if now := c.Clock.Now(); c.distance.far() && !h.slow() && now >= h.reconnect {
		h.reconnect = now.Add(time.Minute)
		c.running.Go(c.connect)
	}
}

// slow reports whether Redis answers too late for a request. One late answer is
// enough to keep the breaker open, but not to open it.
func (h *health) slow() bool {
	return h.conn.distance.roundTrip() > allowance || h.latency > allowance && !h.conn.breaker.closed()
}

// judge takes the result of a round that began after that many trips of the
// breaker. It reports whether it takes another round to tell.
func (h *health) judge(err error, trips uint64) (again bool) {
	const stuck = 4 // rounds, or about two seconds
	c := h.conn
	h.splitRounds++
	if !migrating(err) {
		h.splitRounds = 0
	}
	c.refusals.set(checkMigration, splitSlot, h.splitRounds >= stuck)

	switch {
	case migrating(err):
		return false // nobody can append to the log, so this instance misses nothing
	case errors.Is(err, errPaused), err == nil && h.slow() && len(c.distance.recent) == 1:
		return true
	case err == nil && c.refusals.has(checkCommands):
		err = ErrRefused
	case err == nil && h.slow():
		err = errSlow
	case err == nil && !c.breaker.closed():
		if suspects := c.breaker.suspectKeys(); suspects != nil {
			err = c.probe(suspects)
		}
		again = err == nil && !c.breaker.close(trips)
	}
	if err != nil {
		h.reconnect = 0
		c.breaker.trip()
		if client, ok := c.Client.(interface{ ReloadState(context.Context) }); ok {
			client.ReloadState(c.ctx) // a replica may have taken over
		}
	}
	h.report(err)
	return again
}

// report logs a change in Redis's health, and an outage at most every 10 s. A refusal has its own line.
func (h *health) report(err error) {
	c, refusal := h.conn, turnedAway(err)
	c.refusals.set(checkConnection, refusal, refusal.Total)
	switch now := c.Clock.Now(); {
	case c.ctx.Err() != nil:
	case c.refusals.total():
		h.reportedAway = true
	case err != nil && !h.reportedAway && now >= h.quietUntil:
		h.reportedAway, h.quietUntil = true, now.Add(10*time.Second)
		c.Logger.Warn("seawall: Redis is away; serving from memory and the origin", "error", err)
	case err == nil && h.reportedAway:
		h.reportedAway = false
		c.Logger.Info("seawall: Redis is back")
	}
}
