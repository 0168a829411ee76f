package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/seawall/seawall/example/drill/internal/backend"
	"github.com/seawall/seawall/example/drill/internal/origin"
	"github.com/seawall/seawall/example/drill/internal/postgres"
	"github.com/seawall/seawall/example/drill/internal/server"
)

// maxCapacity is the most that workloads are scaled to. Beyond it, one process can't make the load.
const maxCapacity = 1000

// An environment is the servers that the drills run on.
type environment struct {
	redis    string             // empty: each row embeds one
	postgres *postgres.Database // nil: each row simulates a database
	log      *slog.Logger
	servers  []*server.Server // that were started for this run
}

// open starts what the settings don't name. Call close even if it fails.
func (e *environment) open(ctx context.Context, s settings) error {
	e.redis, e.log = s.redis, s.log
	if e.redis == "" {
		switch private, err := server.Redis(ctx); {
		case errors.Is(err, server.ErrNotInstalled):
			fmt.Fprintf(os.Stderr, "drill: %v, so rows run one by one on an embedded Redis. It is far slower, and targets may be missed for that.\n", err)
		case err != nil:
			return err
		default:
			e.redis, e.servers = private.Address, append(e.servers, private)
		}
	}
	if !s.postgres {
		return nil
	}
	if s.dsn == "" {
		private, err := server.Postgres(ctx)
		if err != nil {
			return err
		}
		s.dsn, e.servers = private.Address, append(e.servers, private)
	}
	var err error
	e.postgres, err = postgres.Open(ctx, s.dsn)
	return err
}

func (e *environment) close() (err error) {
	if e.postgres != nil {
		err = e.postgres.Close()
	}
	for _, s := range slices.Backward(e.servers) {
		s.Stop()
	}
	return err
}

// database returns the one for a row.
func (e *environment) database() origin.Database {
	if e.postgres != nil {
		return e.postgres
	}
	return origin.NewSimulated()
}

// hasRoom reports whether rows can run at the same time without weighing on each other.
func (e *environment) hasRoom() bool { return e.postgres == nil && e.redis != "" }

func (e *environment) capacity(ctx context.Context) (int, error) {
	if e.postgres == nil {
		return origin.SimulatedCapacity, nil
	}
	return origin.Capacity(ctx, e.postgres, 4*time.Second)
}

// describe starts a report.
func (e *environment) describe(ctx context.Context) (Report, error) {
	r := Report{
		Date: time.Now().UTC().Truncate(time.Second), Database: fmt.Sprint(e.database()),
		Machine: fmt.Sprintf("%d cores (%s/%s, %s)", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version()),
	}
	redis, err := backend.Open(ctx, backend.Config{Server: e.redis})
	if err != nil {
		return r, err
	}
	r.Redis = redis.Version(ctx)
	if err := redis.Close(); err != nil {
		return r, err
	}
	if r.Capacity, err = e.capacity(ctx); r.Capacity > maxCapacity {
		r.Database += fmt.Sprintf(" (which can do %s pages a second, more than the drills scale to)", count(r.Capacity))
		r.Capacity = maxCapacity
	}
	return r, err
}
