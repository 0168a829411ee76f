package main

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Seconds is a duration that reads well both in JSON and in a table.
type Seconds float64

func seconds(d time.Duration) Seconds { return Seconds(d.Seconds()) }

func (s Seconds) String() string {
	switch {
	case s >= 1:
		return fmt.Sprintf("%.1f s", float64(s))
	case s >= 0.01:
		return fmt.Sprintf("%.0f ms", float64(s*1000))
	}
	return fmt.Sprintf("%.1f ms", float64(s*1000))
}

// String is the share that was answered. It rounds down, so that only all is 100%.
func (v Visitors) String() string {
	if v.Requests == 0 {
		return "-"
	}
	return fmt.Sprintf("%g%%", math.Floor(1000*float64(v.Answered)/float64(v.Requests))/10)
}

// count puts commas between the thousands.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}
