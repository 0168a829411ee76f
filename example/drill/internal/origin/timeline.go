package origin

import "time"

// Tick is the resolution of a Timeline.
const Tick = 10 * time.Millisecond

// A Timeline holds the number of calls in each Tick of a run.
type Timeline []int

func (t *Timeline) add(at time.Duration) {
	i := int(at / Tick)
	for len(*t) <= i {
		*t = append(*t, 0)
	}
	(*t)[i]++
}

// Total returns the number of calls.
func (t Timeline) Total() (calls int) {
	for _, n := range t {
		calls += n
	}
	return calls
}

// Rate returns the calls in the second that ends at the given time.
func (t Timeline) Rate(at time.Duration) int {
	from, to := max(int((at-time.Second)/Tick), 0), int(at/Tick)
	return t[min(from, len(t)):min(to, len(t))].Total()
}

// Peak returns the most calls in any one second. The second slides, since
// fixed ones would halve a burst that straddles two.
func (t Timeline) Peak() (peak int) {
	for i := range t {
		peak = max(peak, t.Rate(time.Duration(i+1)*Tick))
	}
	return peak
}
