package codec

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/quick"
	"time"
	_ "time/tzdata"
)

func through[T any](t *testing.T, v T) T {
	t.Helper()
	c, err := New[T]()
	if err != nil {
		t.Fatal(err)
	}
	b, err := c.Encode(v)
	if err != nil {
		t.Fatal(err)
	}
	got, err := c.Decode(b)
	if err != nil {
		t.Fatal(err)
	}
	clear(b) // nothing may point into it
	return got
}

func same[T any](t *testing.T, values ...T) {
	t.Helper()
	for _, v := range values {
		if got := through(t, v); !reflect.DeepEqual(got, v) {
			t.Errorf("%T:\n got %#v\nwant %#v", v, got, v)
		}
	}
}

type (
	Model struct {
		ID      uint64
		Created time.Time
	}
	audit struct{ By, ID string }
	// user has what trips up encoders: tags, embedded fields that hide each other, and a lossy MarshalBinary.
	user struct {
		Model
		audit
		*Extra
		ID     int8
		Hash   []byte `json:"-" codec:"-" msgpack:"-"`
		Note   string `json:",omitempty"`
		Friend *user
	}
	Extra   struct{ Hash string }
	day     struct{ time.Time }
	stamped struct {
		time.Time
		Name string
	}
)

func (u user) MarshalBinary() ([]byte, error)  { return json.Marshal(u) }
func (u *user) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, u) }

func TestValuesComeBackWhole(t *testing.T) {
	noon := time.Date(2026, 7, 1, 12, 0, 0, 123456789, time.UTC)
	ann := user{Model{math.MaxUint64, noon}, audit{"bo", "a1"}, &Extra{"x"}, -8, []byte{0, 255}, "\xff\x00", &user{}}
	same(t, ann, user{})
	same(t, nil, &ann)
	same(t, map[Extra][]user{{"a"}: {ann}, {"b"}: nil, {"c"}: {}})
	same(t, int64(math.MinInt64), 1<<53+1)
	same(t, nil, new(0), new(1))
	same(t, struct{ On, Off, Unknown *bool }{new(true), new(false), nil})
	same(t, nil, []byte{}, []byte{0})
	same(t, nil, []string{}, []string{""})
	same(t, nil, map[string]int{}, map[string]int{"": 0})
	same(t, json.RawMessage(nil), json.RawMessage(`{"a": 1}`))
	same(t, "", "\xff")
	same(t, struct{}{})
	same(t, day{noon}, day{})
	same(t, stamped{noon, "name"})
	same(t, nil, new([]int(nil)), &[]int{})
	same(t, 1+2i)
	same(t, sql.NullTime{Time: noon, Valid: true}, sql.NullTime{})
	same(t, []*netip.Addr{nil, {}, new(netip.MustParseAddr("fe80::1%eth0"))})
	same(t, map[string]big.Int{"a": *new(big.Int).Lsh(big.NewInt(-3), 200)})
	for _, f := range []float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), math.SmallestNonzeroFloat64} {
		if got := through(t, f); math.Float64bits(got) != math.Float64bits(f) {
			t.Errorf("got %v, want %v", got, f)
		}
	}
	same(t, float32(math.Inf(1)), math.MaxFloat32)
}

func TestTimesKeepTheirLocations(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	type places struct {
		Field   time.Time
		Pointer *time.Time
		Slice   []time.Time
		Map     map[string]time.Time
	}
	for _, loc := range []*time.Location{time.UTC, time.Local, paris, time.FixedZone("", 0), time.FixedZone("CET", 3601)} {
		for _, year := range []int{-5, 1, 1969, 2026, 12_000} {
			want := time.Date(year, 1, 2, 3, 4, 5, 6, loc)
			got := through(t, places{want, &want, []time.Time{want}, map[string]time.Time{"": want}})
			for i, got := range []time.Time{through(t, want), got.Field, *got.Pointer, got.Slice[0], got.Map[""]} {
				if got.String() != want.String() || got.AddDate(0, 6, 0).String() != want.AddDate(0, 6, 0).String() || got.Location().String() != loc.String() {
					t.Errorf("place %d: got %v in %v, want %v in %v", i, got, got.Location(), want, loc)
				}
			}
		}
	}
	if got := through(t, time.Time{}); got != (time.Time{}) {
		t.Errorf("the zero time is %#v", got)
	}
}

func TestRandomValuesComeBackWhole(t *testing.T) {
	type (
		id    uint32
		bytes []byte
		inner struct {
			Extra
			A [3]int16
			B [4]byte
			F float32
		}
		row struct {
			I   int
			U   uint64
			F   float64
			S   *string
			Raw bytes
			In  *inner
			All []inner
			By  map[id][]*int8
			Set map[[2]bool]struct{}
		}
	)
	rng := rand.New(rand.NewSource(1))
	for range 200 {
		v, _ := quick.Value(reflect.TypeFor[row](), rng)
		same(t, v.Interface().(row))
	}
}

