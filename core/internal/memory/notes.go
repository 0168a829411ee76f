package memory

import (
	"time"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/key"
)

// A Note is something learnt about a key. Notes only choose a request's way,
// never its answer, so any of them may be lost.
type Note uint8

// The notes.
const (
	Unshareable Note = iota // its answers are never shared: run it outside flights and the gate
	Solitary                // its last answer could not be shared: run it outside flights
	Public                  // its answers may be shared among signed-in clients
	Delegated               // a mount further in decides about it
	Inline                  // a background request can't refresh it
	Resting                 // its refresh has just failed
	Elsewhere               // another instance is refreshing it
	Seen                    // it was refused as one variant too many
)

var noteLife = [...]time.Duration{
	Unshareable: 2 * time.Minute,
	Solitary:    2 * time.Minute,
	Public:      clock.Forever,
	Delegated:   clock.Forever,
	Inline:      10 * time.Minute,
	Resting:     time.Second,
	Elsewhere:   100 * time.Millisecond,
	Seen:        10 * time.Minute,
}

const maxNotes = 1 << 15

type noteKey struct {
	hash uint64
	note Note
}

// Note records n about k.
func (m *Memory) Note(k key.Key, n Note) {
	m.notes.Set(noteKey{m.hash(k), n}, m.clock.Now().Add(noteLife[n]))
}

// Noted reports whether n is known about k.
func (m *Memory) Noted(k key.Key, n Note) bool {
	until, ok := m.notes.GetIfPresent(noteKey{m.hash(k), n})
	return ok && m.clock.Now() < until
}

// Forget withdraws notes about k.
func (m *Memory) Forget(k key.Key, notes ...Note) {
	hash := m.hash(k)
	for _, n := range notes {
		m.notes.Invalidate(noteKey{hash, n})
	}
}
