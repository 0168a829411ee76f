// Package lex splits SQL into tokens, as PostgreSQL, MySQL and SQLite each do.
//
// Lexers for logs and highlighting guess at where a string or a comment ends.
// Here a wrong guess would hide a table, so each dialect's rules are spelt out.
package lex

import (
	"strconv"
	"strings"
)

// A Dialect is a kind of database.
type Dialect uint8

// The dialects. MySQL stands for MariaDB too.
const (
	PostgreSQL Dialect = iota
	MySQL
	SQLite
)

// A Syntax is a dialect as a server has been set up.
type Syntax struct {
	Dialect Dialect
	Escapes bool // a backslash in a string escapes what follows, as on MySQL by default
}

// A Kind of token.
type Kind uint8

// The kinds.
const (
	None   Kind = iota // before the start, or past the end
	Word               // a keyword or an identifier, in lower case
	Quoted             // an identifier, in lower case and without its quotes
	Number             // digits
	String             // as it is between its quotes
	Param              // an argument
	Other              // a punctuation mark, or a constant that isn't plain
)

// A Token is one piece of a statement.
type Token struct {
	Kind  Kind
	Text  string
	Arg   int // of a Param: its position from 1, or zero if that can't be told
	Depth int // how many brackets are open round it
}

// Split returns the tokens of sql, without its comments. It reports false if it can't be sure of them.
func Split(s Syntax, sql string) (Tokens, bool) {
	l := lexer{Syntax: s, rest: sql, tokens: make(Tokens, 0, min(len(sql)/4, 1024))}
	for l.rest != "" {
		if !l.next() {
			return l.tokens, false
		}
	}
	if l.named { // drivers differ on whether those take a position
		for i := range l.tokens {
			l.tokens[i].Arg = 0
		}
	}
	return l.tokens, l.depth == 0
}

type lexer struct {
	Syntax
	rest   string
	tokens Tokens
	depth  int
	args   int  // the highest position so far
	named  bool // there is a parameter with a name
}

func (l *lexer) emit(kind Kind, text string) {
	l.tokens = append(l.tokens, Token{Kind: kind, Text: text, Depth: l.depth})
}

func (l *lexer) take(n int) (taken string) {
	taken, l.rest = l.rest[:n], l.rest[n:]
	return taken
}

// span returns how far the bytes from start are of a kind.
func (l *lexer) span(start int, of func(byte) bool) int {
	for start < len(l.rest) && of(l.rest[start]) {
		start++
	}
	return start
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func inTag(c byte) bool   { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func inWord(c byte) bool  { return inTag(c) || c == '$' }

func (l *lexer) next() (ok bool) {
	s, d := l.rest, l.Dialect
	switch c := s[0]; {
	case c == 0:
		return false
	case c <= ' ':
		l.take(1)
	case strings.HasPrefix(s, "--") && (d != MySQL || len(s) == 2 || s[2] <= ' '), c == '#' && d == MySQL:
		l.take(l.span(0, func(c byte) bool { return c != '\n' && (c != '\r' || d != PostgreSQL) }))
	case strings.HasPrefix(s, "/*"):
		return l.comment()
	case c == '\'':
		return l.quoted(String, c)
	case c == '"', c == '`' && d != PostgreSQL: // on MySQL the first is usually a string, and may be a name
		return l.quoted(Quoted, c)
	case c == '[' && d == SQLite:
		return l.quoted(Quoted, ']')
	case c == '$' && d == PostgreSQL:
		return l.dollar()
	case c == '?' && d != PostgreSQL:
		l.param()
	case d == SQLite && strings.IndexByte("$:@", c) >= 0:
		l.named = true
		l.emit(Param, l.take(l.span(1, inWord)))
	case inWord(c):
		return l.word()
	case c == '(' || c == '[':
		l.emit(Other, l.take(1))
		l.depth++
	case c == ')' || c == ']':
		l.depth--
		l.emit(Other, l.take(1))
	default:
		l.emit(Other, l.take(1))
	}
	return l.depth >= 0
}

func (l *lexer) word() (ok bool) {
	digits := l.span(0, isDigit)
	switch word := l.take(l.span(0, inWord)); {
	case len(word) == digits:
		l.emit(Number, word)
	case l.Dialect == PostgreSQL && strings.EqualFold(word, "e") && strings.HasPrefix(l.rest, "'"):
		return l.escaped()
	default:
		l.emit(Word, strings.ToLower(word))
	}
	return true
}

func (l *lexer) comment() (ok bool) {
	if l.Dialect == MySQL && (strings.HasPrefix(l.rest, "/*!") || strings.HasPrefix(l.rest, "/*M!")) {
		return false // the server may run what is in it
	}
	for i, open := 2, 1; i+1 < len(l.rest); i++ {
		switch pair := l.rest[i : i+2]; {
		case pair == "/*" && l.Dialect == PostgreSQL:
			open, i = open+1, i+1
		case pair == "*/":
			if open, i = open-1, i+1; open == 0 {
				l.take(i + 1)
				return true
			}
		}
	}
	return false
}

// quoted reads up to a closing quote that isn't doubled.
func (l *lexer) quoted(kind Kind, quote byte) (ok bool) {
	s := l.rest
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && l.Escapes && quote != '`':
			i++
		case s[i] != quote:
		case quote != ']' && i+1 < len(s) && s[i+1] == quote:
			i++
		default:
			text := strings.ReplaceAll(l.take(i + 1)[1:i], string([]byte{quote, quote}), string(quote))
			if kind == Quoted {
				text = strings.ToLower(text)
			} else if strings.Contains(text, `\`) {
				kind, text = Other, "'"
			}
			l.emit(kind, text)
			return true
		}
	}
	return false
}

// escaped reads one of PostgreSQL's E'…' strings.
func (l *lexer) escaped() (ok bool) {
	s := l.rest
	for i := 1; i < len(s); i++ {
		if s[i] == '\\' || strings.HasPrefix(s[i:], "''") {
			i++
		} else if s[i] == '\'' {
			l.take(i + 1)
			l.emit(Other, "'")
			return !strings.HasPrefix(strings.TrimSpace(l.rest), "'") // it would go on, with the same escapes
		}
	}
	return false
}

// dollar reads PostgreSQL's $1, or its $tag$…$tag$.
func (l *lexer) dollar() (ok bool) {
	if l.span(1, isDigit) > 1 {
		l.param()
		return true
	}
	end := l.span(1, inTag)
	if end == len(l.rest) || l.rest[end] != '$' {
		return false
	}
	tag := l.take(end + 1)
	_, l.rest, ok = strings.Cut(l.rest, tag)
	l.emit(Other, "'")
	return ok
}

func (l *lexer) param() {
	text, position := l.take(l.span(1, isDigit)), l.args+1
	if len(text) > 1 {
		n, _ := strconv.ParseUint(text[1:], 10, 16) // too large a number comes out as the largest
		position = int(n)
	}
	l.args = max(l.args, position)
	l.emit(Param, text)
	l.tokens[len(l.tokens)-1].Arg = position
}
