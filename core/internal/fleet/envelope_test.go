package fleet

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core/internal/clock"
	"github.com/seawall/seawall/core/internal/entry"
	"github.com/seawall/seawall/core/internal/key"
)

// The literals in this file are version 1 of what is in users' Redis. Later
// releases must read them, and a mixed fleet must agree on keys and names, so
// a change that fails here needs a new version, not new literals.

const goldenHeader = "\x00\x00\x02\x00" + // charge
	"\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x03" + // keep, born, expires
	"\x00\x00\x00\x00\x00\x00\x00\x04" + "\x00\x00\x00\x00\x00\x00\x00\x05" // epoch, seq

const goldenPage = "sw\x01p" + goldenHeader +
	"\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x06" + "\x00\x00\x00\x00\x00\x00\x00\x07" + // one name and its token
	"\xc8\x01" + "\x05" + "\xe8\x07" + "\x19" + "\x25\x04" + // status, flags, age, cost, lengths of head and body
	"\x02\x03" + "\x00" + // two values, three fields, no Vary
	"\x00\x04Etag\x01\x03\"a\"" + "\x01\x04Vary\x01\x06Accept" + "\x02\x06Server\x00" +
	"body" + "\xd3\x3c\x50\xf3"

const goldenIndex = "sw\x01n" + goldenHeader + "\x00\x00" +
	"\x00\x00\x00\x00\x0a\x00" + "\x01\x00" + "\x01\x06Accept" + "\xb6\xc2\x0a\x77"

func TestEnvelopeVersion1(t *testing.T) {
	for golden, want := range map[string]envelope{
		goldenPage: {header{pageClass, 512, 1, 2, 3, 4, 5}, &entry.Entry{
			Status: 200, Flags: entry.Public | entry.MadeETag, Age: time.Second, Cost: 25 * time.Millisecond,
			Fields: entry.Fields{
				{Name: "Etag", Values: []string{`"a"`}, Op: entry.Set},
				{Name: "Vary", Values: []string{"Accept"}, Op: entry.Add},
				{Name: "Server", Op: entry.Delete},
			},
			Body: []byte("body"), Names: []entry.Name{6},
		}, []uint64{7}},
		goldenIndex: {header{missingClass, 512, 1, 2, 3, 4, 5}, &entry.Entry{
			Vary: []string{"Accept"}, Fields: entry.Fields{}, Body: []byte{}, Names: []entry.Name{},
		}, []uint64{}},
	} {
		if got := want.encode("key"); string(got) != golden {
			t.Errorf("written as\n%q, want\n%q", got, golden)
		}
		if got, ok := decodeEnvelope("key", []byte(golden)); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%q is read as %+v with %+v", golden, got, got.entry)
		}
	}
	flags := []entry.Flags{entry.Public, entry.Unwritten, entry.MadeETag, entry.Pinned, entry.Expired}
	if !slices.Equal(flags, []entry.Flags{1, 2, 4, 8, 16}) {
		t.Errorf("the flags are %v", flags)
	}
}

func TestLogRecordVersion1(t *testing.T) {
	const rest = "\x00\x00\x00\x00\x00\x0f\x42\x45" + "\x00\x00\x00\x00\x00\x00\x00\x06" + "\x00\x00\x00\x00\x00\x00\x00\x07" // time, name, topic
	v := &view{low: time.Second, high: time.Second + time.Microsecond}
	for letter, kind := range map[string]Kind{"I": Invalidate, "E": Expire, "M": Member, "R": Reset} {
		r, golden := Record{Kind: kind, At: clock.Time(5 * time.Microsecond), Name: 6, Topic: 7}, "\x01"+letter+rest
		if got := v.encodeRecord(r); got != golden {
			t.Errorf("%+v is written as %q", r, got)
		}
		r.At = clock.Time(3 * time.Microsecond) // a trip through Redis errs early
		if got := v.decodeRecord(golden); got != r {
			t.Errorf("%q is read as %+v", golden, got)
		}
	}
	for _, unknown := range []string{"", "\x02I" + rest, "\x01I" + rest[1:], "\x01I" + rest + "\x00"} {
		if got := v.decodeRecord(unknown); got.Kind != Gap {
			t.Errorf("%q is read as %+v, want a gap", unknown, got)
		}
	}
}

func TestTokenVersion1(t *testing.T) {
	v := &view{}
	for text, want := range map[string]token{
		"1 4 7 0":           {id: 7},
		"1 4 07 0":          {id: 7}, // one entry's own
		"1 4 7 5 8 21 9 31": {7, stamp{5, entry.Expiries{{Seq: 8, At: 20_000}, {Seq: 9, At: 30_000}}}},
	} {
		if got, ok := v.decodeToken(text); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%q is read as %+v, %t", text, got, ok)
		}
	}
	for _, text := range []string{"", "2 4 7 0", "4 7 0", "1 4 7", "1 4 x 0", "1 4 7 0 8"} {
		if got, ok := v.decodeToken(text); ok {
			t.Errorf("%q is read as %+v", text, got)
		}
	}
}

func TestCatalogVersion1(t *testing.T) {
	for score, want := range map[int64]listing{
		1_800_000_000 << 21:                {"47DE", "{a}b", 1_800_000_000, 0},
		1_800_000_000<<21 + 1<<21 - 1 - 50: {"47DE", "{a}b", 1_800_000_000, 1_799_999_900},
	} {
		if want.score() != score || want.member() != buildTag("")+"{a}b" || want.shard() != 9 {
			t.Errorf("%+v is written as %d %s in shard %d", want, want.score(), want.member(), want.shard())
		}
		if got, ok := decodeListing(redis.Z{Score: float64(score), Member: "47DE{a}b"}); !ok || got != want {
			t.Errorf("%d is read as %+v", score, got)
		}
	}
}

