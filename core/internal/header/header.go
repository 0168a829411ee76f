// Package header knows what the well-known headers and cookies are for. The
// names come from the RFCs and from the documentation of proxies, CDNs and
// analytics tools. docs/http.md lists them for users.
package header

import "strings"

// A Kind is what a request header says.
type Kind uint8

// The kinds.
const (
	Other      Kind = iota // it may choose content
	Credential             // who the user is
	Address                // where the client is
	Client                 // what the client is, and where it came from
	RequestID              // a value that differs for each request
	Transport              // about the connection, or caching
	Scheme                 // the scheme, prefix or method that a proxy was asked for
	Host                   // the host that a proxy was asked for
	URL                    // the URL that a proxy was asked for
)

// FromProxy reports whether the kind is a proxy's word on what it was asked for.
func (k Kind) FromProxy() bool { return k == Scheme || k == Host || k == URL }

// KindOf returns the kind of the request header with that canonical name.
func KindOf(name string) Kind {
	if len(name) >= 4 && name[:4] == "Sec-" { // half of a browser's headers, decided without a call
		return Client
	}
	return kindByName(name)
}

func kindByName(name string) Kind {
	switch name {
	case "Accept", "Accept-Language", "Origin": // or they would be searched for among the patterns
		return Other
	case "User-Agent", "Referer":
		return Client
	case "Accept-Encoding", "Priority", "Dnt", "Upgrade-Insecure-Requests", "Purpose",
		"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Http2-Settings", "Content-Length", "Upgrade",
		"Via", "Cdn-Loop", "Surrogate-Capability", "Max-Forwards", "Fastly-Ff", "Akamai-Origin-Hop", "X-Azure-Requestchain",
		"Cache-Control", "Pragma", "Range", "If-Range", "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since":
		return Transport
	case "Authorization", "Cookie", "Proxy-Authorization", "Client-Cert", "X-Forwarded-Client-Cert", "X-Arr-Clientcert",
		"X-Forwarded-Groups", "Remote-Name", "Remote-Groups", "X-Remote-Name", "X-Remote-Group", "X-Jwt-Payload", "X-Credential-Identifier":
		return Credential
	case "X-Forwarded-For", "X-Original-Forwarded-For", "X-Real-Ip", "X-Client-Ip", "Client-Ip", "True-Client-Ip", "X-Cluster-Client-Ip",
		"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", "Cf-Pseudo-Ipv4", "Fastly-Client-Ip", "Fly-Client-Ip", "Do-Connecting-Ip",
		"Cloudfront-Viewer-Address", "X-Envoy-External-Address", "X-Azure-Clientip", "X-Azure-Socketip", "X-Appengine-User-Ip",
		"X-Vercel-Forwarded-For", "X-Vercel-Proxied-For", "X-Nf-Client-Connection-Ip":
		return Address
	case "X-Request-Id", "Request-Id", "X-Correlation-Id", "Correlation-Id", "X-Trace-Id", "X-Request-Start", "X-Queue-Start",
		"Traceparent", "Tracestate", "Baggage", "B3", "Uber-Trace-Id", "Sentry-Trace", "Newrelic", "Elastic-Apm-Traceparent",
		"Request-Context", "Grpc-Trace-Bin", "X-Ot-Span-Context", "X-Dynatrace", "Sw8", "Postman-Token",
		"X-Amzn-Trace-Id", "X-Amzn-Requestid", "X-Amz-Cf-Id", "X-Cloud-Trace-Context", "X-Appengine-Request-Log-Id",
		"X-Azure-Ref", "X-Appgw-Trace-Id", "X-Arr-Log-Id", "X-Client-Port", "X-Real-Port",
		"Cf-Ray", "Fly-Request-Id", "X-Varnish", "X-Timer", "X-Kong-Request-Id", "X-Nf-Request-Id", "Rndr-Id", "X-Railway-Request-Id",
		"X-Vercel-Id", "X-Vercel-Proxy-Signature", "X-Vercel-Proxy-Signature-Ts", "X-Vercel-Oidc-Token",
		"X-Envoy-Attempt-Count", "X-Envoy-Expected-Rq-Timeout-Ms", "Connect-Time", "Total-Route-Time":
		return RequestID
	case "Forwarded", "Cf-Visitor", "X-Forwarded-Prefix", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override":
		return Scheme
	case "X-Forwarded-Host", "X-Forwarded-Server", "X-Forwarded-Port", "X-Original-Host", "X-Host":
		return Host
	case "X-Forwarded-Uri", "X-Original-Url", "X-Original-Uri", "X-Rewrite-Url":
		return URL
	}
	return kindByPattern(name)
}

