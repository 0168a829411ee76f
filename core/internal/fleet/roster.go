package fleet

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"
)

// A Peer is one instance of a fleet. One of a release that doesn't name itself has no host.
type Peer struct {
	Host, Version string
	Self          bool
}

func selfOf(cfg Config) Peer {
	host, _ := os.Hostname() // without one, it is listed as unnamed
	return Peer{host, cfg.Version, true}
}

// encode returns p as one word: a query string, to which a later release can add.
func (p Peer) encode() string { return url.Values{"host": {p.Host}, "version": {p.Version}}.Encode() }

// decodeRoster reads a line for each instance: its id, a space and its name.
func decodeRoster(text, self string) (peers []Peer) {
	for line := range strings.SplitSeq(text, "\n") {
		id, name, _ := strings.Cut(line, " ")
		fields, _ := url.ParseQuery(name) // what is damaged stays empty
		peers = append(peers, Peer{fields.Get("host"), fields.Get("version"), id == self})
	}
	slices.SortStableFunc(peers, func(a, b Peer) int { return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Host, b.Host)) })
	return peers
}
