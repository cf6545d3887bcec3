package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxText is the most bytes that a text file may have, since it is held in memory.
	maxText = 1 << 30
	// maxPiece is the most in what is tokenized at once, which takes tens of times
	// its size: a line to embed, a turn of a chat, or a record.
	maxPiece = 32 << 20

	standardInput = "-"
)

var errTooLarge = fmt.Errorf("it is larger than the limit of %d GiB; give a part of it", maxText>>30)

// errLongPiece follows the name of a line or a record.
var errLongPiece = fmt.Errorf("is over the limit of %d MiB; split it", maxPiece>>20)

// readText returns the text of a file or of standard input, without a byte order
// mark and with every line ending as "\n". One that is marked as UTF-16 becomes UTF-8.
func readText(path string) ([]byte, error) { return new(textBuffer).read(path) }

// readLines is as readText, but stops at a line that is over the limit for a piece.
func readLines(path string) ([]byte, error) { return (&textBuffer{limitLines: true}).read(path) }

func (b *textBuffer) read(path string) (_ []byte, err error) {
	file := os.Stdin
	if path == standardInput {
		path = "standard input"
	} else {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; give a text file", path)
	case info.Size() > maxText:
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	b.text = make([]byte, 0, info.Size())
	if _, err := io.Copy(b, transform.NewReader(file, encodings.BOMOverride(transform.Nop))); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return b.text, nil
}

// textBuffer collects text. It refuses what is not, as soon as that shows.
type textBuffer struct {
	text     []byte
	previous byte

	limitLines bool
	lineStart  int // of the last line
}

func (b *textBuffer) Write(p []byte) (int, error) {
	if bytes.IndexByte(p, 0) >= 0 {
		return 0, errors.New("it has zero bytes, so it is binary, or UTF-16 without a byte order mark; give a text file in UTF-8")
	}
	if len(b.text)+len(p) > maxText {
		return 0, errTooLarge // a pipe's size is not known beforehand
	}
	for _, c := range p {
		if c == '\r' {
			b.text = append(b.text, '\n')
		} else if c != '\n' || b.previous != '\r' {
			b.text = append(b.text, c)
		}
		if b.previous = c; c == '\r' || c == '\n' {
			b.lineStart = len(b.text)
		} else if b.limitLines && len(b.text)-b.lineStart > maxPiece {
			return 0, fmt.Errorf("line %d %w", 1+bytes.Count(b.text, []byte("\n")), errLongPiece)
		}
	}
	return len(p), nil
}

// firstInvalidLine returns the number of the first line that is not UTF-8, or 0.
func firstInvalidLine(text []byte) int {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) {
			return number
		}
	}
	return 0
}

// printable returns what a model wrote as valid UTF-8, in which the only control
// character is "\n", so that it cannot upset a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case r == utf8.RuneError, unicode.IsControl(r) && r != '\n', unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, text)
}
