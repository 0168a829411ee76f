package fleet

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
)

// A Key locates an entry in Redis.
type Key struct {
	Primary key.Key // the request's own
	Variant key.Key // Primary, or one of its variants
}

// shadowStart begins the suffix of a shadow route's entry. No digest has a dot.
const shadowStart = "{s."

// suffix returns k as hashes, so that no scope or header value gets to Redis.
// A variant index and its variants share a Cluster slot, since one script writes both.
func (k Key) suffix() string {
	start := "{"
	if k.Primary.InShadow() {
		start = shadowStart
	}
	slot := start + digest(k.Primary) + "}"
	if k.Variant == k.Primary {
		return slot
	}
	return slot + digest(k.Variant)
}

// primarySuffix returns the suffix of the primary key that a suffix belongs to.
func primarySuffix(suffix string) string { return suffix[:strings.IndexByte(suffix, '}')+1] }

func digest(k key.Key) string {
	sum := sha256.Sum256([]byte(k))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// A keyspace names the Redis keys of one namespace.
type keyspace struct {
	prefix string
	home   string // the hash tag of the keys that a namespace has one of
}

// Braces would choose a key's slot, and a colon could reach into another namespace.
var namespaceEscaper = strings.NewReplacer("%", "%25", ":", "%3A", "{", "%7B", "}", "%7D")

func newKeyspace(namespace string) keyspace {
	return keyspace{"seawall:" + namespaceEscaper.Replace(namespace) + ":", digest(key.Key(namespace))[:4]}
}

func (s keyspace) entry(k Key) string           { return s.entryAt(k.suffix()) }
func (s keyspace) entryAt(suffix string) string { return s.prefix + "e:" + suffix }
func (s keyspace) lock(k Key) string            { return s.prefix + "l:" + k.suffix() }
func (s keyspace) handover(k Key) string        { return s.prefix + "h:" + k.suffix() }
func (s keyspace) channel() string              { return s.prefix + "bus" }

func (s keyspace) token(n entry.Name) string {
	return s.prefix + "t:" + strconv.FormatUint(uint64(n), 36)
}

func (s keyspace) tokens(names []entry.Name) []string {
	keys := make([]string, len(names), len(names)+1)
	for i, name := range names {
		keys[i] = s.token(name)
	}
	return keys
}

// fixed returns keys that a namespace has one of. The one named "scratch" exists only inside a script.
func (s keyspace) fixed(names ...string) []string {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = s.prefix + "{" + s.home + "}" + name
	}
	return keys
}
