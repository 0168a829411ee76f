// Package clock measures time monotonically, from the start of one cache.
package clock

import "time"

// Forever is longer than any process lives, and short enough that a few of
// them add up without overflow.
const Forever = 50 * 365 * 24 * time.Hour

// Time is an instant on one Clock. It means nothing to another process.
type Time int64

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// A Clock is cheaper to read than time.Now, and follows a testing/synctest
// bubble that it was made in.
type Clock struct{ start time.Time }

// New returns a Clock that starts now.
func New() Clock { return Clock{time.Now()} }

// Now returns the current instant.
func (c Clock) Now() Time { return Time(time.Since(c.start)) }

// At is the inverse of Wall.
func (c Clock) At(t time.Time) Time { return Time(t.Sub(c.start)) }

// Wall returns t as this machine's calendar time.
func (c Clock) Wall(t Time) time.Time { return time.Now().Add(t.Sub(c.Now())) }
