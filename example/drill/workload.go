package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/seawall/seawall/example/drill/internal/load"
	"github.com/seawall/seawall/example/drill/internal/origin"
)

// A capacity is the product pages that the database can build in a second.
// Every workload is stated in multiples of it.
type capacity int

func (c capacity) times(multiple float64) int { return int(math.Ceil(float64(c) * multiple)) }

// A workload is what every row of a drill gets. Each starts with the popular
// pages just cached.
type workload struct {
	capacity  capacity
	instances int
	keys      int  // popular product pages
	zipf      bool // their popularity; otherwise uniform
	ttl       time.Duration
	rates     rates
	faults    []fault

	// The outage lasts from onset to length. Scans and deploys start at onset,
	// and earlier requests are left out of the visitors' figures.
	onset, length time.Duration
	deploy        bool
}

// A kind is a kind of request.
type kind int

const (
	popular kind = iota // a product whose page starts cached
	rare                // a product from the rest of the catalog
	hot                 // the sale page, which is slow to rebuild

	scan          // from one address, for products that don't exist and never repeat
	disguisedScan // likewise, but each from a new address and in a disguise

	browse  // a category, on another route; half of these are new, and so miss
	account // a signed-in customer's own page
	order   // a write

	kinds
)

// rates are requests a second, by kind, as multiples of the capacity.
type rates [kinds]float64

// bystanders have no part in an outage. Every workload has them.
var bystanders = rates{browse: 0.1, account: 0.1, order: 0.05}

// A fault is a time for which something is broken.
type fault struct {
	what     trouble
	from, to time.Duration
}

type trouble string

const (
	redisKilled trouble = "Redis killed"
	redisFrozen trouble = "Redis frozen"
	originDown  trouble = "origin down"
)

func (w workload) rate(k kind) int { return w.capacity.times(w.rates[k] + bystanders[k]) }

func (w workload) streams() []load.Stream {
	const categories, customers = 10, 10_000
	popularity := load.Uniform(w.keys)
	if w.zipf {
		popularity = load.Zipf(w.keys)
	}
	streams := []load.Stream{
		popular:       {Pick: popularity},
		rare:          {Pick: load.Between(w.keys, origin.Products)},
		hot:           {Pick: load.Uniform(1)},
		scan:          {Pick: load.Unique(origin.Products), From: w.onset},
		disguisedScan: {Pick: load.Unique(origin.Products), From: w.onset},
		browse:        {Pick: load.Either(load.Uniform(categories), load.Unique(categories))},
		account:       {Pick: load.Uniform(customers)},
		order:         {Pick: load.Uniform(origin.Products)},
	}
	for k := range kinds {
		streams[k].Rate = w.rate(k)
	}
	return streams
}

func (w workload) String() string {
	parts := []string{fmt.Sprintf("%d instances, TTL %g s, measured from %g to %g s", w.instances, w.ttl.Seconds(), w.onset.Seconds(), w.length.Seconds())}
	pages := fmt.Sprintf("for %s cached pages", count(w.keys))
	if w.zipf {
		pages += " (Zipf)"
	}
	for k, what := range [kinds]string{
		popular:       pages,
		rare:          "for uncached ones",
		hot:           "for one hot page",
		scan:          "for missing ids, from one address",
		disguisedScan: "for missing ids, each from a new address and in one of " + fmt.Sprint(len(disguises)) + " disguises",
	} {
		if w.rates[k] > 0 {
			parts = append(parts, fmt.Sprintf("%g× %s", w.rates[k], what))
		}
	}
	if w.deploy {
		parts = append(parts, fmt.Sprintf("a new version replaces every instance at %g s", w.onset.Seconds()))
	}
	const listed = 3
	for _, f := range w.faults[:min(len(w.faults), listed)] {
		parts = append(parts, fmt.Sprintf("%s from %g to %g s", f.what, f.from.Seconds(), f.to.Seconds()))
	}
	if more := len(w.faults) - listed; more > 0 {
		parts = append(parts, fmt.Sprint(more, " more faults"))
	}
	return strings.Join(parts, "; ")
}
