package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// originFailing is an origin that errs, has slowed down, or doesn't answer.
func originFailing(s span, route string) *Finding {
	const few = 5
	now := s.last(Window)
	c, past, latest := now.sum(route), s.before(Window).sum(route), s.last(few).sum(route)
	// A route that has always been slow is not failing.
	slowed := c.Shed > 0 && c.HeldBack < lasting || past.Calls > 0 && ratio(c.CallSeconds, c.Calls) > 3*past.CallSeconds/past.Calls

	f := &Finding{Kind: OriginFailing, Urgent: true}
	switch {
	case c.Errors >= few && c.Errors >= c.Calls/5:
		f.Title = "Origin failing: the handler returns errors"
		f.Evidence = []string{fmt.Sprintf("%s of origin calls end in a 5xx, a panic, a timeout or core.Fail, %s.", percent(c.Errors/c.Calls), perSecond(now, c.Errors))}
	case c.Slow >= few && c.Slow >= c.Calls/2 && slowed:
		f.Title = "Origin failing: the handler is slow"
		f.Evidence = []string{fmt.Sprintf("%s of origin calls take over 1 s. The average is %s.", percent(c.Slow/c.Calls), mean(c))}
	case latest.Calls == 0 && latest.InFlight >= few && s.before(few).last(1).sum(route).InFlight >= few:
		f.Title = "Origin failing: the handler doesn't answer"
		f.Evidence = []string{fmt.Sprintf("%s calls are in the handler, and none has ended for %d s.", count(latest.InFlight), few)}
	default:
		return nil
	}
	if c.Stale > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s get an expired copy instead.", perSecond(now, c.Stale)))
	}
	f.Advice = "Look at the database or service behind the handler. Policy.StaleIfError serves old copies meanwhile, " +
		"and the emergency switch keeps misses off it while it recovers."
	return f.withShed(now, c)
}

// lasting is for how many ticks a route is held back before that counts. A burst or a trial is over sooner.
const lasting = 3

// heldBack is a route whose own limit keeps it from overloading the origin.
func heldBack(s span, route string) *Finding {
	now := s.last(Window)
	c := now.sum(route)
	if stuck := s.last(lasting-1).sum(route).Calls == 0; c.HeldBack < lasting || c.Limit == 0 || stuck {
		return nil
	}
	f := &Finding{
		Kind:  HeldBack,
		Title: "Held back: this route asks for more than the origin can do",
		Evidence: []string{
			fmt.Sprintf("Its calls were queueing in the origin, so this instance makes at most %s at once.", count(c.Limit)),
			fmt.Sprintf("%s requests wait, for up to %s. The origin answers %s.", count(c.Queued), c.Wait.Round(time.Millisecond), perSecond(now, c.Calls)),
		},
		Advice: "Other routes and writes are spared, and pages that are known to exist go first. If the traffic is real, " +
			"the origin needs more capacity, or the route a longer Policy.TTL or a Policy.StaleIfError.",
	}
	return f.withShed(now, c)
}

// redisRefuses is a Redis that works, but doesn't allow all that is asked of it.
func redisRefuses(s span) *Finding {
	refusals := s.now().Refusals
	if len(refusals) == 0 {
		return nil
	}
	f := &Finding{Kind: RedisRefuses, Title: "Redis refuses: this instance does without some of it"}
	var remedies []string
	for _, r := range refusals {
		f.Evidence, remedies = append(f.Evidence, fmt.Sprintf("Redis refuses %s. %s", r.What, r.Effect)), append(remedies, r.Remedy)
		if r.Total {
			f.Title, f.Urgent = "Redis refuses: this instance is on its own", true
		}
	}
	f.Advice = strings.Join(remedies, " ")
	return f
}

// redisAway is a Redis that this instance can't use, or only on and off.
func redisAway(s span) *Finding {
	var away, troubled int
	now := s.last(Window)
	for _, t := range now {
		if slices.ContainsFunc(t.Refusals, func(r Refusal) bool { return r.Total }) {
			continue // it is there, and redisRefuses tells the cause
		}
		if t.RedisAway {
			away++
		}
		if t.RedisAway || t.RedisErrors > 0 {
			troubled++
		}
	}
	// One stall fails many calls and opens the breaker for a moment, which is no outage.
	if away < 2 && troubled < Window/2 {
		return nil
	}
	f := &Finding{
		Kind:  RedisAway,
		Title: "Redis away: this instance is on its own",
		Evidence: []string{
			fmt.Sprintf("Redis failed or was too slow in %d of the last %d s.", troubled, len(now)),
			fmt.Sprintf("The origin gets %s from this instance.", perSecond(now, now.total().Calls)),
		},
		Advice: "Look at Redis and the network to it. Memory serves each copy for up to Options.LocalTTL, and Origin's limits " +
			"still hold. If Redis comes back empty, warm the hot URLs.",
		Urgent: s.now().RedisAway,
	}
	if !f.Urgent {
		f.Title = "Redis away: it is back for now"
	}
	if n := s.now().Undelivered; n > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("Invalidations and filter ids that other instances have not had: %d.", n))
	}
	return f
}

// restricted is no failure, but a switch left on looks like one.
func restricted(s span) *Finding {
	share, now := s.now().Share, s.last(Window)
	if share >= 1 {
		return nil
	}
	f := &Finding{
		Kind:  Restricted,
		Title: "Restricted: the origin is open to only some clients",
		Evidence: []string{fmt.Sprintf("The misses of %s of clients may reach the origin. %s get the degraded answer.",
			percent(share), perSecond(now, now.total().Shed))},
		Advice: "Once the origin is well, open it at the switch: with a ramp, or at once by setting the share to 100%.",
	}
	if share == 0 {
		f.Title = "Restricted: the emergency switch is on"
	}
	return f
}
