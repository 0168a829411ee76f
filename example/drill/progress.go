package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// runAll runs the waves in turn, with a progress bar on a terminal and a line
// for each wave elsewhere.
func runAll(ctx context.Context, waves []wave, e *environment, seed uint64) error {
	var total, done time.Duration
	for _, w := range waves {
		total += w.length()
	}
	fmt.Fprintf(os.Stderr, "%v of load, plus warm-ups and the wait for the last answers\n", total)
	terminal := term.IsTerminal(int(os.Stderr.Fd()))
	bar := progressbar.NewOptions64(total.Milliseconds(),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(terminal),
		progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionUseANSICodes(true))
	defer func() { _ = bar.Clear() }()

	for i, w := range waves {
		bar.Describe(w.String())
		if !terminal {
			fmt.Fprintf(os.Stderr, "%d/%d %v (%v)\n", i+1, len(waves), w, w.length())
		}
		var ticking sync.WaitGroup
		playing, stop := context.WithCancel(ctx)
		err := w.run(ctx, e, seed, func() {
			ticking.Go(func() {
				for start := time.Now(); sleepUntil(playing, time.Now().Add(time.Second/4)); {
					_ = bar.Set64((done + min(time.Since(start), w.length())).Milliseconds()) // only a terminal's trouble
				}
			})
		})
		stop()
		ticking.Wait()
		if err != nil {
			return err
		}
		done += w.length()
	}
	return nil
}