func TestRosterListsAnInstanceOfAReleaseThatGivesNoName(t *testing.T) {
	want := []Peer{{}, {Host: "web 1", Version: "v2", Self: true}}
	if got := decodeRoster("me host=web+1&version=v2&later=1\nolder ", "me"); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAnEntryForOneClientIsVersion2(t *testing.T) {
	owned := envelope{header{pageClass, 512, 1, 2, 3, 4, 5}, &entry.Entry{
		Status: 200, Owner: entry.ClientID([]byte("0123456789abcdef")), Fields: entry.Fields{}, Body: []byte("body"), Names: []entry.Name{},
	}, []uint64{}}
	golden := sealed([]byte("sw\x02p" + goldenHeader + "0123456789abcdef" + "\x00\x00" + "\xc8\x01\x00\x00\x00\x03\x04" + "\x00\x00\x00" + "body"))
	if got := owned.encode("key"); !bytes.Equal(got, golden) {
		t.Errorf("written as\n%q, want\n%q", got, golden)
	}
	if got, ok := decodeEnvelope("key", golden); !ok || !reflect.DeepEqual(got, owned) {
		t.Errorf("read as %+v with %+v", got, got.entry)
	}
}

// Version 1's entries under the default policy were never checked, so its keys must not be met again.
func TestPublicKeepsTheKeysOfVersion1AndTheDefaultPolicyDoesNot(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "http://shop.example/p?a=1", nil)
	r.Header = http.Header{"Accept": {"text/html"}, "X-Forwarded-Proto": {"https"}, "X-Forwarded-Host": {"shop.example"}, "X-Forwarded-For": {"a"}}
	for public, version1 := range map[bool]string{true: "faWMf-FkPjQxN2FXqr-k59hq", false: "nhemIph-uWAwPs4PRS_QxCtN"} {
		rules := key.Rules{Public: public}
		route := rules.Route("", "GET /p", false)
		b, _, _ := rules.Append(nil, &route, r, nil, "", nil)
		if got := digest(key.Key(b)); (got == version1) != public {
			t.Errorf("public is %t: the key is %s, and was %s", public, got, version1)
		}
	}
}

func TestRedisKeysAndNamesVersion1(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "https://shop.example/a%20b?b=x%20y&utm_a=1&a=1", nil)
	r.Header = http.Header{
		"Accept": {"text/html"}, "Accept-Encoding": {"br, gzip"}, "Forwarded": {"for=192.0.2.1;proto=https"},
		"Cookie": {"a=1"}, "User-Agent": {"a"}, "X-Debug": {"1"},
	}
	rules := key.Rules{IgnoreHeaders: key.Patterns{"X-Debug"}, IgnoreQuery: key.Patterns{"utm_*"}}
	route := rules.Route("shop", "GET /{name}", true)
	b, _, _ := rules.Append(nil, &route, r, nil, "tenant", nil)
	primary, variant := key.Key(b), key.Key(key.AppendVariant(b, []string{"Accept-Encoding"}, r.Header))

	names := append(rules.Names(r), entry.Tags([]string{"products"})...)
	if !slices.Equal(names, []entry.Name{0x99c01bc8c68a14e4, 0x3946b7369ee7c12b, 0x6390bbaaffaf9785}) {
		t.Errorf("the names of URL, path and tag are %#x", names)
	}
	keys := newKeyspace("app")
	for want, got := range map[string]string{
		"seawall:app:e:{LmHTZyX4-DrXurKzoxdZaihT}":                         keys.entry(Key{primary, primary}),
		"seawall:app:e:{LmHTZyX4-DrXurKzoxdZaihT}XMIbREnX8BttU30ylSQySTOW": keys.entry(Key{primary, variant}),
		"seawall:app:l:{LmHTZyX4-DrXurKzoxdZaihT}":                         keys.lock(Key{primary, primary}),
		"seawall:app:t:1iiaex44kgscl":                                      keys.token(names[len(names)-1]),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// sealed returns b with the checksum that it lacks.
func sealed(b []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(b), checksum("key", b))
}

func TestDamagedOrForeignEnvelopesAreRefused(t *testing.T) {
	if _, ok := decodeEnvelope("another key", []byte(goldenPage)); ok {
		t.Error("a value is accepted under another key")
	}
	unsealed := goldenPage[:len(goldenPage)-4]
	damaged := [][]byte{sealed([]byte("sw\x02" + unsealed[3:])), sealed([]byte("sw\x01x" + unsealed[4:]))}
	for i := range len(goldenPage) {
		flipped := []byte(goldenPage)
		flipped[i] ^= 1
		damaged = append(damaged, flipped, flipped[:i], sealed([]byte(unsealed[:i%len(unsealed)])))
	}
	for _, b := range damaged {
		if _, ok := decodeEnvelope("key", b); ok {
			t.Errorf("%q is accepted", b)
		}
	}
}

// Nothing read from Redis panics, even under a right checksum, and what is accepted survives another trip.
func FuzzEnvelope(f *testing.F) {
	for _, golden := range []string{goldenPage, goldenIndex, "1 4 7 5 8 21 sum."} {
		f.Add([]byte(golden[:len(golden)-4]))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		new(view).decodeRecord(string(b))
		new(view).decodeToken(string(b))
		decodeEnvelope("key", b)
		v, ok := decodeEnvelope("key", sealed(b))
		if !ok {
			return
		}
		v.charge %= 1024 // it sizes the buffer
		if again, ok := decodeEnvelope("key", v.encode("key")); !ok || !reflect.DeepEqual(again, v) {
			t.Errorf("%q comes back as %+v", b, again)
		}
	})
}
