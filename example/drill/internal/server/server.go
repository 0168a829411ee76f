// Package server starts private Redis and PostgreSQL servers on loopback, from
// the programs that are installed.
package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"
)

// ErrNotInstalled says that a server's program was not found.
var ErrNotInstalled = errors.New("not installed")

// A Server is a process with a temporary folder.
type Server struct {
	// Address is host:port for Redis, and a DSN for PostgreSQL.
	Address string

	dir, port string
	process   *os.Process
	exited    chan struct{}
}

func newServer(name string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	s := &Server{port: fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)}
	if s.dir, err = os.MkdirTemp("", "drill-"+name); err != nil {
		return nil, err
	}
	if err := own(s.dir); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, attributes()
	return cmd
}

// start runs the server, and waits until ready reports no error.
func (s *Server) start(ctx context.Context, cmd *exec.Cmd, ready func(context.Context) error) error {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	s.process, s.exited = cmd.Process, make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // its output says why
	}()

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-s.exited:
			return fmt.Errorf("%s exited:\n%s", cmd.Path, &output)
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", cmd.Path, err)
		}
	}
}

// Stop ends the server and deletes its files.
func (s *Server) Stop() {
	if s.process != nil {
		interrupt(s.process)
		<-s.exited
	}
	os.RemoveAll(s.dir)
}
