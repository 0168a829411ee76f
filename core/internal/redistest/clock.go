package redistest

import (
	_ "embed" // The script is embedded.
	"math"
	"slices"
	"strconv"
	"time"
)

// A clock keeps a server's time in step with a bubble's.
type clock interface {
	// synchronize expires the keys that are due, and returns the commands to
	// send in place of trip's.
	synchronize(server *socket, trip Trip) (Trip, error)
}

// A miniClock tells miniredis the time.
type miniClock struct {
	mini *mini
	last time.Time
}

func (c *miniClock) synchronize(_ *socket, trip Trip) (Trip, error) {
	now := time.Now()
	c.mini.server.SetTime(now)
	if now = now.Truncate(time.Millisecond); now.After(c.last) {
		c.mini.server.FastForward(now.Sub(c.last))
		c.last = now
	}
	return trip, nil
}

//go:embed clock.lua
var clockScript string

// stretch is how many of the server's milliseconds stand for one tick: about 17
// minutes, so that the real time which a test takes is lost in rounding.
const stretch = 1 << 20

// A scriptClock works around the clock of a real server, which can't be set.
// Scripts are told the bubble's time. That is counted in ticks, which are its
// milliseconds since the server started. A key that is to expire at some tick
// is given that many stretches to live, so the server never acts on it, and
// PTTL still tells the tick. The key is deleted from here when the bubble gets there.
type scriptClock struct {
	start    int64            // It is the Unix millisecond of tick 0.
	last     int64            // It is the tick of the last sweep.
	touched  map[string]bool  // These keys' expiries may have changed since then.
	expiries map[string]int64 // They are in ticks.
	soonest  int64
}

func newScriptClock() *scriptClock {
	return &scriptClock{start: time.Now().UnixMilli() - 1, touched: map[string]bool{}, expiries: map[string]int64{}}
}

func (c *scriptClock) synchronize(server *socket, trip Trip) (Trip, error) {
	now := time.Now()
	tick := now.UnixMilli() - c.start
	if tick > c.last {
		c.last = tick
		if err := c.sweep(server); err != nil {
			return nil, err
		}
	}
	times := Command{strconv.Itoa(stretch), strconv.FormatInt(tick, 10), strconv.FormatInt(now.UnixMicro(), 10)}
	sent := slices.Clone(trip)
	for i, cmd := range sent {
		switch name := cmd[0]; {
		case name == "SET" && len(cmd) == 3:
			c.touched[cmd[1]] = true
		case name == "SET", name == "PEXPIRE", name == "EXPIRE", name == "PTTL", name == "TTL":
			cmd = append(Command{"EVAL", "return redis.call(unpack(ARGV))", "1", cmd[1]}, cmd...)
			fallthrough
		case name == "EVAL":
			keys, _ := strconv.Atoi(cmd[2])
			for _, key := range cmd[3 : 3+keys] {
				c.touched[key] = true
			}
			sent[i] = slices.Concat(Command{"EVAL", clockScript + cmd[1]}, cmd[2:], times)
		}
	}
	return sent, nil
}

func (c *scriptClock) sweep(server *socket) error {
	var ask Trip
	for key := range c.touched {
		ask = append(ask, Command{"PTTL", key})
	}
	c.touched = map[string]bool{}
	replies, err := server.exchange(ask)
	if err != nil {
		return err
	}
	for i, reply := range replies {
		if key, left := ask[i][1], number(reply); left > 0 {
			at := (left + stretch - 1) / stretch
			c.expiries[key], c.soonest = at, min(c.soonest, at)
		} else {
			delete(c.expiries, key)
		}
	}
	if c.soonest > c.last {
		return nil
	}

	var due Trip
	c.soonest = math.MaxInt64
	for key, at := range c.expiries {
		if at <= c.last {
			due = append(due, Command{"DEL", key})
			delete(c.expiries, key)
		} else {
			c.soonest = min(c.soonest, at)
		}
	}
	_, err = server.exchange(due)
	return err
}