func TestDamagedBytesAreAnErrorOrAValueAndNeverAPanic(t *testing.T) {
	c, _ := New[map[string][]user]()
	whole, _ := c.Encode(map[string][]user{"a": {{Extra: &Extra{"x"}, Hash: []byte("hash"), Friend: &user{}}}})
	for i := range whole {
		if _, err := c.Decode(whole[:i]); err == nil {
			t.Errorf("the first %d of %d bytes were read as a value", i, len(whole))
		}
		for _, b := range []byte{0, 0x91, 0xc0, 0xdd, 0xdf, 0xff} {
			_, _ = c.Decode(slices.Concat(whole[:i], []byte{b}, whole[i+1:]))
		}
	}
}

// A later release must read what this one has stored under the same Shape.
func TestStoredFormat(t *testing.T) {
	type row struct {
		N    int
		At   time.Time
		Tags map[string][]*bool
		Raw  []byte
	}
	c, _ := New[row]()
	b, _ := c.Encode(row{-300, time.Unix(1, 2).UTC(), map[string][]*bool{"t": {nil, new(true)}}, []byte{7}})
	const want = "1 codec.row struct(N int int()At time.Time struct()Tags map[string][]*bool map(string string()[]*bool slice(*bool ptr(bool bool())))Raw []uint8 slice(uint8 uint8())) " +
		"94d1fed4950102a355544300a355544381a17492c091c3c40107"
	if got := fmt.Sprintf("%s %x", c.Shape, b); got != want {
		t.Errorf("got %s", got)
	}
}

func refusal[T any]() string {
	_, err := New[T]()
	return fmt.Sprint(err)
}

func TestTypeThatWouldLoseSomethingIsRefusedByName(t *testing.T) {
	type (
		secret struct{ Name, hash string }
		order  struct{ Lines []struct{ Buyer *secret } }
		locked struct{ Mu sync.Mutex }
		clock  struct {
			time.Time
			ticks int
		}
		date time.Time
	)
	_, _ = secret{hash: ""}, clock{ticks: 0}
	for want, got := range map[string]string{
		"codec.order.Lines[].Buyer.hash is unexported": refusal[order](),
		"codec.locked.Mu.":                refusal[locked](),
		"codec.clock.ticks is unexported": refusal[clock](),
		"codec.date.wall is unexported":   refusal[date](),
		".Meta[] is of kind interface":    refusal[struct{ Meta map[string]any }](),
		"[key] is of kind interface":      refusal[map[any]int](),
		".Do is of kind func":             refusal[struct{ Do func() }](),
		".C is of kind chan":              refusal[struct{ C chan int }](),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValueThatContainsItselfIsAnError(t *testing.T) {
	type tree map[string]tree
	narcissus, loop := &user{}, tree{}
	narcissus.Friend, loop[""] = narcissus, loop
	byPointer, _ := New[*user]()
	byMap, _ := New[tree]()
	if _, err := byPointer.Encode(narcissus); err == nil {
		t.Error("a cycle of pointers was encoded")
	}
	if _, err := byMap.Encode(loop); err == nil {
		t.Error("a cycle of maps was encoded")
	}
}

func describe[T any]() (shape string, plain bool) {
	c, _ := New[T]()
	return c.Shape, c.Plain
}

func TestShapeChangesWithAnyField(t *testing.T) {
	shapes := map[string]bool{}
	note := func(shape string, _ bool) { shapes[shape] = true }
	{
		type row struct{ A, B int }
		note(describe[[]row]())
	}
	{
		type row struct{ B, A int }
		note(describe[[]row]())
	}
	{
		type row struct{ A, B, C int }
		note(describe[[]row]())
	}
	{
		type cents int
		type row struct{ A, B cents }
		note(describe[[]row]())
	}
	{
		type cents float64
		type row struct{ A, B cents }
		note(describe[[]row]())
	}
	if len(shapes) != 5 {
		t.Errorf("5 types have these shapes: %v", shapes)
	}
}

func TestOnlyAValueThatSharesNothingIsPlain(t *testing.T) {
	plain := func(_ string, plain bool) bool { return plain }
	got := []bool{
		plain(describe[Model]()), plain(describe[[2]string]()), plain(describe[stamped]()),
		plain(describe[*Model]()), plain(describe[[1][]byte]()), plain(describe[struct{ M map[int]int }]()), plain(describe[big.Int]()),
	}
	if fmt.Sprint(got) != "[true true true false false false false]" {
		t.Errorf("got %v", got)
	}
}
