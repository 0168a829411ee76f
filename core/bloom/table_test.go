package bloom

import (
	"context"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/testdata/heap"
)

// Instances of different versions and machines exchange hashes.
func TestHashNeverChanges(t *testing.T) {
	if got := hash("abc"); got != 0xba7816bf8f01cfea {
		t.Errorf("hash = %#x", got)
	}
}

func TestAFullTableStaysUnderItsErrorRate(t *testing.T) {
	for _, test := range []struct {
		capacity int64
		rate     float64
	}{{1, 0.001}, {300, 0.001}, {20_000, 0.9}, {20_000, 0.01}, {20_000, 0.0001}} {
		table := newTable(test.capacity, test.rate)
		for i := range test.capacity {
			table.add(hash(strconv.FormatInt(i, 10)))
		}
		tries, passed := max(int(60/test.rate), 10_000), 0
		for i := range tries {
			if table.has(uint64(i) * 0xd1342543de82ef95) {
				passed++
			}
		}
		if rate := float64(passed) / float64(tries); rate > 0.8*test.rate {
			t.Errorf("%+v: measured %g", test, rate)
		}
	}
}

func TestAHundredMillionIDsFitIn300MB(t *testing.T) {
	if size := bytesFor(100e6, 0.0001); size > 300e6 {
		t.Errorf("%.0f bytes", size)
	}
}

// BenchmarkFilter loads a filter to its capacity, and then tests ids. Run one
// size at a time: the larger takes two minutes.
func BenchmarkFilter(b *testing.B) {
	for name, n := range map[string]int{"1M": 1e6, "100M": 100e6} {
		b.Run(name, func(b *testing.B) {
			cache, _ := core.New(core.Options{Logger: slog.New(slog.DiscardHandler)})
			defer cache.Close()
			before, start := heap.Live(), time.Now()
			f, err := New(cache, Options{Capacity: n, Load: func(context.Context) iter.Seq2[string, error] {
				return func(yield func(string, error) bool) {
					for i := range n {
						if !yield(strconv.Itoa(i), nil) {
							return
						}
					}
				}
			}})
			if err != nil || f.Wait(b.Context()) != nil {
				b.Fatal("not loaded: ", err)
			}
			took, size := time.Since(start), float64(heap.Live()-before)

			r := httptest.NewRequest(http.MethodGet, "/", nil)
			const missing = 10_000_000
			passed, start := 0, time.Now()
			for i := range missing {
				if f.Exists(r, strconv.Itoa(n+i)) {
					passed++
				}
			}
			refusal := time.Since(start) / missing
			for i := 0; b.Loop(); i++ {
				if !f.Exists(r, strconv.Itoa(i%n)) {
					b.Fatalf("%d is refused", i%n)
				}
			}
			b.ReportMetric(size/1e6, "MB")
			b.ReportMetric(took.Seconds(), "load-s")
			b.ReportMetric(float64(refusal), "ns/refusal")
			b.ReportMetric(100*float64(passed)/missing, "%passed")
		})
	}
}
