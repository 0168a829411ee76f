package server

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres starts an empty PostgreSQL. It has its default settings, except that
// a query gets no parallel workers.
//
// On Linux it is confined to one core. Otherwise its dozens of busy processes
// would starve the app and the load, which in production have other machines.
func Postgres(ctx context.Context) (*Server, error) {
	initdb, postgres := postgresProgram("initdb"), postgresProgram("postgres")
	if initdb == "" || postgres == "" {
		return nil, fmt.Errorf("PostgreSQL is %w", ErrNotInstalled)
	}
	s, err := newServer("postgres")
	if err != nil {
		return nil, err
	}
	s.Address = "postgres://drill@127.0.0.1:" + s.port + "/postgres?sslmode=disable"
	if err := s.runPostgres(ctx, initdb, postgres); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) runPostgres(ctx context.Context, initdb, postgres string) error {
	install := s.command(initdb, "-D", s.dir, "-U", "drill", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if output, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	run := s.command(postgres, "-D", s.dir, "-h", "127.0.0.1", "-p", s.port, "-k", "", "-c", "max_parallel_workers_per_gather=0")
	err := s.start(ctx, run, func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, s.Address)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	if err != nil {
		return err
	}
	return confine(s.process)
}

// postgresProgram looks on PATH, and then where Debian puts it.
func postgresProgram(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name) // the pattern is valid
	return append(paths, "")[0]
}
