// Package heap measures memory for tests and benchmarks.
package heap

import "runtime"

// Live returns the bytes that are reachable. It collects twice, because what
// is in a sync.Pool survives the first time.
func Live() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
