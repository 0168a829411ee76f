package reply

import (
	"strconv"
	"sync/atomic"
	"time"
)

// ages holds the values of Age for three days, made as they are first needed.
var ages [1024]atomic.Pointer[[256]string]

// Age returns d as the value of an Age header, without allocating for each hit.
func Age(d time.Duration) []string {
	n := uint64(max(d, 0)) / uint64(time.Second)
	if n >= uint64(len(ages))*256 {
		return []string{strconv.FormatUint(n, 10)}
	}
	block, i := ages[n/256].Load(), n%256
	if block == nil {
		block = new([256]string)
		for j := range block {
			block[j] = strconv.FormatUint(n-i+uint64(j), 10)
		}
		ages[n/256].Store(block)
	}
	return block[i : i+1 : i+1]
}
