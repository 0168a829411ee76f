package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrAway reports that Redis was not asked, or did not answer in time.
	ErrAway = errors.New("no timely answer from Redis")
	// ErrRefused reports that Redis works, but doesn't allow what was asked.
	ErrRefused = errors.New("not allowed by Redis")

	errPaused = fmt.Errorf("%w: this process was paused", ErrAway)
	errSlow   = errors.New("too slow for a request")
)

// fatal reports whether err says that Redis may be unwell, as opposed to being
// an answer about one command.
func fatal(err error) bool {
	return err != nil && !errors.Is(err, redis.Nil) && !says(err, "wrongtype") && !outOfMemory(err) && !migrating(err) && !denied(err)
}

func firstFatal(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if fatal(cmd.Err()) {
			return cmd.Err()
		}
	}
	return nil
}

func outOfMemory(err error) bool { return says(err, "oom command not allowed") }

// migrating reports whether a script's keys are on two nodes, since their slot is being moved.
func migrating(err error) bool { return says(err, "tryagain") }

// denied reports whether an ACL forbids a command, or the server doesn't have it.
// The words differ among servers, and between a command and a script's call of it.
func denied(err error) bool {
	return says(err, "noperm", "no permissions", "acl failure", "can't run this command", "can't access", "can't publish",
		"unknown command", "unknown redis command", "not supported", "unsupported command")
}

// says reports whether err is a reply from Redis that has one of the phrases, in any case.
func says(err error, phrases ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return false
	}
	text := strings.ToLower(reply.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// A scriptError is a reply that a script caught and passed on.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}
