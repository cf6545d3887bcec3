package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	endToken     tokenKind = iota // follows the last
	textToken                     // what stands between tags
	nameToken                     // a variable or a keyword
	signToken                     // an operator, a bracket, or the edge of a tag
	literalToken                  // a string or a number
)

type token struct {
	kind  tokenKind
	text  string
	value Value // of a literal
	line  int
}

type lexer struct {
	source string
	at     int
	line   *int
	tokens []token
}

// lex cuts source into tokens, and removes the white space that tags trim. It
// keeps line up to date, for an error's sake.
func lex(source string, line *int) []token {
	// Jinja reads every line ending as "\n", and drops the last.
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	l := &lexer{source: source, line: line}
	for *line = 1; ; {
		at := tagStart.FindStringIndex(l.rest())
		if at == nil {
			break
		}
		opening := l.rest()[at[0]:at[1]]
		l.text(at[0])
		if raw := rawStart.FindString(l.rest()); raw != "" {
			l.raw(raw)
		} else if l.skip(len(opening)); opening[1] == '#' {
			l.comment()
		} else {
			l.tag(opening[:2])
		}
	}
	l.emit(textToken, l.rest(), nil)
	l.emit(endToken, "", nil)
	return l.tokens
}

const blank = `[\s\v\x1c-\x1f\x85\p{Z}]*`

var (
	tagStart     = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart     = regexp.MustCompile(`^\{%[-+]?` + blank + `raw` + blank + `-?%\}`)
	rawEnd       = regexp.MustCompile(`\{%[-+]?` + blank + `endraw` + blank + `[-+]?%\}`)
	floatLiteral = regexp.MustCompile(`(?i)^(\d+_)*\d+((\.(\d+_)*\d+)?e[-+]?(\d+_)*\d+|\.(\d+_)*\d+)`)
	intLiteral   = regexp.MustCompile(`(?i)^(0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
	sign         = regexp.MustCompile(`^(//|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,;])`)
)

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) skip(n int) {
	*l.line += strings.Count(l.rest()[:n], "\n")
	l.at += n
}

func (l *lexer) skipSpace() { l.skip(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace))) }

func (l *lexer) emit(kind tokenKind, text string, value Value) {
	if text != "" || kind != textToken {
		l.tokens = append(l.tokens, token{kind, text, value, *l.line})
	}
}

// text takes the n bytes before a tag.
func (l *lexer) text(n int) {
	text, tag := l.rest()[:n], l.rest()[n:]
	lineStart := strings.LastIndexByte(text, '\n') + 1
	switch {
	case strings.HasPrefix(tag[2:], "-"):
		text = strings.TrimRightFunc(text, isSpace)
	case strings.HasPrefix(tag[2:], "+"), tag[1] == '{':
	case lineStart > 0 || l.at == 0 || l.source[l.at-1] == '\n': // lstrip_blocks
		if strings.TrimLeftFunc(text[lineStart:], isSpace) == "" {
			text = text[:lineStart]
		}
	}
	l.emit(textToken, text, nil)
	l.skip(n)
}

// close takes the last bytes of a tag, and the white space that it trims after it.
func (l *lexer) close(end string) {
	switch l.skip(len(end)); {
	case strings.HasSuffix(end[:len(end)-2], "-"):
		l.skipSpace()
	case strings.HasSuffix(end[:len(end)-2], "+"), end == "}}":
	case strings.HasPrefix(l.rest(), "\n"): // trim_blocks
		l.skip(1)
	}
}

func (l *lexer) raw(start string) {
	if l.skip(len(start)); strings.HasSuffix(start, "-%}") {
		l.skipSpace()
	}
	at := rawEnd.FindStringIndex(l.rest())
	if at == nil {
		panic(fail("the raw block is unclosed"))
	}
	l.text(at[0])
	l.close(l.rest()[:at[1]-at[0]])
}

func (l *lexer) comment() {
	end := strings.Index(l.rest(), "#}")
	if end < 0 {
		panic(fail("the comment is unclosed"))
	}
	l.close(l.rest()[:end+2])
}

