package rfc

import "net/http"

// A Header has the lines of each response field that bears on caching. Sorting
// a response's few fields into it costs less than looking for each of these.
type Header struct {
	CacheControl, CDNCacheControl, Expires, Date, Age []string
	ContentType, ContentEncoding, ContentLength       []string
	Vary, SetCookie, AllowOrigin, CacheGroups         []string
	SecurityPolicy, ReportOnlyPolicy                  []string
}

// Read takes the fields of from.
func (h *Header) Read(from http.Header) *Header {
	for name, lines := range from {
		h.Set(name, lines)
	}
	return h
}

// Set takes the lines of the field with that canonical name, if h has a place for them.
func (h *Header) Set(name string, lines []string) {
	switch name {
	case "Cache-Control":
		h.CacheControl = lines
	case "Cdn-Cache-Control":
		h.CDNCacheControl = lines
	case "Expires":
		h.Expires = lines
	case "Date":
		h.Date = lines
	case "Age":
		h.Age = lines
	case "Content-Type":
		h.ContentType = lines
	case "Content-Encoding":
		h.ContentEncoding = lines
	case "Content-Length":
		h.ContentLength = lines
	case "Vary":
		h.Vary = lines
	case "Set-Cookie":
		h.SetCookie = lines
	case "Access-Control-Allow-Origin":
		h.AllowOrigin = lines
	case "Cache-Groups":
		h.CacheGroups = lines
	case "Content-Security-Policy":
		h.SecurityPolicy = lines
	case "Content-Security-Policy-Report-Only":
		h.ReportOnlyPolicy = lines
	}
}

// First returns the first of a field's lines, or "".
func First(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return lines[0]
}
