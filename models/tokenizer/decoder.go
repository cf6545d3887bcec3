package tokenizer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A decoder is one step from tokens to text. Each works a token at a time, so
// that decoding at once and streaming are the same code.
type decoder struct {
	// start returns the step's state for one text. If continued is set, the first
	// token is not the first of the text.
	start func(next stage, continued bool) stage
	// fuses says that the steps after this one see the text as a single token.
	fuses bool
	// bytes, in a step that joins bytes into characters, returns those of one token.
	bytes func(token string) string
}

// A stage takes tokens, and passes on what later tokens can no longer change.
type stage struct {
	put   func(token string)
	flush func()
}

// newDecoders returns the steps of c, after those that came before it.
func newDecoders(before []decoder, c component) ([]decoder, error) {
	if c.kind != "Sequence" {
		d, err := newDecoder(c, slices.ContainsFunc(before, func(d decoder) bool { return d.fuses }))
		return append(before, d), err
	}
	var members []component
	err := c.read(fields{"decoders": &members})
	for i := 0; i < len(members) && err == nil; i++ {
		before, err = newDecoders(before, members[i])
	}
	return before, err
}

func newDecoder(c component, fused bool) (decoder, error) {
	switch {
	case c.kind == "Fuse":
		return decoder{start: func(next stage, _ bool) stage { return next }, fuses: true}, c.read(nil)
	case c.kind == "Strip":
		return newStripDecoder(c, fused)
	case fused:
		return decoder{}, unsupported(c.kind + " after the tokens are fused")
	}
	switch c.kind {
	case "":
		return eachToken(func(token string, first bool) string {
			if first {
				return token
			}
			return " " + token
		}), nil
	case "ByteLevel":
		_, _, err := readByteLevel(c)
		return decoder{start: startByteLevel, fuses: true, bytes: unspellBytes}, err
	case "ByteFallback":
		return decoder{start: startByteFallback, bytes: fallbackBytes}, c.read(nil)
	case "WordPiece":
		return newWordPieceDecoder(c)
	case "Replace":
		replace, err := newReplace(c)
		return eachToken(func(token string, _ bool) string { return replace(piece{text: token}).text }), err
	case "Metaspace":
		m, err := readMetaspace(c)
		return eachToken(func(token string, first bool) string {
			if first && m.prepend != "never" {
				return strings.ReplaceAll(token, m.mark, "")
			}
			return strings.ReplaceAll(token, m.mark, " ")
		}), err
	}
	return decoder{}, unsupported(c.kind)
}

// eachToken returns a decoder that holds nothing back.
func eachToken(rewrite func(token string, first bool) string) decoder {
	return decoder{start: func(next stage, continued bool) stage {
		return stage{flush: next.flush, put: func(token string) {
			next.put(rewrite(token, !continued))
			continued = true
		}}
	}}
}

func startByteLevel(next stage, _ bool) stage {
	held := ""
	return stage{
		put: func(token string) {
			held += unspellBytes(token)
			n := unfinished(held)
			next.put(repairUTF8(held[:n]))
			held = held[n:]
		},
		flush: func() {
			next.put(repairUTF8(held))
			held = ""
			next.flush()
		},
	}
}

// startByteFallback holds a run of byte tokens until it ends, because one bad
// byte turns every byte of the run into U+FFFD.
func startByteFallback(next stage, _ bool) stage {
	var run []byte
	release := func() {
		if !utf8.Valid(run) {
			for range run {
				next.put(string(utf8.RuneError))
			}
		} else if len(run) > 0 {
			next.put(string(run))
		}
		run = run[:0]
	}
	return stage{
		put: func(token string) {
			if b, ok := fallbackByte(token); ok {
				run = append(run, b)
				return
			}
			release()
			next.put(token)
		},
		flush: func() {
			release()
			next.flush()
		},
	}
}

func fallbackBytes(token string) string {
	if b, ok := fallbackByte(token); ok {
		return string([]byte{b})
	}
	return token
}

func fallbackByte(token string) (byte, bool) {
	if len(token) != len("<0xFF>") || token[:3] != "<0x" || token[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}

// wordPieceCleanup is applied in order, to each token alone.
var wordPieceCleanup = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"},
	{" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

func newWordPieceDecoder(c component) (decoder, error) {
	prefix, cleanup := "##", true
	return eachToken(func(token string, first bool) string {
		if rest, continues := strings.CutPrefix(token, prefix); !first && continues {
			token = rest
		} else if !first {
			token = " " + token
		}
		if cleanup {
			for _, pair := range wordPieceCleanup {
				token = strings.ReplaceAll(token, pair[0], pair[1])
			}
		}
		return token
	}), c.read(fields{"prefix": &prefix, "cleanup": &cleanup})
}

// newStripDecoder removes up to count copies of a character from the start of
// each token, or of the text once that is fused.
func newStripDecoder(c component, fused bool) (decoder, error) {
	var (
		content     string
		count, stop uint16
	)
	if err := c.read(fields{"content": &content, "start": &count, "stop": &stop}); err != nil {
		return decoder{}, err
	}
	if utf8.RuneCountInString(content) != 1 {
		return decoder{}, fmt.Errorf("%s: the content %.40q is not one character", c.kind, content)
	}
	if stop != 0 {
		return decoder{}, c.refuse("a stop other than 0")
	}
	return decoder{start: func(next stage, continued bool) stage {
		left := count
		if continued {
			left = 0
		}
		return stage{flush: next.flush, put: func(token string) {
			if !fused {
				left = count
			}
			for ; left > 0 && strings.HasPrefix(token, content); left-- {
				token = token[len(content):]
			}
			if token != "" {
				left = 0
			}
			next.put(token)
		}}
	}}, nil
}
