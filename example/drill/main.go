// Drill replays published cache outages against seawall, on several instances
// in one process, and reports how much reached the origin and what visitors got.
//
//	go run -C example/drill .                              # shortened, about two minutes
//	go run -C example/drill . -full -redis 127.0.0.1:6379  # the published figures
//	go run -C example/drill . -full -run soak              # ten minutes with faults
//
// It prints tables, and writes them with charts and JSON to a folder. It exits
// with 1 if a target was missed, and with 2 if it could not run.
//
// On a real Redis it writes only under a random "seawall:drill-…:" prefix, which
// it deletes afterwards. Redis is killed and frozen by a proxy, not for real.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9/logging"

	"github.com/seawall/seawall/example/drill/internal/backend"
	"github.com/seawall/seawall/example/drill/internal/origin"
)

type settings struct {
	full, alone        bool
	drills, redis, out string
	from               string
	seed               uint64
	log                *slog.Logger
}

func main() {
	s := settings{log: slog.New(slog.DiscardHandler)}
	flag.BoolVar(&s.full, "full", false, "run the full workloads, not the shortened ones")
	flag.StringVar(&s.drills, "run", "", "run only these comma-separated `drills` (default all but soak):\n"+strings.Join(names(catalog(short)), ", "))
	flag.StringVar(&s.redis, "redis", "", "use the standalone Redis at this `address` or redis:// URL (default an embedded one)")
	flag.StringVar(&s.out, "out", "out", "write the tables, charts and JSON to this `folder`")
	flag.Uint64Var(&s.seed, "seed", 1, "the seed of the load")
	flag.BoolVar(&s.alone, "alone", false, "give every row the machine to itself, which takes longer")
	flag.StringVar(&s.from, "from", "", "run nothing, and redo the tables and charts from this JSON `file`")
	verbose := flag.Bool("v", false, "show the caches' logs")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "drill: unexpected argument %q; choose drills with -run\n", flag.Arg(0))
		os.Exit(2)
	}
	if *verbose {
		s.log = slog.Default()
	}
	gin.SetMode(gin.ReleaseMode)
	logging.Disable() // go-redis would report each connection that a drill cuts

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt skips the clean-up
	missed, err := run(ctx, s)
	if err != nil {
		fmt.Fprintln(os.Stderr, "drill:", err)
		os.Exit(2)
	}
	if missed > 0 {
		os.Exit(1)
	}
}

// run reports what has finished even after an error or an interrupt.
func run(ctx context.Context, s settings) (missed int, err error) {
	if err := os.MkdirAll(s.out, 0o755); err != nil {
		return 0, err
	}
	var report Report
	if s.from != "" {
		err = report.read(s.from)
	} else {
		err = report.measure(ctx, s)
	}
	if len(report.Drills) == 0 {
		return 0, err
	}
	report.print(os.Stdout)
	_, missed, _ = report.score()
	return missed, errors.Join(err, report.write(s.out))
}

func (r *Report) measure(ctx context.Context, s settings) error {
	drills, err := choose(catalog(size(s.full)), s.drills)
	if err != nil {
		return err
	}
	redis, err := backend.Open(ctx, backend.Config{Server: s.redis})
	if err != nil {
		return err
	}
	*r = Report{
		Set: by(size(s.full), "full", "shortened"), Date: time.Now().UTC().Truncate(time.Second), Seed: s.seed,
		Machine: fmt.Sprintf("%d cores (%s/%s, %s)", runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, runtime.Version()),
		Redis:   redis.Version(ctx),
		Origin: fmt.Sprintf("%d connections, %v a query, up to %d× slower as %d callers queue; visitors give up after %v",
			origin.Pool, origin.Service, origin.MaxSlowdown, origin.Saturation, patience),
	}
	if err := redis.Close(); err != nil {
		return err
	}
	trials, waves := plan(drills, s.alone)
	err = runAll(ctx, waves, s)
	r.Drills = tables(trials)
	return err
}
