package fleet

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A token vouches for the entries with one name. An entry is valid only while
// each token it was stored with exists, so losing a key never revives one.
// In Redis it is text, which the scripts edit:
//
//	version epoch id stamp
//
// A token that only one entry has taken is evicted with it. Its id is written
// with that entry's ownerMark in front, whose leading zero doesn't change its value.
type token struct {
	id uint64
	stamp
}

func (v *view) decodeToken(text string) (t token, ok bool) {
	text, known := strings.CutPrefix(text, "1 ")
	_, text, _ = strings.Cut(text, " ") // only the scripts need the epoch
	id, text, err := cutInt(text)
	if !known || err != nil {
		return t, false
	}
	s, err := v.decodeStamp(text)
	return token{uint64(id), s}, err == nil
}

// ownerMark returns a zero and five digits for an entry's key. If two entries
// share a mark and a token, evicting one costs the other a miss.
func ownerMark(key string) string {
	return "0" + strconv.Itoa(10_000+int(crc32.ChecksumIEEE([]byte(key))%90_000))
}

// newTokenID returns an id for the token of one entry or, if its key is empty, of several.
func newTokenID(owner string) string {
	if owner == "" {
		return strconv.FormatInt(rand.Int64()|1, 10)
	}
	return fmt.Sprintf("%s%013d", ownerMark(owner), rand.Int64N(1e13))
}

// ownedBy returns the start of a token's text, up to its stamp, if it is that entry's alone.
func ownedBy(key, text string) (start string, ok bool) {
	words := strings.SplitAfterN(text, " ", 4)
	if len(words) < 4 || !strings.HasPrefix(words[2], ownerMark(key)) {
		return "", false
	}
	return strings.Join(words[:3], ""), true
}
