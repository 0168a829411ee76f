package main

import (
	"encoding/binary"
	"net/http"
	"time"
)

const pageSize = 1 << 10

// epoch lets a page carry a time from the monotonic clock.
var epoch = time.Now()

// render returns a page that says which it is and when it was read, so that
// visitors need not take the cache's word for either.
func render(id int, read time.Time) []byte {
	body := make([]byte, pageSize)
	binary.BigEndian.PutUint64(body, uint64(id))
	binary.BigEndian.PutUint64(body[8:], uint64(read.Sub(epoch)))
	return body
}

// stamp is the start of a page, where render writes.
type stamp [16]byte

func (s *stamp) id() int         { return int(binary.BigEndian.Uint64(s[:])) }
func (s *stamp) read() time.Time { return epoch.Add(time.Duration(binary.BigEndian.Uint64(s[8:]))) }

// A reply is as much of a response as it takes to judge it.
type reply struct {
	header http.Header
	status int
	size   int
	stamp  stamp
}

func (r *reply) Header() http.Header { return r.header }

func (r *reply) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *reply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	copy(r.stamp[min(r.size, len(r.stamp)):], p)
	r.size += len(p)
	return len(p), nil
}

// isPage reports whether r is the whole of the right page. A fallback is not,
// whatever its status.
func (r *reply) isPage(id int) bool {
	return r.status == http.StatusOK && r.size == pageSize && r.stamp.id() == id
}
