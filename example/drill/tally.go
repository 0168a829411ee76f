package main

import (
	"sync"
	"time"

	"github.com/seawall/seawall/example/drill/internal/load"
)

// A tally is what a group of visitors got.
type tally struct {
	latency load.Histogram

	mu                 sync.Mutex
	requests, answered int
	oldest             time.Duration
}

// A visit is a request that has ended.
type visit struct {
	id                  int
	reply               *reply
	planned, sent, done time.Time
}

// add counts a visit. Its latency runs from when it was planned, so that a
// stalled process can't hide a wait, and its answer's age up to when it was sent.
func (t *tally) add(v visit) {
	took := v.done.Sub(v.planned)
	t.latency.Add(took)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	if v.reply.isPage(v.id) && took <= patience {
		t.answered++
		t.oldest = max(t.oldest, v.sent.Sub(v.reply.stamp.read()))
	}
}

func (t *tally) figures() Visitors {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Visitors{
		Requests: t.requests, Answered: t.answered, Oldest: seconds(t.oldest),
		P99: seconds(t.latency.Quantile(0.99)), Slowest: seconds(t.latency.Quantile(1)),
	}
}