// tag takes what follows "{{" or "{%".
func (l *lexer) tag(opening string) {
	ends := []string{"}}", "-}}"}
	if opening == "{%" {
		ends = []string{"%}", "-%}", "+%}"}
	}
	l.emit(signToken, opening, nil)
	brackets := 0 // within them, "}}" is two braces; the parser checks that they pair
	for range maxTagTokens + 1 {
		l.skipSpace()
		for _, end := range ends {
			if brackets <= 0 && strings.HasPrefix(l.rest(), end) {
				l.emit(signToken, ends[0], nil)
				l.close(end)
				return
			}
		}
		kind, text, value := l.word()
		l.emit(kind, text, value)
		l.skip(len(text))
		switch text {
		case "(", "[", "{":
			brackets++
		case ")", "]", "}":
			brackets--
		}
	}
	panic(fail("the tag has more than the limit of %d words and signs", maxTagTokens))
}

// word returns the next token within a tag.
func (l *lexer) word() (kind tokenKind, text string, value Value) {
	rest := l.rest()
	switch c, _ := utf8.DecodeRuneInString(rest); {
	case rest == "":
		panic(fail("the tag is unclosed"))
	case c == '"' || c == '\'':
		content, n := unquote(rest)
		return literalToken, rest[:n], plain(content)
	case '0' <= c && c <= '9':
		// In "a.0.1" each number is an index.
		if text = floatLiteral.FindString(rest); text != "" && l.source[l.at-1] != '.' {
			f, _ := parseFloat(text)
			return literalToken, text, f
		}
		text = intLiteral.FindString(rest)
		n, err := strconv.ParseInt(text, 0, 0)
		if err != nil {
			panic(tooLarge())
		}
		return literalToken, text, int(n)
	case c == '_' || unicode.IsLetter(c):
		after := strings.TrimLeftFunc(rest, func(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) })
		return nameToken, rest[:len(rest)-len(after)], nil
	default:
		if text = sign.FindString(rest[:min(2, len(rest))]); text == "" {
			panic(fail("%q has no meaning in a tag", string(c)))
		}
		return signToken, text, nil
	}
}

// unquote reads the string literal that s starts with, and returns its length too.
func unquote(s string) (content string, n int) {
	var out strings.Builder
	for n = 1; n < len(s); n++ {
		switch {
		case s[n] == s[0]:
			return out.String(), n + 1
		case s[n] == '\\' && n+1 < len(s):
			meaning, size := unescape(s[n+1:])
			out.WriteString(meaning)
			n += size
		default:
			out.WriteByte(s[n])
		}
	}
	panic(fail("the string is unclosed"))
}

// unescape reads what follows a backslash, as Python does.
func unescape(s string) (meaning string, n int) {
	const letters, meanings = `\'"abfnrtv`, "\\'\"\a\b\f\n\r\t\v"
	if i := strings.IndexByte(letters, s[0]); i >= 0 {
		return meanings[i : i+1], 1
	}
	switch c := s[0]; {
	case c == '\n':
		return "", 1
	case '0' <= c && c <= '7':
		digits := s[:min(3, len(s))]
		n = len(digits) - len(strings.TrimLeft(digits, "01234567"))
		code, _ := strconv.ParseInt(s[:n], 8, 32)
		return string(rune(code)), n
	case c == 'x' || c == 'u' || c == 'U':
		n = min(len(s), 1+2<<strings.IndexByte("xuU", c))
		code, err := strconv.ParseUint(s[1:n], 16, 31)
		if err != nil {
			panic(fail(`the escape \%s is malformed`, strings.ToValidUTF8(s[:n], "")))
		}
		return character(int(code)), n
	case c == 'N' || c >= utf8.RuneSelf:
		panic(unsupported(`the escape \%.1s`, s))
	}
	return `\`, 0
}

// character is Python's chr.
func character(code int) string {
	if code < 0 || code > unicode.MaxRune || !utf8.ValidRune(rune(code)) {
		panic(unsupported("the code point %#x", code))
	}
	return string(rune(code))
}
