package main

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"
)

// A Sample is the whole process at one moment: all instances, the load, and
// the embedded Redis if there is one.
type Sample struct {
	At         Seconds `json:"at_s"`
	HeapMiB    float64 `json:"live_heap_mib"`
	Goroutines int     `json:"goroutines"`
}

// sample takes samples at even steps through a run.
func sample(ctx context.Context, start time.Time, length time.Duration) []Sample {
	const n = 300
	samples := make([]Sample, 0, n)
	// This is what the last collection found alive, so garbage doesn't count.
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for at := time.Duration(0); len(samples) < n && sleepUntil(ctx, start.Add(at)); at += length / n {
		metrics.Read(live)
		samples = append(samples, Sample{seconds(at), float64(live[0].Value.Uint64()) / (1 << 20), runtime.NumGoroutine()})
	}
	return samples
}
