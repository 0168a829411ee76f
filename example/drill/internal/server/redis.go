package server

import (
	"context"
	"fmt"
	"net"
	"os/exec"
)

// Redis starts a redis-server that saves nothing.
func Redis(ctx context.Context) (*Server, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, fmt.Errorf("redis-server is %w", ErrNotInstalled)
	}
	s, err := newServer("redis")
	if err != nil {
		return nil, err
	}
	s.Address = "127.0.0.1:" + s.port
	err = s.start(ctx, s.command(program, "--bind", "127.0.0.1", "--port", s.port, "--save", ""), func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}
