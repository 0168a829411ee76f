package entry

import (
	"testing"

	"github.com/seawall/seawall/core/internal/clock"
)

func TestExpiryEndsTheFreshnessOfOlderEntriesOnly(t *testing.T) {
	x := Expiries{{Seq: 2, At: 5}, {Seq: 4, At: 40}, {Seq: 6, At: 200}}
	for seq, want := range map[int64]clock.Time{1: 10, 2: 40, 3: 40, 5: 100, 6: 100} {
		e := &Entry{Born: 10, Expires: 100}
		if got := x.Apply(e, seq); got.Expires != want || got.Is(Expired) != (seq < 6) {
			t.Errorf("an entry from %d becomes %+v, want it to expire at %d", seq, got, want)
		}
		if e.Expires != 100 || e.Flags != 0 {
			t.Error("the shared entry was changed")
		}
	}
}

func TestMergedExpiriesNeverLengthenALife(t *testing.T) {
	var x Expiries
	for seq := range int64(20) {
		x = x.With(Expiry{Seq: seq + 1, At: clock.Time(seq + 1)})
	}
	if len(x) > 4 {
		t.Errorf("%d are kept", len(x))
	}
	for seq := range int64(20) {
		if got := x.Apply(&Entry{Expires: 100}, seq).Expires; got > clock.Time(seq+1) {
			t.Errorf("an entry from %d expires at %d", seq, got)
		}
	}
}
