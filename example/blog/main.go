// Blog is a small API on GORM that is cached without a line of invalidation:
// package sqltags learns from its SQL what each page depends on. On SQLite it
// needs nothing installed:
//
//	go run -C example/blog .
//	go run -C example/blog . -postgres postgres://localhost/blog
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/admin"
	"github.com/seawall/seawall/core/sqltags"
)

func main() {
	port := flag.Int("port", 8080, "the port on 127.0.0.1; 0 takes a free one")
	postgres := flag.String("postgres", "", "the URL of a PostgreSQL database to create the tables in (default a temporary SQLite file)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *port, *postgres, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "blog:", err)
		os.Exit(1)
	}
}

// run serves the blog until ctx ends.
func run(ctx context.Context, port int, postgres string, out io.Writer) error {
	driver, dsn := "pgx", postgres
	if postgres == "" {
		dir, err := os.MkdirTemp("", "blog")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		driver, dsn = "sqlite", sqliteDSN(filepath.Join(dir, "blog.db"))
	}
	cache, err := core.New(core.Options{})
	if err != nil {
		return err
	}
	defer cache.Close()

	pool, err := sqltags.Open(cache, driver, dsn) // in place of sql.Open
	if err != nil {
		return err
	}
	defer pool.Close()
	pool.SetMaxOpenConns(10)
	db, err := openGORM(driver, pool)
	if err == nil {
		err = setUp(db)
	}
	if err != nil {
		return err
	}
	mux, err := newBlog(cache, gormStore{db}, time.Hour)
	if err != nil {
		return err
	}
	page, err := admin.New(cache, admin.Options{Authorize: local})
	if err != nil {
		return err
	}
	mux.Handle("/admin/", page)
	return listen(ctx, port, mux, out)
}

// local stands in for a real check of who is an operator. The host's name keeps
// out a site that points its DNS at loopback.
func local(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	return host == "127.0.0.1" || host == "localhost"
}

func listen(ctx context.Context, port int, handler http.Handler, out io.Writer) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	fmt.Fprintf(out, welcome, "http://"+listener.Addr().String())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const welcome = `The blog is at %[1]s. Watch Cache-Status as you try:

  curl -i %[1]s/articles/7                           # a miss, then hits for an hour
  curl -X PUT -b session=user-8 -d text=Hi %[1]s/me  # its author's new bio ends that page, and not /articles/9
  curl -b session=user-1 %[1]s/feed                  # a personal page, made of cached values

The admin page at %[1]s/admin/ looks up the tables behind a URL.

`
