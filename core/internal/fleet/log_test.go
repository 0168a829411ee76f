package fleet

import (
	"slices"
	"testing"
)

func TestRepeatedInvalidationKeepsItsLatestTime(t *testing.T) {
	got := withoutRepeats([]Record{{Kind: Invalidate, Name: 1, At: 9}, {Kind: Expire, Name: 1, At: 5}, {Kind: Invalidate, Name: 1, At: 2}})
	if want := []Record{{Kind: Expire, Name: 1, At: 5}, {Kind: Invalidate, Name: 1, At: 9}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
