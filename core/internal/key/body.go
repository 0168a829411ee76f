package key

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
)

// MaxBodySize is the most bytes in the body of a request that is cached.
const MaxBodySize = 64 << 10

// A Body is what a POST or a QUERY asks for. Keys have only its digest.
type Body struct {
	Method string
	Header http.Header // the fields that say how to read it
	Bytes  []byte
	digest string
}

// ReadBody returns r's body, or nil if that is too large, breaks off or has been
// read by other middleware. Either way, r.Body then reads as it would have.
func ReadBody(r *http.Request) *Body {
	if r.ContentLength > MaxBodySize {
		return nil
	}
	b := &Body{Method: r.Method, Header: http.Header{"Content-Type": r.Header["Content-Type"], "Content-Encoding": r.Header["Content-Encoding"]}.Clone()}
	if r.Body != nil && r.Body != http.NoBody {
		var err error
		b.Bytes, err = io.ReadAll(io.LimitReader(r.Body, MaxBodySize))
		r.Body = &replay{bytes.NewReader(b.Bytes), err, r.Body}
		if err != nil {
			return nil
		}
	}
	// Middleware that decompresses leaves more than was declared, and middleware that parses leaves less.
	switch size := int64(len(b.Bytes)); {
	case size == MaxBodySize && (r.ContentLength != size || r.Header["Content-Encoding"] != nil):
		return nil
	case size < r.ContentLength, r.ContentLength < 0 && len(bytes.TrimSpace(b.Bytes)) == 0:
		return nil
	}
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %q ", b.Method, b.Header["Content-Type"], b.Header["Content-Encoding"])
	h.Write(b.Bytes)
	b.digest = string(h.Sum(nil))
	return b
}

// A replay reads what has been taken from a body, and then goes on where that stopped.
type replay struct {
	taken *bytes.Reader
	err   error
	io.ReadCloser
}

func (r *replay) Read(p []byte) (int, error) {
	switch {
	case r.taken.Len() > 0:
		return r.taken.Read(p)
	case r.err != nil:
		return 0, r.err
	}
	return r.ReadCloser.Read(p)
}

// Reader returns a request body that reads b from its start.
func (b *Body) Reader() io.ReadCloser { return io.NopCloser(bytes.NewReader(b.Bytes)) }

// Digest tells b from every other. It is empty if b is nil.
func (b *Body) Digest() string {
	if b == nil {
		return ""
	}
	return b.digest
}
