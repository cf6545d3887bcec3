package main

import (
	"bufio"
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
func readText(path string) ([]byte, error) {
	in, err := openText(path)
	if err != nil {
		return nil, err
	}
	defer in.close()
	if in.info.Size() > maxText {
		return nil, fmt.Errorf("%s: %w", in.name, errTooLarge)
	}
	b := textBuffer{text: make([]byte, 0, in.info.Size())}
	text, err := decoded(in.file)
	if err == nil {
		_, err = io.Copy(&b, text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return b.text, nil
}

// A textSource is a file that is open, or standard input.
type textSource struct {
	name string
	file *os.File
	info os.FileInfo
}

func openText(path string) (in textSource, err error) {
	in = textSource{name: "standard input", file: os.Stdin}
	if path != standardInput {
		in.name = path
		if in.file, err = os.Open(path); err != nil {
			return in, err
		}
	}
	if in.info, err = in.file.Stat(); err == nil && in.info.IsDir() {
		err = fmt.Errorf("%s is a folder; give a text file", in.name)
	}
	if err != nil {
		in.close()
	}
	return in, err
}

func (in textSource) close() {
	if in.file != os.Stdin {
		in.file.Close()
	}
}

// decoded drops a text's byte order mark, and makes UTF-16 into UTF-8. It waits for
// the first byte, and for more only if that may begin a mark: a line may be shorter.
func decoded(r io.Reader) (io.Reader, error) {
	input := bufio.NewReader(r)
	first, err := input.Peek(1)
	switch {
	case errors.Is(err, io.EOF): // which a terminal would not repeat
		return strings.NewReader(""), nil
	case err != nil:
		return nil, err
	case first[0] == 0xEF, first[0] == 0xFE, first[0] == 0xFF:
		return transform.NewReader(input, encodings.BOMOverride(transform.Nop)), nil
	}
	return input, nil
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
