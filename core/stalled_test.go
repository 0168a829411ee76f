//go:build !race

package core_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
	"github.com/seawall/seawall/core/testdata/heap"
)

var megabyte = make([]byte, 1<<20)

func TestClientsThatNeverReadTheirHitsHoldBoundedMemory(t *testing.T) {
	for _, from := range []string{"memory", "Redis"} {
		t.Run(from, func(t *testing.T) {
			Run(t, func(a *App) {
				const maxMemory = 16 << 20
				a.Options.MaxMemory, a.Options.Origin.FillTimeout = maxMemory, time.Second
				a.Route("/big/{id}", everyones, func(c Call) { _, _ = c.W.Write(megabyte) })
				a.Route("/home", everyones, Text(strings.Repeat("x", 100<<10)))
				filler := a
				if from == "Redis" {
					filler = a.WithRealRedis().Instance()
					filler.Options.MaxMemory = -1
				}
				gone, before := make(chan struct{}), heap.Live()
				for i := range size(80, 200) {
					filler.Fetch(fmt.Sprint("/big/", i))
					synctest.Wait()
					holding{gone: gone}.ask(a, fmt.Sprint("/big/", i))
				}
				time.Sleep(2 * time.Second) // a bubble keeps a stopped timer, and its request, until it is due
				held := heap.Live() - before
				a.Logf("they hold %d MiB", held>>20)
				if held > 2*maxMemory {
					a.Errorf("want at most twice MaxMemory")
				}
				hits := 0
				for i := range 20 {
					if a.Fetch(fmt.Sprint("/big/", i)).Came(Hit) {
						hits++
					}
				}
				a.Equal("pages in memory are still hits", hits > 5, true)
				a.Fetch("/big/new").Via("fwd=miss; detail=buffers")
				a.Fetch("/home").Via(Stored)
				close(gone)
				synctest.Wait()
				a.Fetch("/big/last").Via(Stored)
			})
		})
	}
}

func TestOnePageCountsOnceHoweverManyClientsAreSlowToReadIt(t *testing.T) {
	Run(t, func(a *App) {
		a.Options.MaxMemory = 16 << 20
		a.Route("/big/{id}", everyones, func(c Call) { _, _ = c.W.Write(megabyte) })
		a.Fetch("/big/hot").Via(Stored)
		gone := make(chan struct{})
		defer close(gone)
		for range 200 {
			holding{gone: gone}.ask(a, "/big/hot")
		}
		a.Fetch("/big/other").Via(Stored)
	})
}
