package metrics

import "github.com/prometheus/client_golang/prometheus"

var (
	requests        = counter("requests_total", "Client requests, by how they were answered.", "route", "outcome")
	bypasses        = counter("bypasses_total", "Requests with the outcome bypassed, by the reason in Cache-Status.", "route", "reason")
	requestDuration = histogram("request_duration_seconds", "Time of reads in and behind the cache. Memory hits are sampled.", "route")

	originCalls      = counter("origin_calls_total", "Reads that reached the handler and have ended.", "route")
	originErrors     = counter("origin_errors_total", "Origin calls that ended in a 5xx, a panic, a timeout or core.Fail.", "route")
	originNotFound   = counter("origin_not_found_total", "Origin calls that ended in 404 or 410.", "route")
	originBackground = counter("origin_background_calls_total", "Origin calls for refreshes, warm-ups and pins.", "route")
	originInFlight   = gauge("origin_calls_in_flight", "Calls that are in the handler.", "route")
	originDuration   = histogram("origin_duration_seconds", "Time of origin calls.", "route")

	routeLimit  = gauge("route_limit_calls", "The most calls at once that the route has found the origin to take, or 0 while there is no sign of overload.", "route")
	routeQueued = gauge("route_queued_requests", "Requests that wait for the route's limit.", "route")
	routeWait   = gauge("route_wait_seconds", "The wait that the last of them can expect.", "route")
	routeHeld   = gauge("route_held_back", "1 if the route overloads the origin, and its limit has lately made requests wait or refused them.", "route")

	audits        = counter("audits_total", "Hits that were checked against the origin, by what came of that.", "route", "verdict")
	auditFindings = gauge("audit_findings", "1 for an hour after an audit has found a missed invalidation, or a page that differs by client.", "route", "verdict")

	shadowReads = counter("shadow_reads_total", "Reads of a route in shadow that were simulated.", "route")
	shadowHits  = counter("shadow_hits_total", "Those of them that would have been hits.", "route")
	shadowWrong = counter("shadow_wrong_total", "Those hits that would have been wrong.", "route")
	shadowSaved = counter("shadow_saved_seconds_total", "The handler's time that the cache would have saved.", "route")

	gateInFlight = gauge("gate_slots_used", "Fills under way.")
	gateSlots    = gauge("gate_slots", "Origin.MaxConcurrent, or 0 for no limit.")
	gateQueued   = gauge("gate_queued_requests", "Requests that wait for their turn, on all routes.")
	gateRate     = gauge("gate_limit_fills_per_second", "Origin.Rate, which is for the whole fleet, or 0 for no limit.")

	refreshesQueued  = gauge("refreshes_queued", "Background refreshes that wait for a worker.")
	refreshesRunning = gauge("refreshes_running", "Background refreshes under way.")
	refreshesDropped = counter("refreshes_dropped_total", "Background refreshes for which the queue had no room.")

	memoryEntries   = gauge("memory_entries", "Entries in memory.")
	memoryBytes     = gauge("memory_bytes", "Estimated size of the entries in memory, by kind.", "kind")
	memoryLimit     = gauge("memory_limit_bytes", "Options.MaxMemory.")
	memoryEvictions = counter("memory_evictions_total", "Entries that memory dropped to make room.")

	redisUp          = gauge("redis_up", "1 if this instance is using Redis, 0 if Redis is away. Absent without Options.Redis.")
	redisErrors      = counter("redis_errors_total", "Calls to Redis that failed or took too long.")
	redisRefusals    = gauge("redis_refusals", "Things that Redis does not allow, such as a command or a write. The log and the admin page name them.")
	redisUndelivered = gauge("redis_undelivered_messages", "Invalidations and filter ids that wait for Redis.")
	invalidationLag  = histogram("invalidation_lag_seconds", "Time from the start of an invalidation, on any instance, to its effect on this one.")

	fleetInstances = gauge("fleet_instances", "Instances that share this namespace.")
	fleetShare     = gauge("fleet_share_ratio", "Share of clients whose misses may reach the origin.")
	fleetBytes     = gauge("fleet_redis_bytes", "Estimated size of the namespace's entries in Redis.")
	fleetBudget    = gauge("fleet_redis_limit_bytes", "Options.MaxRedis or its default, or 0 for no limit.")

	forecastFresh    = gauge("forecast_fresh_entries", "Estimated fresh entries, in redis (the fleet's) or memory (this instance's).", "source")
	forecastExpiring = gauge("forecast_expiring_entries", "Estimated entries that stop being fresh in each coming minute, from 00 to 59.", "source", "minute")
	forecastTime     = gauge("forecast_timestamp_seconds", "When the forecast was made, in Unix time.")
)

// families lists every family above. It doesn't change after initialisation.
var families []family

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) family {
	return declare(prometheus.CounterValue, name, help, labels)
}

func gauge(name, help string, labels ...string) family {
	return declare(prometheus.GaugeValue, name, help, labels)
}

func histogram(name, help string, labels ...string) family {
	return declare(prometheus.UntypedValue, name, help, labels)
}

func declare(kind prometheus.ValueType, name, help string, labels []string) family {
	f := family{prometheus.NewDesc("seawall_"+name, help, labels, nil), kind}
	families = append(families, f)
	return f
}
