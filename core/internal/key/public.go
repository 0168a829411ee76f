package key

// Few request headers can matter to a public page: a proxy's word on the URL, Origin,
// and those that transportTrait knows. The last four letters of a name rule out nearly
// all others, without the branches that make it slow to find a header's kind.
var publicEndings = func() (set [1 << endingBits]bool) {
	for _, word := range [...]string{
		"Proto", "Protocol", "Scheme", "-Ssl", "Https", "Forwarded", "Visitor", "Prefix", "Override", "Method",
		"Host", "Server", "Port", "-Uri", "-Url", "Origin", "Upgrade", "Match", "Since", "Range", "Control", "Pragma",
	} {
		set[ending(word)] = true
	}
	return set
}()

const endingBits = 10

// ending returns a hash of the last four bytes of name.
func ending(name string) uint32 {
	s := name[len(name)-4:]
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * 0x9e3779b1 >> (32 - endingBits)
}

// mayMatterToPublic reports false only for a header that is in no public key, and gives no trait.
func mayMatterToPublic(name string) bool { return len(name) < 4 || publicEndings[ending(name)] }
