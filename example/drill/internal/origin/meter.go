package origin

import (
	"slices"
	"sync"
	"time"
)

// A Meter records when calls came, and how many were inside at once. It records
// nothing before Start, and is safe for concurrent use.
type Meter struct {
	mu           sync.Mutex
	start        time.Time
	calls        Timeline
	inside, most int
}

// Start sets the time that the timeline counts from.
func (m *Meter) Start(t time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.start = t
}

// Enter counts a call that is inside until Leave.
func (m *Meter) Enter() { m.count(1) }

// Pass counts a call that doesn't stay.
func (m *Meter) Pass() { m.count(0) }

func (m *Meter) count(staying int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inside += staying
	if !m.start.IsZero() {
		m.calls.add(time.Since(m.start))
		m.most = max(m.most, m.inside)
	}
}

// Leave ends a call that entered.
func (m *Meter) Leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inside--
}

// Calls returns when calls came.
func (m *Meter) Calls() Timeline {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.calls)
}

// Most returns the most calls that were inside at once.
func (m *Meter) Most() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.most
}
