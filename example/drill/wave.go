package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A wave is trials that run at the same time.
type wave []*trial

// plan returns a trial for each row, in the order of the tables, and the waves to run them in.
func plan(drills []drill, alone bool) (trials []*trial, waves []wave) {
	for i := range drills {
		for j := range drills[i].rows {
			t := &trial{drill: &drills[i], row: &drills[i].rows[j]}
			trials = append(trials, t)
			k := slices.IndexFunc(waves, func(w wave) bool { return w[0].wave() == t.wave() })
			if alone || k < 0 {
				waves = append(waves, wave{t})
			} else {
				waves[k] = append(waves[k], t)
			}
		}
	}
	return trials, waves
}

// wave returns the number of a trial's wave. The plain caches have one of their
// own, since their thousands of waiting requests would slow the rows that have targets.
func (t *trial) wave() int {
	if t.row.setup == plainCache {
		return 0
	}
	return t.drill.wave
}

func (w wave) length() (longest time.Duration) {
	for _, t := range w {
		longest = max(longest, t.drill.length)
	}
	return longest
}

func (w wave) String() string {
	var names []string
	for _, t := range w {
		names = append(names, t.drill.name)
	}
	if len(w) == 1 {
		return w[0].String()
	}
	if w[0].row.setup == plainCache {
		return "the plain caches"
	}
	return strings.Join(slices.Compact(names), ", ")
}

// run takes the trials through each step together, so that one's warm-up never
// weighs on another's figures.
func (w wave) run(ctx context.Context, e *environment, seed uint64, playing func()) (err error) {
	defer func() {
		for _, t := range w {
			err = errors.Join(err, t.close())
		}
	}()
	runtime.GC() // of the last wave's heap
	if err := w.each(ctx, func(ctx context.Context, t *trial) error { return t.open(ctx, e) }); err != nil {
		return err
	}
	if err := w.each(ctx, func(ctx context.Context, t *trial) error { return t.warm(ctx) }); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	playing()
	return w.each(ctx, func(ctx context.Context, t *trial) error { return t.play(ctx, seed) })
}

func (w wave) each(ctx context.Context, step func(context.Context, *trial) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range w {
		group.Go(func() error {
			if err := step(ctx, t); err != nil {
				return fmt.Errorf("%v: %w", t, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// tables returns the results of the trials that have been played.
func tables(trials []*trial) (tables []*Table) {
	for _, t := range trials {
		if t.result == nil {
			continue
		}
		if d := t.drill; len(tables) == 0 || tables[len(tables)-1].Name != d.name {
			table := &Table{Name: d.name, Title: d.title, Workload: d.String()}
			for _, f := range d.faults {
				table.Faults = append(table.Faults, Span{string(f.what), seconds(f.from), seconds(f.to)})
			}
			tables = append(tables, table)
		}
		table := tables[len(tables)-1]
		table.Rows = append(table.Rows, t.result)
	}
	return tables
}
