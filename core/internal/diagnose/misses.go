package diagnose

import "fmt"

// avalanche is a hit rate that fell at one instant, not long ago, and is still low.
func avalanche(s span, route string) *Finding {
	const onset, baseline = 3, 30 // ticks
	expired := func(c Counts) float64 { return c.absent() + c.refreshed() }

	now := s.last(Window)
	c := now.sum(route)
	for ago := min(long, len(s)-Window); ago >= 2; ago-- {
		if ago > Window && expired(c) < poor*c.pages() {
			continue // if it began that long ago, it is over
		}
		if first := s.last(ago)[:1].sum(route); expired(first) < poor*first.pages() {
			continue
		}
		before, after := s.before(ago).last(baseline), s.last(ago)[:min(ago, onset)]
		b, a := before.sum(route), after.sum(route)
		was, is := ratio(expired(b), b.pages()), ratio(expired(a), a.pages())
		switch {
		case b.pages() < enough || expired(a) < enough:
		case is < poor || is < 4*was || was >= poor:
		case after.rate(a.Fresh) > .9*before.rate(b.Fresh): // no hit was lost: these are new pages, as from a crawler
		case after.crowded() && !after.now().Redis: // they were pushed out
		default:
			f := &Finding{
				Kind:  Avalanche,
				Title: "Avalanche: many entries expired at once",
				Evidence: []string{
					fmt.Sprintf("About %d s ago, the share of reads that needed a rebuild jumped from %s to %s.", ago, percent(was), percent(is)),
					fmt.Sprintf("Rebuilds asked of the origin went from %s to %s.", perSecond(before, expired(b)), perSecond(after, expired(a))),
				},
				Advice: "Raise Policy.Jitter to spread expiries, and set Origin.Rate to what the origin can take. With Policy.Refresh " +
					"set to Logical, and Expire in place of a wide invalidation, clients get the old copy meanwhile.",
				Urgent: a.absent() > a.refreshed(),
			}
			if after.now().RedisAway {
				f.Advice = "The entries went with Redis. Origin.Rate caps the refill; a longer Options.LocalTTL keeps more in memory next time."
			}
			return f.withShed(now, c)
		}
	}
	return nil
}

// capacity is shedding, or a hit rate that stays low, with no event to blame.
// Besieged says that some failure has taken the slots which all routes share.
func capacity(s span, route string, besieged bool) *Finding {
	now := s.last(Window)
	c := now.sum(route)
	lowFor := 0
	for rest := s; len(rest) >= Window && lowFor < long; rest = rest.before(Window) {
		if w := rest.last(Window).sum(route); w.absent() < enough || w.absent() < poor*w.pages() {
			break
		}
		lowFor += Window
	}

	f := &Finding{Kind: Capacity, Title: "Too little capacity: the cache doesn't hold what is asked for", Urgent: true}
	low := fmt.Sprintf("The hit rate is %s, and has been under 80%% for at least %d s. %s miss.",
		percent(1-ratio(c.absent(), c.pages())), lowFor, perSecond(now, c.absent()))
	switch crowded := lowFor >= 2*Window && now.crowded(); {
	case crowded && now.now().RedisFull:
		f.Evidence = []string{low, "The entries in Redis have reached their budget."}
		f.Advice = "Raise Options.MaxRedis, and Redis's maxmemory with it."
	case crowded:
		f.Evidence = []string{low, "Memory is full, and evicts entries to make room."}
		f.Advice = "Raise Options.MaxMemory, or add Options.Redis."
	case lowFor >= long && !s.cold():
		f.Evidence = []string{low, "There is room, so entries expire before they are asked for again, or the URLs don't repeat."}
		f.Advice = "Raise Policy.TTL, or warm the URLs. If a parameter or header splits the entries, list it in Policy.IgnoreQuery or Policy.IgnoreHeaders."
	case c.Shed >= enough && c.Missing+c.Errors <= c.Calls/2 && !besieged && c.HeldBack < lasting:
		f.Title = "Too little capacity: more misses than the origin's limits let in"
		f.Evidence = []string{fmt.Sprintf("The origin answers %s, in %s on average.", perSecond(now, c.Calls), mean(c))}
		if now.now().Capped {
			f.Advice = "Raise Origin.MaxConcurrent or Origin.Rate if the origin has room. Otherwise warm the URLs before opening, and open with a ramp."
		} else {
			f.Advice = "A route holds its misses for up to 5 s, to spread out a burst or to find out why its calls are slower. " +
				"Look at the origin's latency, and raise Origin.MaxWait if it is shorter than that, or Origin.MaxBypass if it is set."
		}
	default:
		return nil
	}
	return f.withShed(now, c)
}
