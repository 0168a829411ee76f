// Package fleet is what the instances of a cache share: entries, leases, a log
// of invalidations and a few counters. They share them through Redis, and no
// other package knows a Redis command. docs/consistency.md says what users are promised.
//
// Without Redis an instance is a fleet of one, with the same interface.
//
// # Invalidation
//
// An entry has names: its path, its path with its query, and its tags. No call
// visits entries or scans keys, so its cost doesn't depend on how much it covers.
//
//   - The log is a list of the last 16,384 invalidations. Each instance reads it when
//     Pub/Sub announces a record, and every 250 ms regardless, and applies it to memory.
//   - A token is a key for each name, with a random id and the log position of the name's
//     last invalidation. An entry records its tokens' ids and the position up to which it
//     was checked. It is valid only if each token exists, has that id and has no later
//     position. Losing a key therefore causes a miss, and never revives an entry.
//   - The epoch identifies one unbroken log. An instance that finds the log missing,
//     shortened or rewritten starts a new epoch, which voids every entry in Redis and
//     every fill in flight. Memory stays, and each instance repeats its own recent
//     invalidations: up to 16,384, from the last minute or LocalTTL, whichever is longer.
//
// An invalidation appends to the log and then stamps the token. A store goes the other
// way: it takes its tokens, reads the log, and writes only if none of its names has come
// up since its handler began. So either the store sees the record, or the stamp finds the
// token. Copies into memory and hand-overs to waiters make the same check against what
// the instance has applied. A call returns nil once both steps are done, or if its time
// runs out after the first.
//
// go-redis sends a command again when a reply is lost, and so does the cache. A script
// that counts or appends therefore leaves a receipt, and does nothing the second time.
// The counters of Origin.Rate and Origin.ClientBudget are sent only once.
//
// Lifetimes travel in Redis's clock, rounded so that they only shorten.
//
// # Leases
//
// A lease lasts 2 s and is renewed every 500 ms, so it survives two lost renewals. Only
// its holder releases it, in the script that stores the entry. Waiters are woken by
// Pub/Sub, and look again every 200 ms. Correctness never rests on a lease.
//
// # The breaker
//
// A request that gives up doesn't open the breaker. Its keys are probed, and it opens if
//
//   - the probe fails too, or takes over 90 ms and three round trips;
//   - a read of the log fails, or takes over 500 ms;
//   - four reads of the log in a row take over 90 ms, which no request could wait for; or
//   - Redis refuses something that the cache can't do without.
//
// It closes when a read of the log succeeds in time. Writes, and values over 128 KiB,
// travel apart from other commands. A large value takes one more round trip.
//
// # The budget
//
// Instances book each entry's estimated size in a ledger, under the second in which it
// expires, and one that Redis evicts stays booked until then. An instance that is short
// of room draws a sample from the catalog, and evicts by rank, the longest unused first.
// A page counts as asked for again when it is read from Redis, when an instance fills it
// a second time, and when the cache fetches it of its own accord. Memory hits don't count,
// but an instance reads its pages again every LocalTTL, so the ranks' spans grow with that.
// An entry that finds no room is stored for up to 2 s if another instance waits for it;
// those may take a quarter more. One that isn't in the catalog joins it when it is read.
//
// # Keys and formats
//
// Every key starts with "seawall:<namespace>:", with %, :, { and } escaped in the namespace.
// Cache keys and names are hashed with SHA-256. {home} is four characters of the namespace's
// hash, which keeps those keys in one Cluster slot. Nothing outlives 30 days without use.
//
//	e:{hash}[variant]  string      an entry, or a variant index
//	l:{hash}[variant]  string      the lease's token, and + if someone waits
//	h:{hash}[variant]  string      for a second or two, an overtaken fill that another instance waits for
//	t:name             string      a token; it lives as long as its longest entry, or is evicted with its only one
//	x1:0 to x1:15      sorted set  the catalog: each entry's version, expiry and last use
//	{home}log          list        records
//	{home}head         hash        the epoch, the log's position, and the last InvalidateAll and ExpireAll
//	{home}ledger       hash        bytes by class and second of expiry
//	{home}state        hash        the fleet's counters, share and running ramp
//	{home}members      sorted set  the instances seen in the last 3 s
//	{home}scratch                  nothing: commands are tried on it, inside one script
//	c:...              string      counters for Origin.Rate and Origin.ClientBudget
//	bus                channel     1l for a new record, 1r or 1u for a released lease
//
// The three hashes also hold a receipt for each instance, under @ and its id. The one in
// state has its host name and Version. Receipts over an hour old go when a new instance
// leaves its first.
//
// Each format starts with its version, which is 1, or 2 for an entry that has an owner; the
// catalog's is in its key. envelope.go has an entry's layout.
// Numbers are big-endian, and times are microseconds on Redis's clock.
//
//	record  version(1) kind(1) time(8) name(8) topic(8)
//	token   as text: version epoch id invalidated-position {expired-position time}...
//	        an id with a leading zero has been taken by only one entry
//	ramp    as text: written-millisecond instance version JSON
//	        other instances ignore and delete it once it is 3 s old
package fleet
