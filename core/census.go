package core

import (
	"hash/maphash"
	"sync"

	"github.com/seawall/seawall/core/internal/key"
)

// fragmented is how many values make a header worth a warning.
const fragmented = 32

// A headerCensus watches the keyed headers of a route's fills: which ones split
// its entries too finely, and which ones most clients send.
type headerCensus struct {
	mu      sync.Mutex
	fills   int
	headers map[string]*headerCount
}

type headerCount struct {
	fills  int
	values map[uint64]struct{} // up to fragmented
}

var censusSeed = maphash.MakeSeed()

// observe counts a key, and returns the headers that have just reached the threshold.
func (c *headerCensus) observe(k key.Key) (fragmenting []string) {
	const maxHeaders = 64
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fills++
	for name, value := range k.Headers() {
		count := c.headers[name]
		if value == "" || count == nil && (len(c.headers) >= maxHeaders || len(name) > 128) {
			continue
		}
		if count == nil {
			if c.headers == nil {
				c.headers = map[string]*headerCount{}
			}
			count = &headerCount{values: map[uint64]struct{}{}}
			c.headers[name] = count
		}
		if count.fills++; len(count.values) < fragmented {
			count.values[maphash.String(censusSeed, value)] = struct{}{}
			if len(count.values) == fragmented {
				fragmenting = append(fragmenting, name)
			}
		}
	}
	return fragmenting
}

// usual returns the headers in most keys, and false if there has been no fill to learn from.
func (c *headerCensus) usual() (names []string, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, count := range c.headers {
		if 2*count.fills > c.fills {
			names = append(names, name)
		}
	}
	return names, c.fills > 0
}
