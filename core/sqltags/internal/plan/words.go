package plan

import "github.com/seawall/seawall/core/sqltags/internal/lex"

// writingVerbs counts the words in s that start a write.
func writingVerbs(s lex.Tokens) (n int) {
	for i := range s {
		if startsWrite(s, i) {
			n++
		}
	}
	return n
}

// startsWrite tells a verb from a function, a column or a part of a clause that is spelt the same.
func startsWrite(s lex.Tokens, i int) bool {
	before, word, after := s.At(i-1), s[i], s.At(i+1)
	if word.Kind != lex.Word || before.Is(".") {
		return false
	}
	switch word.Text {
	case "insert":
		return !after.Is("(")
	case "delete":
		return true
	case "update":
		return !before.Is("for", "key") && !after.Is("set")
	case "merge":
		return after.Is("into")
	case "replace", "truncate":
		return !after.Is("(") && (i == 0 || before.Is(";", "begin", "then", "else", "do", "loop", "repeat", ")") && after.IsName())
	case "copy":
		return i == 0 && s.Has("from")
	}
	return false
}

// hasUnknownTable reports whether s has a table that the catalogue lacks, in one
// of the usual places. One that this misses does no lasting harm: a write to an
// unknown table ends every read, and so does a change of the catalogue.
func (a *access) hasUnknownTable(s lex.Tokens) bool {
	local := localTables(s)
	inQuery := map[int]bool{} // by depth: FROM is no part of EXTRACT or the like
	for i, token := range s {
		switch {
		case token.Is("("):
			inQuery[token.Depth+1] = false
		case token.Is("select", "delete", "update"):
			inQuery[token.Depth] = true
		}
		isTarget := startsWrite(s, i) && !token.Is("delete")
		if !isTarget && !token.Is("join") && (!token.Is("from") || !inQuery[token.Depth] || s.At(i-1).Is("distinct")) {
			continue
		}
		at := s.LastName(skipModifiers(s, i+1))
		switch name := s.At(at); {
		case a.schema.Tables[name.Text] != nil && name.IsName(), local[name.Text] && !isTarget, name.Is("dual"):
		case !isTarget && (name.Is("(") || s.At(at+1).Is("(")): // a subquery, or a function
		default:
			return true
		}
	}
	return false
}

// skipModifiers returns the index of the table that follows a verb, FROM or JOIN.
func skipModifiers(s lex.Tokens, i int) int {
	for {
		switch {
		case s.At(i).Is("or"):
			i += 2
		case s.At(i).Is("into", "only", "lateral", "table", "ignore", "low_priority", "high_priority", "delayed"):
			i++
		default:
			return i
		}
	}
}

// localTables returns the names that WITH gives.
func localTables(s lex.Tokens) map[string]bool {
	names := map[string]bool{}
	for i, token := range s {
		if token.IsName() && s.At(i-1).Is("with", "recursive", ",") {
			if _, rest, _ := s[i+1:].Brackets(); rest.At(0).Is("as") && rest.At(1).Is("(", "materialized", "not") {
				names[token.Text] = true
			}
		}
	}
	return names
}
