// Drill replays cache outages against seawall and a plain TTL cache, on several
// instances in one process. It reports what reached the database, and what visitors got.
//
//	go run -C example/drill .                # on simulated databases: two minutes
//	go run -C example/drill . -postgres      # the published figures: eleven minutes
//	go run -C example/drill . -run soak      # ten minutes with faults
//
// It prints Markdown tables, and writes no file unless -chart or -json names one.
// It exits with 1 if a target was missed, and with 2 if it could not run.
//
// It starts private servers on loopback, and removes them afterwards. On a server
// that -redis or -dsn names, it writes only under a random prefix or schema, which
// it deletes. Redis is killed and frozen by a proxy, but PostgreSQL is really overloaded.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9/logging"
)

type settings struct {
	postgres, alone    bool
	drills, redis, dsn string
	chart, json, from  string
	seed               uint64
	log                *slog.Logger
}

func main() {
	s := settings{log: slog.New(slog.DiscardHandler)}
	flag.StringVar(&s.drills, "run", "", "run only these comma-separated `drills`:\n"+strings.Join(names(catalog(1)), ", "))
	flag.BoolVar(&s.postgres, "postgres", false, "run on a private PostgreSQL, not on simulated databases")
	flag.StringVar(&s.dsn, "dsn", "", "run on the PostgreSQL at this `DSN`, which the drills will overload")
	flag.StringVar(&s.redis, "redis", "", "use the standalone Redis at this `address` or redis:// URL (default a private one)")
	flag.StringVar(&s.chart, "chart", "", "draw the database's load into this PNG `file`")
	flag.StringVar(&s.json, "json", "", "write every figure to this `file`")
	flag.StringVar(&s.from, "from", "", "run nothing, and redo the tables and the chart from this JSON `file`")
	flag.Uint64Var(&s.seed, "seed", 1, "the seed of the load")
	flag.BoolVar(&s.alone, "alone", false, "give every row the machine to itself, as -postgres does")
	verbose := flag.Bool("v", false, "show the caches' logs")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "drill: unexpected argument %q; choose drills with -run, and a database with -dsn\n", flag.Arg(0))
		os.Exit(2)
	}
	s.postgres = s.postgres || s.dsn != ""
	if *verbose {
		s.log = slog.Default()
	}
	gin.SetMode(gin.ReleaseMode)
	logging.Disable() // go-redis would report each connection that a drill cuts

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt skips the clean-up
	missed, err := run(ctx, s, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "drill:", err)
		os.Exit(2)
	}
	if missed > 0 {
		os.Exit(1)
	}
}

// run reports what has finished even after an error or an interrupt.
func run(ctx context.Context, s settings, out io.Writer) (missed int, err error) {
	var report Report
	if s.from != "" {
		err = report.read(s.from)
	} else {
		err = report.measure(ctx, s)
	}
	if len(report.Drills) == 0 {
		return 0, err
	}
	report.print(out)
	if s.json != "" {
		err = errors.Join(err, report.write(s.json))
	}
	if s.chart != "" {
		err = errors.Join(err, report.draw(s.chart))
	}
	_, missed = report.score()
	return missed, err
}

func (r *Report) measure(ctx context.Context, s settings) (err error) {
	if _, err := choose(catalog(1), s.drills, s.postgres); err != nil { // before any server starts
		return err
	}
	var e environment
	defer func() { err = errors.Join(err, e.close()) }()
	if err := e.open(ctx, s); err != nil {
		return err
	}
	if *r, err = e.describe(ctx); err != nil {
		return err
	}
	r.Seed = s.seed

	drills, _ := choose(catalog(capacity(r.Capacity)), s.drills, s.postgres)
	trials, waves := plan(drills, s.alone || !e.hasRoom())
	err = runAll(ctx, waves, &e, s.seed)
	r.Drills = tables(trials)
	if err == nil && s.postgres {
		r.CapacityAfter, err = e.capacity(ctx)
	}
	return err
}
