// Example is a small shop behind seawall, over a slow simulated database. It
// needs nothing installed:
//
//	go run ./example
//	go run ./example -stage all
//
// Copies on one Redis share their entries, though each has a database of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

type config struct {
	framework, redis, stage string
	port                    int
	warm                    bool
}

func main() {
	var c config
	flag.StringVar(&c.framework, "framework", "gin", "gin, echo or nethttp")
	flag.IntVar(&c.port, "port", 8080, "the port on 127.0.0.1; 0 takes a free one")
	flag.StringVar(&c.redis, "redis", "", "a Redis server's host:port (default none)")
	flag.BoolVar(&c.warm, "warm", true, "warm the product pages and pin the first before opening")
	flag.StringVar(&c.stage, "stage", "", "send the shop traffic, and stage failures in it: all, or some of "+strings.Join(sceneNames(), ","))
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, c, os.Stdout, slog.Default())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

// run serves the shop until ctx ends.
func run(ctx context.Context, c config, out io.Writer, log *slog.Logger) error {
	if routers[c.framework] == nil {
		return fmt.Errorf("-framework is %q; want gin, echo or nethttp", c.framework)
	}
	program, err := chooseScenes(c.stage, c.redis != "")
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", c.port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()
	base := "http://" + listener.Addr().String()

	var rdb redis.UniversalClient
	st := &stage{base: base, out: out, transport: &http.Transport{MaxIdleConnsPerHost: 500}}
	if c.redis != "" {
		rdb = redis.NewClient(&redis.Options{Addr: c.redis, Limiter: &st.redis})
		defer rdb.Close()
	}
	if st.shop, err = newShop(newDatabase(), rdb, log); err != nil {
		return err
	}
	defer st.cache.Close()
	router := routers[c.framework](st.shop)
	st.cache.Attach(router)

	if c.warm {
		report, err := st.prepare(ctx)
		if err != nil {
			log.Warn("shop: opening without a full warm-up", "error", err)
		}
		fmt.Fprintf(out, "Pinned /products/1 and warmed %d product pages; %d were in the cache.\n", report.Warmed, report.Fresh)
	}
	fmt.Fprintf(out, welcome, base, c.framework)

	server := &http.Server{Handler: router, ReadHeaderTimeout: 5 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		st.play(ctx, program)
		<-ctx.Done()
		return server.Close()
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const welcome = `The shop is open at %[1]s on %[2]s. Watch Cache-Status as you try:

  curl -i %[1]s/prices/7                    # a miss, then hits for up to 10 s
  curl -X PUT -d cents=999 %[1]s/prices/7   # a write, which invalidates it
  curl -i %[1]s/products/7                  # warmed, and refreshed in the background
  curl -b session=ann %[1]s/my/products/7   # a personal page, made of cached values
  curl -i '%[1]s/products/[9001-9003]'      # the Bloom filter refuses all but a spot check
  curl %[1]s/db                             # how many queries the database has had

The admin page is at %[1]s/admin/ and the metrics at %[1]s/metrics.
With -stage all, the shop goes through each failure while you watch the admin page.

`
