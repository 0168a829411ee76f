// Package redistest runs Redis servers on loopback for tests, and makes them
// fail in the ways that real ones do.
//
// It uses the binary that SEAWALL_REDIS_SERVER names, else redis-server from
// PATH, else miniredis. Whatever it starts ends with the test.
package redistest

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// patience bounds every wait. Only a failing test ever spends it, so it is
// sized for an overloaded machine.
const patience = 30 * time.Second

// go-redis logs each failed dial, and tests cause thousands on purpose.
func init() { logging.Disable() }

// A Server is one Redis server. Its methods fail the test on error, so call
// them from the test's goroutine.
type Server struct {
	// Addr is the server's host:port. It survives a restart.
	Addr string

	t       testing.TB
	backend backend
	admin   *redis.Client
}

// backend is what differs between redis-server and miniredis.
type backend interface {
	start(keepData bool) error
	stop()
	save() error
	freeze() error
	thaw() error
}

// Start returns a real server if one is installed, and miniredis otherwise.
// The args are redis-server's, such as "--maxmemory", "8mb". miniredis
// ignores them, so a test that depends on them calls [Real].
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	if binary(t) == "" {
		return startMini(t)
	}
	return Real(t, args...)
}

// Real is like [Start], but skips the test if no real server is installed.
func Real(t testing.TB, args ...string) *Server {
	t.Helper()
	return startProcess(t, "", append([]string{"--save", "", "--repl-diskless-sync-delay", "0"}, args...))
}

// binary returns the path of the server to run, or "" if there is none.
func binary(t testing.TB) string {
	t.Helper()
	if name := os.Getenv("SEAWALL_REDIS_SERVER"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			t.Fatalf("SEAWALL_REDIS_SERVER: %v", err)
		}
		return path
	}
	path, err := exec.LookPath("redis-server")
	if err != nil {
		return ""
	}
	return path
}

func newServer(t testing.TB, addr string, b backend) *Server {
	t.Cleanup(b.stop)
	s := &Server{Addr: addr, t: t, backend: b}
	s.admin = s.Client()
	return s
}

// IsReal reports whether s is a real server and not miniredis.
func (s *Server) IsReal() bool {
	_, ok := s.backend.(*process)
	return ok
}

// Client returns a new client with go-redis's default options. It is closed
// when the test ends.
func (s *Server) Client() *redis.Client { return newClient(s.t, s.Addr) }

func newClient(t testing.TB, addr string) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Do runs one command and returns its reply.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	reply, err := s.admin.Do(s.t.Context(), args...).Result()
	if err != nil {
		s.t.Fatalf("redis %s: %.80v: %v", s.Addr, args, err)
	}
	return reply
}

// Kill ends the server without warning its clients or replicas. Unless the
// server is frozen, its data is first set aside for [Server.Restart].
func (s *Server) Kill() {
	s.t.Helper()
	s.check("save", s.backend.save())
	s.backend.stop()
}

// Restart kills the server if it is running, and starts it with the data it had.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.check("restart", s.backend.start(true))
}

// RestartEmpty kills the server if it is running, and starts it with no data.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.backend.stop()
	s.check("restart", s.backend.start(false))
}

// Freeze stops the server without closing anything: connections are accepted
// and commands are queued, but none is run until [Server.Thaw].
func (s *Server) Freeze() {
	s.t.Helper()
	if s.IsReal() && !canSuspend {
		s.t.Skip("needs a system that can suspend a process")
	}
	s.check("freeze", s.backend.freeze())
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() {
	s.t.Helper()
	s.check("thaw", s.backend.thaw())
}

func (s *Server) check(action string, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("redis %s: %s: %v", s.Addr, action, err)
	}
}

// Eventually waits until cond holds, and fails the test if it doesn't within
// 30 s. what completes the sentence "timed out waiting until".
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(pause)
	}
}
