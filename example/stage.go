package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const calm, storm = 20 * time.Second, 30 * time.Second

// hotPrices is how many prices the ordinary traffic reads.
const hotPrices = 20

// A stage sends the shop its own traffic, and plays scenes in it.
type stage struct {
	*shop
	base      string
	transport http.RoundTripper
	out       io.Writer
	redis     cable

	requests atomic.Int64
	tasks    sync.WaitGroup
}

func (s *stage) play(ctx context.Context, program []scene) {
	if len(program) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer s.tasks.Wait()
	defer cancel()
	s.sendOrdinary(ctx)

	for _, scene := range program {
		fmt.Fprintf(s.out, "Ordinary traffic for %v, and then: %s.\n", calm, scene.name)
		if !pause(ctx, calm) {
			return
		}
		fmt.Fprintf(s.out, "  %s\n", scene.story)
		requests, queries := s.requests.Load(), s.db.queries.Load()
		during, end := context.WithTimeout(ctx, storm)
		scene.play(during, s)
		<-during.Done()
		end()
		fmt.Fprintf(s.out, "  %d requests made %d database queries.\n", s.requests.Load()-requests, s.db.queries.Load()-queries)
	}
	fmt.Fprintln(s.out, "The traffic has ended. The shop stays open.")
}

func (s *stage) sendOrdinary(ctx context.Context) {
	s.tasks.Go(func() { s.send(ctx, 300, "", anyOf("/products/", firstProducts)) })
	s.tasks.Go(func() { s.send(ctx, 100, "", anyOf("/prices/", hotPrices)) })
}

// send asks for about rate paths a second until ctx ends. Like real visitors,
// it doesn't slow down when the shop does, until 800 are waiting.
func (s *stage) send(ctx context.Context, rate int, cookie string, path func() string) {
	const batches = 50
	var visitors errgroup.Group
	visitors.SetLimit(800)
	for pause(ctx, time.Second/batches) {
		for range rate / batches {
			visitors.TryGo(func() error { return s.get(ctx, path(), cookie) })
		}
	}
	_ = visitors.Wait() // failures are the point, and show on the admin page
}

func (s *stage) get(ctx context.Context, path, cookie string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+path, nil)
	if err != nil {
		return err
	}
	if cookie != "" {
		r.Header.Set("Cookie", cookie)
	}
	s.requests.Add(1)
	response, err := s.transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// A cable is a redis.Limiter that fails the shop's own commands while it is
// cut, so that staging an outage leaves the server alone.
type cable struct{ cut atomic.Bool }

func (c *cable) Allow() error {
	if c.cut.Load() {
		return errors.New("the cable is cut")
	}
	return nil
}

func (*cable) ReportResult(error) {}
