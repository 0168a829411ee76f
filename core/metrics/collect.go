package metrics

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall/seawall/core"
)

type sink = chan<- prometheus.Metric

func collectRoute(out sink, r *core.RouteStats) {
	var bypassed uint64
	for reason, n := range r.Bypassed {
		send(out, bypasses, n, r.Name, reason)
		bypassed += n
	}
	// Zeros are sent too, or rate() would miss an outcome's first burst.
	for outcome, n := range map[string]uint64{
		"memory": r.Memory, "redis": r.Redis, "joined": r.Joined, "stale": r.Stale, "not_found": r.NotFound,
		"miss": r.Miss, "filtered": r.Filtered, "limited": r.Limited, "shed": r.Shed, "abandoned": r.Abandoned, "bypassed": bypassed,
	} {
		send(out, requests, n, r.Name, outcome)
	}
	sendHistogram(out, requestDuration, r.Latency, r.Name)

	// There is no result="ok": counters are not read at one instant, so their
	// difference can go back, which Prometheus would take for a restart.
	o := &r.Origin
	send(out, originCalls, o.Calls, r.Name)
	send(out, originErrors, o.Errors, r.Name)
	send(out, originNotFound, o.NotFound, r.Name)
	send(out, originBackground, o.Background, r.Name)
	send(out, originInFlight, o.InFlight, r.Name)
	sendHistogram(out, originDuration, o.Latency, r.Name)

	send(out, routeLimit, r.Limit.Calls, r.Name)
	send(out, routeQueued, r.Limit.Queued, r.Name)
	send(out, routeWait, r.Limit.Wait.Seconds(), r.Name)
	send(out, routeHeld, flag(r.Limit.HeldBack), r.Name)

	collectAudits(out, &r.Audit, r.Name)
	if s := r.Shadow; s != nil {
		send(out, shadowReads, s.Reads, r.Name)
		send(out, shadowHits, s.Hits, r.Name)
		send(out, shadowWrong, s.Wrong, r.Name)
		send(out, shadowSaved, s.Saved.Seconds(), r.Name)
	}
}

func collectAudits(out sink, a *core.AuditStats, route string) {
	for verdict, n := range map[string]uint64{
		"same": a.Same, "varies": a.Varies, "outdated": a.Outdated, "missed": a.Missed, "per_client": a.PerClient, "inconclusive": a.Inconclusive,
	} {
		send(out, audits, n, route, verdict)
	}
	for verdict, perClient := range map[string]bool{"missed": false, "per_client": true} {
		stands := slices.ContainsFunc(a.Findings, func(f core.AuditFinding) bool { return f.PerClient == perClient })
		send(out, auditFindings, flag(stands), route, verdict)
	}
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func collectInstance(out sink, s *core.Stats) {
	send(out, gateInFlight, s.Gate.InFlight)
	send(out, gateSlots, s.Gate.MaxConcurrent)
	send(out, gateQueued, s.Gate.Queued)
	send(out, gateRate, s.Gate.Rate)
	send(out, refreshesQueued, s.Refresh.Queued)
	send(out, refreshesRunning, s.Refresh.Running)
	send(out, refreshesDropped, s.Refresh.Dropped)
	send(out, memoryEntries, s.Memory.Entries)
	send(out, memoryBytes, s.Memory.Bytes-s.Memory.NotFoundBytes, "page")
	send(out, memoryBytes, s.Memory.NotFoundBytes, "not_found")
	send(out, memoryLimit, s.Memory.Limit)
	send(out, memoryEvictions, s.Memory.Evictions)
	send(out, fleetInstances, s.Fleet.Instances)
	send(out, fleetShare, s.Fleet.Share)
}

func collectRedis(out sink, s *core.Stats) {
	send(out, redisUp, flag(s.Redis.Healthy))
	send(out, redisErrors, s.Redis.Errors)
	send(out, redisRefusals, len(s.Redis.Refusals))
	send(out, redisUndelivered, s.Redis.Undelivered)
	sendHistogram(out, invalidationLag, s.Redis.InvalidationLag)
	send(out, fleetBytes, s.Fleet.RedisBytes)
	send(out, fleetBudget, s.Fleet.RedisLimit)
}

func collectForecast(out sink, f core.Forecast) {
	source := "memory"
	if f.Fleet {
		source = "redis"
	}
	send(out, forecastTime, f.At.Unix())
	send(out, forecastFresh, f.Entries, source)
	for minute, n := range f.Minutes {
		send(out, forecastExpiring, n, source, fmt.Sprintf("%02d", minute)) // padded, since labels sort as text
	}
}

func send[N int | int64 | uint64 | float64](out sink, f family, n N, labels ...string) {
	out <- prometheus.MustNewConstMetric(f.desc, f.kind, float64(n), labels...)
}

func sendHistogram(out sink, f family, h core.Histogram, labels ...string) {
	var count uint64
	buckets := make(map[float64]uint64, len(h.Bounds))
	for i, n := range h.Counts {
		count += n
		if i < len(h.Bounds) {
			buckets[h.Bounds[i].Seconds()] = count
		}
	}
	out <- prometheus.MustNewConstHistogram(f.desc, count, h.Sum.Seconds(), buckets, labels...)
}
