package fleet

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/seawall/seawall/core/internal/clock"
)

// A Ramp is how far one has come. core.RampStatus describes its fields.
type Ramp struct {
	Host string `json:"host"`
	Self bool   `json:"-"`

	Step     int       `json:"step"`
	Steps    int       `json:"steps"`
	Share    float64   `json:"share"`
	Target   float64   `json:"target"`
	Deadline time.Time `json:"deadline,omitzero"`
	Waiting  string    `json:"waiting"`
}

const (
	rampVersion = "1 "
	maxRampText = 255 // for each of its texts
	// rampLife is how long a ramp is shown after the last word of it, as in members.lua.
	rampLife = 3 * time.Second
)

// encode returns the version and then JSON, to which a later release can add. No ramp is empty.
func (r *Ramp) encode() string {
	if r == nil {
		return ""
	}
	text, err := json.Marshal(r)
	if err != nil { // a deadline after the year 9999
		return ""
	}
	return rampVersion + string(text)
}

// decodeRamp returns nil for what is damaged, or of a later version.
func decodeRamp(text string) *Ramp {
	var r Ramp
	if text, known := strings.CutPrefix(text, rampVersion); !known || json.Unmarshal([]byte(text), &r) != nil {
		return nil
	}
	return &r
}

// An ownRamp is the one that this instance runs, if any.
type ownRamp struct {
	host string
	ramp atomic.Pointer[Ramp]
}

func (o *ownRamp) ShowRamp(r *Ramp) {
	if r = r.clone(); r != nil {
		r.Host, r.Self = o.host[:min(len(o.host), maxRampText)], true
		r.Waiting = r.Waiting[:min(len(r.Waiting), maxRampText)]
	}
	o.ramp.Store(r)
}

func (r *Ramp) clone() *Ramp {
	if r == nil {
		return nil
	}
	return new(*r)
}

// A heardRamp is what Redis last said of another instance's.
type heardRamp struct {
	*Ramp // nil if there was none
	at    clock.Time
}

func (m *members) currentRamp() *Ramp {
	r := m.ramp.Load()
	if heard := m.heard.Load(); r == nil && heard != nil && m.conn.Clock.Now().Sub(heard.at) < rampLife {
		r = heard.Ramp
	}
	return r.clone()
}
