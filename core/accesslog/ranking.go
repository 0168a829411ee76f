package accesslog

import (
	"cmp"
	"math"
	"slices"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/topk"
)

// A ranking finds the n most requested URLs. It counts the first n exactly and
// in order, because a list names each URL once, and a topk.Counter alone would
// forget them all.
type ranking struct {
	n     int
	first []core.HotURL
	index map[string]int // into first
	later *topk.Counter
}

func newRanking(n int) *ranking {
	// In web traffic the n-th URL has about one request in 14 n, and a Counter
	// keeps whatever has more than one in its size.
	const spare = 16
	return &ranking{n: n, index: map[string]int{}, later: topk.New(spare * min(max(n, 1000), math.MaxInt/(2*spare)))}
}

func (r *ranking) add(url []byte, requests uint64) {
	if i, ok := r.index[string(url)]; ok {
		r.first[i].Requests += requests
	} else if len(r.first) < r.n {
		text := string(url)
		r.index[text] = len(r.first)
		r.first = append(r.first, core.HotURL{URL: text, Requests: requests})
	} else {
		r.later.Add(url, requests)
	}
}

func (r *ranking) top() []core.HotURL {
	top := slices.Clone(r.first)
	for _, count := range topk.Top(r.later.Counts(), r.n) {
		top = append(top, core.HotURL{URL: count.Text, Requests: count.N})
	}
	slices.SortStableFunc(top, func(a, b core.HotURL) int { return cmp.Compare(b.Requests, a.Requests) })
	return top[:len(r.first)]
}
