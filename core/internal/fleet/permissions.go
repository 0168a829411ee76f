package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
)

// permissions finds out which commands Redis allows, by trying each. The errors
// of real work wouldn't do: a script's doesn't name the command, and some are caught.
type permissions struct {
	conn *conn
	next clock.Time
}

func (p *permissions) call(due bool) *call {
	c := p.conn
	if now := c.Clock.Now(); !due || now < p.next && c.breaker.closed() {
		return nil
	}
	return &call{script: permissionsScript, keys: c.keys.fixed("scratch"), args: []any{c.keys.channel()}, then: p.take}
}

func (p *permissions) take(cmd *redis.Cmd) {
	const every = 10 * time.Second
	c := p.conn
	p.next = c.Clock.Now().Add(every)
	failures, err := cmd.StringSlice()
	if err != nil {
		if denied(err) {
			c.refusals.set(checkCommands, noCommands("EVAL, or the keys "+c.keys.prefix+"*"), true)
		}
		return
	}

	var needed []string
	var full, publish, count bool
	for failure := range slices.Chunk(failures, 2) {
		switch command, err := failure[0], scriptError(failure[1]); {
		case outOfMemory(err):
			full = true
		case !denied(err):
		case command == "PUBLISH":
			publish = true
		case command == "INCRBY":
			count = true
		case !slices.Contains(needed, command):
			needed = append(needed, command)
		}
	}
	c.refusals.set(checkCommands, noCommands(strings.Join(needed, ", ")), needed != nil)
	c.refusals.set(checkMemory, noMemory, full)
	c.refusals.set(checkPublish, noChannel(c.keys), publish)
	c.refusals.set(checkCounters, noCounters, count)
}
