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

// maxText is the most bytes that a text file may have, since it is held in memory.
const maxText = 1 << 30

var errTooLarge = fmt.Errorf("it is larger than the limit of %d GiB; give a part of it", maxText>>30)

// readText returns a file's text, without a byte order mark and with every line
// ending as "\n". A file that is marked as UTF-16 becomes UTF-8.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; give a text file", path)
	case info.Size() > maxText:
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	buffer := textBuffer{text: make([]byte, 0, info.Size())}
	if _, err := io.Copy(&buffer, transform.NewReader(file, encodings.BOMOverride(transform.Nop))); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return buffer.text, nil
}

// textBuffer collects text. It refuses what is not, as soon as that shows.
type textBuffer struct {
	text     []byte
	previous byte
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
		b.previous = c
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
