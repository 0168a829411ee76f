package topk

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestHeavyHittersSurviveNoiseInBoundedMemory(t *testing.T) {
	const size, stream = 50, 50_000
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.2, 1, 1<<30)
	c, exact := New(size), map[string]uint64{}
	for range stream {
		text := strconv.FormatUint(zipf.Uint64(), 10)
		c.Add([]byte(text), 1)
		exact[text]++
		if len(c.items) > 2*size {
			t.Fatalf("it holds %d strings", len(c.items))
		}
	}
	counted := map[string]uint64{}
	for _, count := range c.Counts() {
		counted[count.Text] = count.N
	}
	for text, n := range exact {
		if got := counted[text]; got > n || n-got > stream/size {
			t.Errorf("%s came %d times, and is counted as %d", text, n, got)
		}
	}
}

func TestHalvingForgetsTheRareAndTopBreaksTiesByText(t *testing.T) {
	c := New(10)
	for text, n := range map[string]uint64{"rare": 1, "b": 4, "a": 5, "c": 8} {
		c.Add([]byte(text), n)
	}
	c.Halve()
	for n, want := range map[int][]Count{-1: nil, 1: {{"c", 4}}, 9: {{"c", 4}, {"a", 2}, {"b", 2}}} {
		if got := Top(c.Counts(), n); !slices.Equal(got, want) {
			t.Errorf("the top %d are %v", n, got)
		}
	}
}

func TestCounterOfNoSizeStillCounts(t *testing.T) {
	c := New(0)
	c.Add([]byte("a"), 1)
	if len(c.Counts()) != 1 {
		t.Errorf("got %v", c.Counts())
	}
}
