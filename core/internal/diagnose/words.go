package diagnose

import (
	"fmt"
	"strconv"
	"time"
)

// withShed adds that clients are being turned away, if they are.
func (f *Finding) withShed(s span, c Counts) *Finding {
	if c.Shed > 0 {
		f.Urgent = true
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s are shed: they get the fallback or a 503.", perSecond(s, c.Shed)))
	}
	return f
}

func count(n float64) string {
	digits := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func perSecond(s span, n float64) string {
	if n = s.rate(n); 0 < n && n < 10 {
		return fmt.Sprintf("%.1f/s", n)
	}
	return count(n) + "/s"
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*min(share, 1)) }

func mean(c Counts) time.Duration {
	return time.Duration(ratio(c.CallSeconds, c.Calls) * float64(time.Second)).Round(time.Millisecond)
}
