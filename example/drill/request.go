package main

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"
)

const (
	// host is only ever part of a cache key: routers are called in process.
	host = "shop.example"
	// patience is how long a visitor waits.
	patience = 10 * time.Second
)

// disguises are ways to get a request past a cache. A disguised scan takes them in turn.
var disguises = []func(r *http.Request, id string){
	func(r *http.Request, id string) { r.Header.Set("Cookie", "session="+id) },
	func(r *http.Request, id string) { r.Header.Set("Authorization", "Bearer "+id) },
	func(r *http.Request, _ string) { r.Header.Set("If-Match", "*") },
	func(r *http.Request, _ string) { r.Header.Set("Range", "bytes=0-1") },
	func(r *http.Request, _ string) { r.Method = http.MethodHead },
}

func pathOf(k kind, id int) string {
	switch k {
	case hot:
		return "/sale"
	case browse:
		return "/categories/" + strconv.Itoa(id)
	case account:
		return "/account"
	case order:
		return "/orders/" + strconv.Itoa(id)
	}
	return "/products/" + strconv.Itoa(id)
}

// newRequest returns a request from the nth visitor.
func newRequest(k kind, id int, n uint64) *http.Request {
	path := pathOf(k, id)
	r := &http.Request{
		Method: http.MethodGet, Host: host, URL: &url.URL{Path: path}, RequestURI: path,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{}, Body: http.NoBody,
		RemoteAddr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 1024).String(),
	}
	switch k {
	case scan:
		r.RemoteAddr = "192.0.2.1:1024"
	case disguisedScan:
		disguises[id%len(disguises)](r, strconv.Itoa(id))
	case account:
		r.Header.Set("Cookie", "session="+strconv.Itoa(id))
	case order:
		r.Method = http.MethodPost
	}
	return r
}

// send calls a router, with a visitor's patience.
func send(ctx context.Context, router http.Handler, request *http.Request) *reply {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := &reply{header: http.Header{}}
	router.ServeHTTP(r, request.WithContext(ctx))
	return r
}
