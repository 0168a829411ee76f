package limit

import "container/list"

const (
	// maxQueue bounds the requests that wait for one route. It holds what
	// arrives at 6,000 a second while a trial runs its course.
	maxQueue = 1 << 15

	// backgroundTurn is how often background work goes ahead of clients that
	// wait: one turn in this many.
	backgroundTurn = 10
)

// A priority is an index into a queue's lanes. The lowest goes first.
type priority uint8

const (
	knownPages priority = iota
	unknownPages
	backgroundWork
	priorities
)

func (r Request) priority() priority {
	switch {
	case r.Class == Background:
		return backgroundWork
	case r.Class == Known, r.Class == Uncacheable && r.Known:
		return knownPages
	}
	return unknownPages
}

// A queue orders the requests that wait for a route: by priority, then by
// client in turn, then by arrival.
type queue struct {
	lanes     [priorities]lane
	passed    int // the turns that clients have taken since background work had one
	overtakes int // the known pages in a row that have gone ahead of a longer lane
}

func (q *queue) len() int {
	return q.lanes[knownPages].len + q.lanes[unknownPages].len + q.lanes[backgroundWork].len
}

func (q *queue) push(t *Ticket)   { q.lanes[t.request.priority()].push(t) }
func (q *queue) remove(t *Ticket) { q.lanes[t.request.priority()].remove(t) }

// pop removes the request whose turn it is. The queue must not be empty.
func (q *queue) pop() *Ticket {
	background := &q.lanes[backgroundWork]
	q.passed++
	if background.len > 0 && (q.passed >= backgroundTurn || background.len == q.len()) {
		q.passed = 0
		return background.pop()
	}
	known, unknown := &q.lanes[knownPages], &q.lanes[unknownPages]
	if 0 < known.len && known.len < unknown.len {
		q.overtakes++
	} else {
		q.overtakes = 0
	}
	if known.len > 0 {
		return known.pop()
	}
	return unknown.pop()
}

// overtaking reports whether the last turn went to one of a few known pages among
// many unknown ones. It is false once they take all the turns.
func (q *queue) overtaking() bool { return 0 < q.overtakes && q.overtakes <= maxSample }

// turns estimates how many turns it takes for r to be served if it joins now.
func (q *queue) turns(r Request) int {
	own := q.lanes[r.priority()].ahead(r.Client) + 1
	switch r.priority() {
	case knownPages:
		return own
	case unknownPages:
		return own + q.lanes[knownPages].len
	}
	return min(own*backgroundTurn, q.len()+1)
}

// victim returns the request that should give its place in a full queue to r,
// or nil if none has less claim to one. Background work is not displaced while
// it is within its share, or a flood would shut it out altogether.
func (q *queue) victim(r Request) *Ticket {
	for p := backgroundWork; ; p-- {
		l := &q.lanes[p]
		switch {
		case p == backgroundWork && l.len < maxQueue/backgroundTurn:
			if r.priority() == backgroundWork {
				r.Class = Known
			}
		case p == r.priority():
			if l.len > 0 && l.heaviest().waiting.Len() > l.waitingFor(r.Client)+1 {
				return l.heaviest().newest()
			}
			return nil
		case l.len > 0:
			return l.heaviest().newest()
		}
	}
}

// A lane holds the requests of one priority, and serves their clients in turn.
// It keeps nothing for a client that has no request waiting.
type lane struct {
	len     int
	clients map[uint64]*client
	order   list.List // of *client; the front one is next
	longest *client   // the client last seen to have the most requests, or nil
}

type client struct {
	waiting list.List // of *Ticket, oldest first
	place   *list.Element
}

func (c *client) newest() *Ticket { return c.waiting.Back().Value.(*Ticket) }

func (l *lane) push(t *Ticket) {
	c := l.clients[t.request.Client]
	if c == nil {
		if l.clients == nil {
			l.clients = make(map[uint64]*client)
		}
		c = new(client)
		c.place = l.order.PushBack(c)
		l.clients[t.request.Client] = c
	}
	t.place = c.waiting.PushBack(t)
	l.len++
	if l.longest == nil || c.waiting.Len() > l.longest.waiting.Len() {
		l.longest = c
	}
}

func (l *lane) remove(t *Ticket) {
	c := l.clients[t.request.Client]
	c.waiting.Remove(t.place)
	t.place = nil
	l.len--
	if c.waiting.Len() > 0 {
		return
	}
	l.order.Remove(c.place)
	delete(l.clients, t.request.Client)
	if l.longest == c {
		l.longest = nil
	}
	if l.len == 0 {
		// A map never shrinks, and this one may have held a flood.
		l.clients = nil
	}
}

func (l *lane) pop() *Ticket {
	c := l.order.Front().Value.(*client)
	l.order.MoveToBack(c.place)
	t := c.waiting.Front().Value.(*Ticket)
	l.remove(t)
	return t
}

func (l *lane) waitingFor(id uint64) int {
	if c := l.clients[id]; c != nil {
		return c.waiting.Len()
	}
	return 0
}

// ahead returns how many requests at most are served before a client's next.
func (l *lane) ahead(id uint64) int { return min(l.len, (l.waitingFor(id)+1)*len(l.clients)) }

// heaviest returns a client with the most requests, as far as that is known
// without a search. The lane must not be empty.
func (l *lane) heaviest() *client {
	if l.longest != nil {
		return l.longest
	}
	return l.order.Back().Value.(*client)
}
