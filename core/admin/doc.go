// Package admin serves a page that says which failure a cache is facing, on
// which route, and what helps. It also looks up, invalidates and warms URLs and
// works the emergency switch. docs/operations.md describes it.
//
//	h, err := admin.New(cache, admin.Options{Authorize: isOperator})
//	...
//	mux.Handle("/admin/cache/", h)
//
// # JSON
//
// Scripts get the same under the page's prefix. A body needs Content-Type:
// application/json, and may have up to 8 MiB.
//
//	GET state.json?history=300  status, findings, episodes, now, routes, history, audits, shadows, instance, fleet, warm, ramp
//	GET forecast.json           time, fleet, entries, minutes, wave; up to 30 s old
//	GET hot.json?n=1000         urls, each with url, requests and perhaps redacted; up to 15 s old
//	POST lookup.json            takes url, headers; gives cached, route, keyedHeaders, and reason or else
//	                            layer, status, bytes, pinned, unchecked, tags, tables, stored, freshUntil, staleUntil
//	POST invalidate.json        takes up to 10,000 urls and tags, or all, and soft to keep stale copies; gives how many
//	                            there were, and in took the first 100, each with line, as, text and perhaps doubt
//	POST share.json             takes and gives share, from 0 to 1; it ends any ramp
//	POST warm.json              takes urls, headers, concurrency, rate; gives a job
//	POST ramp.json              takes steps, hitRate, holdSeconds, deadlineSeconds; gives a job
//	DELETE warm.json, ramp.json stops this instance's job, or a ramp anywhere
//
// The numbers in those queries are the largest allowed. The status is healthy, idle,
// warming, holding, urgent or closed. Figures in now, routes and history are per second,
// except a route's limit, queued and waitMs; those in audits and shadows are totals. The
// fleet has its namespace, and up to 1,024 members, each with host, version and self. Its
// ramp is null, or has host, self, step, steps, share, target, waiting and perhaps deadline.
//
// A job has running, started, report and perhaps ended and error; follow it in state.json.
// A line is a position in urls or tags, from 1; blank ones are counted, and otherwise
// ignored. In headers, an empty value says that clients don't send that header.
//
// An error is {"error": "..."}. After a 4xx nothing was done; 409 means that such a job is
// running. A 503 from invalidate.json or share.json while Redis is away means that it holds
// on this instance, and reaches the others later.
//
// # Findings
//
// The diagnosis judges the last 10 s against the 5 min before, for each of the 100 busiest
// routes. A finding about a share of the reads takes 50 such reads on one instance.
//
//	penetration          25% of reads are for what doesn't exist, or 5% are and make half of the origin's calls
//	breakdown            5% of reads waited for another's call, at least five for each miss
//	avalanche            in the last minute, rebuilds jumped to 20% of reads and four times their share, and hits fell
//	capacity             the hit rate is under 80% for 20 s while the cache is full, or for 60 s; or misses are shed
//	held-back            the route's own limit has made requests wait for 3 of the last 10 s
//	origin-failing       20% of calls fail; or half take over 1 s and didn't before; or none has ended for 5 s
//	redis-away           Redis was out of use for 2 of the last 10 s, or failed calls in 5 of them
//	redis-refuses        Redis doesn't allow a command, a login or a write
//	uncacheable          half of the reads bypass the cache, not counting streams and skipped requests
//	restricted           the share is under 1
//	missed-invalidation  an audit has found one in the last hour
//	per-client           an audit has found a page that differs by client, likewise
//
// In an instance's first 5 min of traffic, and for 5 min after the share was under 1, a low hit
// rate is warming, unless the cache is full or sheds. What the switch sheds is never a failure.
package admin