var kindsByPrefix = [...]struct {
	prefix string
	kind   Kind
}{
	{"X-B3-", RequestID}, {"X-Datadog-", RequestID}, {"X-Instana-", RequestID},
	{"X-Auth-", Credential}, {"X-Amzn-Oidc-", Credential}, {"X-Amzn-Mtls-", Credential}, {"X-Goog-Authenticated-", Credential},
	{"Cf-Access-", Credential}, {"X-Ms-Client-Principal", Credential}, {"X-Ms-Token-", Credential}, {"X-Pomerium-", Credential},
	{"X-Ssl-Client-", Credential}, {"Ssl-Client-", Credential}, {"X-Client-Cert", Credential},
	{"X-Webauth-", Credential}, {"X-Authentik-", Credential}, {"X-Consumer-", Credential}, {"Tailscale-User-", Credential},
}

// kindByPattern covers families of names, and those that apps make up, such as X-Shop-Token.
func kindByPattern(name string) Kind {
	for _, family := range kindsByPrefix {
		if strings.HasPrefix(name, family.prefix) {
			return family.kind
		}
	}
	start := strings.LastIndexByte(name, '-') + 1
	switch name[start:] {
	case "Token", "Jwt", "Assertion", "Secret", "Password", "Apikey", "Auth", "Authorization", "Authentication",
		"Session", "Sessionid", "Credential", "Credentials", "Signature",
		"User", "Username", "Userid", "Userinfo", "Uid", "Email", "Principal", "Cert", "Certificate":
		return Credential
	case "Proto", "Protocol", "Scheme", "Ssl", "Https":
		return Scheme
	}
	for _, suffix := range [...]string{
		"Api-Key", "Access-Key", "Auth-Key", "Secret-Key", "Subscription-Key", "Functions-Key", "Session-Key", "Session-Id",
		"User-Id", "User-Name", "User-Role", "User-Roles", "Cert-Info",
	} {
		if strings.HasSuffix(name, suffix) {
			return Credential
		}
	}
	return Other
}

// RepeatsURL reports whether a request header is one in which a gateway may
// repeat the request's own URL, or its path.
func RepeatsURL(name string) bool {
	switch name {
	case "X-Forwarded-Path", "X-Envoy-Original-Path", "X-Waws-Unencoded-Url":
		return true
	}
	return KindOf(name) == URL
}

// PerRequest reports whether a response header describes the one request that it answered.
func PerRequest(name string) bool {
	switch name {
	case "Content-Type", "Content-Length", "Cache-Control", "Etag", "Last-Modified", "Vary": // or they would be searched for among the patterns
		return false
	case "Server-Timing", "X-Response-Time", "X-Runtime", "X-Process-Time", "Traceresponse", "X-Span-Id",
		"X-Envoy-Upstream-Service-Time", "X-Amz-Request-Id", "X-Amz-Id-2", "Ratelimit":
		return true
	}
	return KindOf(name) == RequestID || strings.HasSuffix(name, "-Request-Id") || strings.HasSuffix(name, "-Trace-Id") ||
		strings.HasPrefix(name, "Ratelimit-") || strings.HasPrefix(name, "X-Ratelimit-") || strings.HasPrefix(name, "X-Rate-Limit-")
}
