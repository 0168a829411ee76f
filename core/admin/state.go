package admin

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/diagnose"
)

// traffic is rates per second, and two averages that are null without a sample.
type traffic struct {
	Reads    float64 `json:"reads"`
	Hits     float64 `json:"hits"`
	Stale    float64 `json:"stale"`
	Waited   float64 `json:"waited"`
	NotFound float64 `json:"notFound"`
	Bypassed float64 `json:"bypassed"`
	Shed     float64 `json:"shed"`
	Origin   float64 `json:"origin"`
	Errors   float64 `json:"errors"`

	HitRate  *float64 `json:"hitRate"`
	OriginMs *float64 `json:"originMs"`
}

func trafficOf(c diagnose.Counts, seconds int) traffic {
	rate := func(n float64) float64 { return math.Round(10*n/float64(max(seconds, 1))) / 10 }
	average := func(sum, n float64) *float64 {
		if n == 0 {
			return nil
		}
		return new(math.Round(1e4*sum/n) / 1e4)
	}
	return traffic{
		Reads: rate(c.Reads()), Hits: rate(c.Hits()), Stale: rate(c.Stale), Waited: rate(c.Waited),
		NotFound: rate(c.NotFound + c.Missing + c.Filtered), Bypassed: rate(c.Bypassed + c.Shadowed), Shed: rate(c.Shed + c.Limited),
		Origin: rate(c.Calls), Errors: rate(c.Errors),
		HitRate: average(c.Hits(), c.Lookups()), OriginMs: average(1000*c.CallSeconds, c.Calls),
	}
}

type object = map[string]any

func (h *handler) getState(r *http.Request) (any, error) {
	latest := *h.monitor.latest.Load()
	if text := r.URL.Query().Get("history"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return nil, badRequest("history is %q; want a number of seconds", text)
		}
		latest.History = last(latest.History, n)
	}

	s, redis := h.cache.Stats(), "none"
	if s.Redis.Healthy {
		redis = "up"
	} else if s.Redis.Configured {
		redis = "away"
	}
	return struct {
		report
		Audits   []routeAudits `json:"audits"`
		Shadows  []routeShadow `json:"shadows"`
		Instance object        `json:"instance"`
		Fleet    object        `json:"fleet"`
		Warm     *jobStatus    `json:"warm"`
		Ramp     *jobStatus    `json:"ramp"`
	}{
		report: latest, Audits: auditsOf(s.Routes), Shadows: shadowsOf(s.Routes),
		Instance: object{
			"slotsUsed": s.Gate.InFlight, "slots": s.Gate.MaxConcurrent, "queued": s.Gate.Queued,
			"refreshesRunning": s.Refresh.Running, "refreshesQueued": s.Refresh.Queued,
			"entries": s.Memory.Entries, "memoryBytes": s.Memory.Bytes, "memoryLimit": s.Memory.Limit,
			"redis": redis, "undelivered": s.Redis.Undelivered,
		},
		Fleet: object{
			"namespace": s.Fleet.Namespace, "members": members(s.Fleet.Members),
			"instances": s.Fleet.Instances, "share": s.Fleet.Share, "ramp": (*rampStatus)(s.Fleet.Ramp), "rate": s.Gate.Rate,
			"hits": s.Fleet.Hits, "lookups": s.Fleet.Lookups, "redisBytes": s.Fleet.RedisBytes, "redisLimit": s.Fleet.RedisLimit,
		},
		Warm: h.warm.current(), Ramp: h.ramp.current(),
	}, nil
}

type member struct {
	Host    string `json:"host"`
	Version string `json:"version"`
	Self    bool   `json:"self"`
}

func members(all []core.Member) []member {
	out := make([]member, len(all))
	for i, m := range all {
		out[i] = member(m)
	}
	return out
}

func (h *handler) getForecast(r *http.Request) (any, error) {
	f, err := h.forecast.Get(r.Context())
	if err != nil {
		return nil, err
	}
	var calls float64
	history := h.monitor.latest.Load().History
	for _, p := range history {
		calls += p.Origin / float64(len(history))
	}
	if f.Fleet {
		calls *= float64(h.cache.Stats().Fleet.Instances)
	}
	reply := object{"time": f.At, "fleet": f.Fleet, "entries": f.Entries, "minutes": f.Minutes, "wave": nil}
	if minute, ok := diagnose.Wave(f.Minutes, calls); ok {
		reply["wave"] = object{"minute": minute, "from": f.At.Add(time.Duration(minute) * time.Minute), "entries": f.Minutes[minute]}
	}
	return reply, nil
}

type hotURL struct {
	URL      string `json:"url"`
	Requests uint64 `json:"requests"`
	Redacted bool   `json:"redacted,omitzero"`
}

const maxHot = 1000

func (h *handler) findHot(context.Context) (urls []hotURL, _ error) {
	for _, u := range h.cache.Hot(maxHot) {
		shown := redact(u.URL)
		urls = append(urls, hotURL{shown, u.Requests, shown != u.URL})
	}
	return urls, nil
}

func (h *handler) getHot(r *http.Request) (any, error) {
	n := maxHot
	if text := r.URL.Query().Get("n"); text != "" {
		var err error
		if n, err = strconv.Atoi(text); err != nil || n < 1 || n > maxHot {
			return nil, badRequest("n is %q; want 1 to %d", text, maxHot)
		}
	}
	urls, err := h.hot.Get(r.Context())
	return object{"urls": list(urls[:min(n, len(urls))])}, err
}
