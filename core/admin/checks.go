package admin

import (
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/diagnose"
)

// routeAudits are a route's checks since the instance began.
type routeAudits struct {
	Route        string `json:"route"`
	Checks       uint64 `json:"checks"` // all but the inconclusive
	Same         uint64 `json:"same"`
	Varies       uint64 `json:"varies"`
	Outdated     uint64 `json:"outdated"`
	Missed       uint64 `json:"missed"`
	PerClient    uint64 `json:"perClient"`
	Inconclusive uint64 `json:"inconclusive"`
	Skipped      uint64 `json:"skipped"`
}

func checks(a *core.AuditStats) uint64 {
	return a.Same + a.Varies + a.Outdated + a.Missed + a.PerClient
}

func auditsOf(routes []core.RouteStats) []routeAudits {
	all := []routeAudits{}
	for i := range routes {
		if a := &routes[i].Audit; checks(a)+a.Inconclusive+a.Skipped > 0 {
			all = append(all, routeAudits{routes[i].Name, checks(a), a.Same, a.Varies, a.Outdated, a.Missed, a.PerClient, a.Inconclusive, a.Skipped})
		}
	}
	return all
}

// wrongsOf returns the findings of a route's audits.
func wrongsOf(r *core.RouteStats) (wrongs []diagnose.Wrong) {
	for _, f := range r.Audit.Findings {
		w := diagnose.Wrong{
			Route: r.Name, PerClient: f.PerClient, Ago: time.Since(f.At), Differs: f.Differs, Tags: f.Tags, Tables: f.Tables,
			Found: r.Audit.Missed, Checks: checks(&r.Audit),
		}
		if f.PerClient {
			w.Found = r.Audit.PerClient
		}
		wrongs = append(wrongs, w)
	}
	return wrongs
}

// routeShadow is what a route in shadow would have done since the instance began.
type routeShadow struct {
	Route    string   `json:"route"`
	Reads    uint64   `json:"reads"`
	Hits     uint64   `json:"hits"`
	Wrong    uint64   `json:"wrong"`
	Dropped  uint64   `json:"dropped"`
	OriginMs int64    `json:"originMs"`
	SavedMs  int64    `json:"savedMs"`
	Differs  []string `json:"differs"`
	Advice   string   `json:"advice"`
}

func shadowsOf(routes []core.RouteStats) []routeShadow {
	all := []routeShadow{}
	for i := range routes {
		if s := routes[i].Shadow; s != nil {
			all = append(all, routeShadow{routes[i].Name, s.Reads, s.Hits, s.Wrong, s.Dropped, s.OriginTime.Milliseconds(), s.Saved.Milliseconds(), list(s.Differs), s.Advice})
		}
	}
	return all
}
