package lex

import "slices"

// Tokens are a statement, or a part of one.
type Tokens []Token

// At returns the token at i, which may be out of range.
func (s Tokens) At(i int) Token {
	if i < 0 || i >= len(s) {
		return Token{}
	}
	return s[i]
}

// Is reports whether t is one of the keywords or punctuation marks.
func (t Token) Is(texts ...string) bool {
	return (t.Kind == Word || t.Kind == Other) && slices.Contains(texts, t.Text)
}

// IsName reports whether t could name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// Find returns the index of the first of texts that is outside brackets, or len(s).
func (s Tokens) Find(texts ...string) int {
	for i, t := range s {
		if t.Depth == s[0].Depth && t.Is(texts...) {
			return i
		}
	}
	return len(s)
}

// Has reports whether one of texts is outside brackets.
func (s Tokens) Has(texts ...string) bool { return s.Find(texts...) < len(s) }

// Mentions reports whether one of texts is anywhere.
func (s Tokens) Mentions(texts ...string) bool {
	return slices.ContainsFunc(s, func(t Token) bool { return t.Is(texts...) })
}

// Cut returns what is before and after the token that Find finds.
func (s Tokens) Cut(texts ...string) (before, after Tokens) {
	i := s.Find(texts...)
	return s[:i], s[min(i+1, len(s)):]
}

// Split returns the parts between those of texts that are outside brackets.
func (s Tokens) Split(texts ...string) (parts []Tokens) {
	for len(s) > 0 {
		var part Tokens
		part, s = s.Cut(texts...)
		parts = append(parts, part)
	}
	return parts
}

// Brackets returns what is inside the round brackets that s starts with, and what follows them.
func (s Tokens) Brackets() (inside, after Tokens, ok bool) {
	if !s.At(0).Is("(") {
		return nil, s, false
	}
	end := s.Find(")")
	return s[1:end], s[min(end+1, len(s)):], end < len(s)
}

// LastName returns the index of the last part of a name such as schema.table, which starts at i.
func (s Tokens) LastName(i int) int {
	for s.At(i + 1).Is(".") {
		i += 2
	}
	return i
}

// Args returns how many arguments s takes.
func (s Tokens) Args() (n int) {
	for _, t := range s {
		n = max(n, t.Arg)
	}
	return n
}
