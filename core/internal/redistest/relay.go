package redistest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// barrier is the channel of the message that tells the relay that it has seen
// all that a trip published.
const barrier = "redistest:barrier"

// A relay runs the commands of a bubble's in-memory connections on a server
// outside it. It waits on a real socket only while a reply is due. The bubble's
// clock stands still for such a wait, and moves freely at other times.
//
// That is also why the relay handles subscriptions itself: nobody can wait on a
// socket for a message that may never come.
type relay struct {
	addr  string
	clock clock

	mu       sync.Mutex        // It also guards the server's proxies and their links.
	commands *socket           // It is nil while the server is down.
	messages *socket           // It is subscribed to every channel.
	users    map[login]*socket // They carry the commands of clients that log in.
	links    map[*link]struct{}
	thawed   chan struct{} // It is nil unless the server is frozen.
}

func (r *relay) connect() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs [2]error
	r.users = map[login]*socket{}
	r.commands, errs[0] = dialSocket(r.addr, Command{"HELLO", "3"})
	r.messages, errs[1] = dialSocket(r.addr, Command{"PSUBSCRIBE", "*"})
	return errors.Join(errs[:]...)
}

// disconnect closes every connection, and refuses new ones until connect.
func (r *relay) disconnect() {
	r.mu.Lock()
	for _, s := range slices.AppendSeq([]*socket{r.commands, r.messages}, maps.Values(r.users)) {
		if s != nil {
			_ = s.Close()
		}
	}
	r.commands, r.messages = nil, nil
	for l := range r.links {
		l.close()
	}
	r.mu.Unlock()
	r.thaw()
}

func (r *relay) freeze() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.thawed == nil {
		r.thawed = make(chan struct{})
	}
}

func (r *relay) thaw() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.thawed != nil {
		close(r.thawed)
		r.thawed = nil
	}
}

// run returns the server's reply to a trip that came over l.
func (r *relay) run(l *link, trip Trip) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.thawed != nil && !l.isClosed() {
		thawed := r.thawed
		r.mu.Unlock()
		select {
		case <-thawed:
		case <-l.closed:
		}
		r.mu.Lock()
	}
	if l.isClosed() {
		return nil, nil
	}
	switch first := trip[0]; {
	case first[0] == "SUBSCRIBE":
		return r.subscribe(l, first)
	case first[0] == "AUTH", first[0] == "HELLO" && len(first) > 2:
		return r.logIn(l, first)
	}

	sent, err := r.clock.synchronize(r.commands, trip)
	if err != nil {
		return nil, err
	}
	publishes, marker := slices.ContainsFunc(trip, mayPublish), Command{"PUBLISH", barrier, ""}
	server, restricted := r.users[l.login]
	if !restricted {
		server = r.commands
	}
	if publishes && !restricted {
		sent = append(slices.Clip(sent), marker)
	}
	replies, err := server.exchange(sent)
	if err == nil && publishes && restricted {
		_, err = r.commands.exchange(Trip{marker})
	}
	if err != nil {
		return nil, err
	}
	if publishes {
		err = r.forwardMessages()
	}
	return bytes.Join(replies[:len(trip)], nil), err
}

func mayPublish(cmd Command) bool {
	return cmd[0] == "PUBLISH" || cmd[0] == "EVAL" && (strings.Contains(cmd[1], "PUBLISH") || strings.Contains(cmd[1], "publish"))
}

func (r *relay) forwardMessages() error {
	for {
		words, err := readWords(r.messages.replies)
		if err != nil {
			return err
		}
		channel, payload := words[2], words[3] // They follow "pmessage" and the pattern.
		if channel == barrier {
			return nil
		}
		for l := range r.links {
			if slices.Contains(l.channels, channel) {
				l.post(l.replies, &parcel{bytes: appendCommand(nil, []string{"message", channel, payload})})
			}
		}
	}
}

// A login is the name and password of an ACL user.
type login struct{ user, password string }

func (u login) hello() Command { return Command{"HELLO", "3", "AUTH", u.user, u.password} }

// logIn answers a command that ends in a user and a password.
func (r *relay) logIn(l *link, cmd Command) ([]byte, error) {
	u := login{cmd[len(cmd)-2], cmd[len(cmd)-1]}
	if r.users[u] == nil {
		s, err := dialSocket(r.addr, u.hello())
		if err != nil {
			return nil, err
		}
		r.users[u] = s
	}
	l.login = u
	replies, err := r.users[u].exchange(Trip{cmd})
	return bytes.Join(replies, nil), err
}

// subscribe first asks the server whether a user may, on a connection that it then closes.
func (r *relay) subscribe(l *link, cmd Command) (reply []byte, err error) {
	if l.login != (login{}) {
		s, err := dialSocket(r.addr, l.login.hello())
		if err != nil {
			return nil, err
		}
		defer s.Close()
		if replies, err := s.exchange(Trip{cmd}); err != nil || replies[0][0] == '-' {
			return bytes.Join(replies, nil), err
		}
	}
	for _, channel := range cmd[1:] {
		l.channels = append(l.channels, channel)
		reply = fmt.Appendf(reply, "*3\r\n$9\r\nsubscribe\r\n$%d\r\n%s\r\n:%d\r\n", len(channel), channel, len(l.channels))
	}
	return reply, nil
}
