package main

import (
	"bufio"
	"bytes"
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
	text := bytes.NewBuffer(make([]byte, 0, in.info.Size()+bytes.MinRead))
	_, err = text.ReadFrom(checked(in.file, &textChecker{name: in.name, limit: maxText, anyBytes: true}))
	return text.Bytes(), err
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

// checked returns a text as a checker passes it, without its byte order mark, and with
// UTF-16 made into UTF-8. It waits for the first byte, and for more only if that may
// begin a mark: a line may be shorter.
func checked(r io.Reader, c *textChecker) io.Reader {
	input := bufio.NewReader(r)
	switch first, err := input.Peek(1); {
	case err != nil: // perhaps the end, which a terminal would not repeat
		return readerFunc(func([]byte) (int, error) { return 0, err })
	case first[0] == 0xEF, first[0] == 0xFE, first[0] == 0xFF:
		return transform.NewReader(transform.NewReader(input, encodings.BOMOverride(transform.Nop)), c)
	}
	return transform.NewReader(input, c)
}

// textChecker makes every line end "\n", and stops at what is not text in UTF-8.
type textChecker struct {
	transform.NopResetter
	name     string
	limit    int  // of its bytes; 0 for a stream that is not kept
	anyBytes bool // lets through what is not UTF-8

	size, lines int
	previous    rune
}

func (c *textChecker) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		r, size := utf8.DecodeRune(src[read:])
		switch {
		case !atEOF && !utf8.FullRune(src[read:]):
			return written, read, transform.ErrShortSrc
		case written+size > len(dst):
			return written, read, transform.ErrShortDst
		case r == 0:
			return written, read, c.fault("it has zero bytes, so it is binary, or UTF-16 without a byte order mark; give a text file in UTF-8")
		case r == utf8.RuneError && size == 1 && !c.anyBytes:
			return written, read, c.fault(`it is not UTF-8; save the file in that encoding, which spreadsheets call "CSV UTF-8"`)
		case c.limit > 0 && c.size+size > c.limit:
			return written, read, c.fault(errTooLarge.Error()) // a pipe's size is not known beforehand
		case r == '\n' && c.previous == '\r':
		case r == '\n' || r == '\r':
			dst[written] = '\n'
			written, c.lines = written+1, c.lines+1
		default:
			written += copy(dst[written:], src[read:read+size])
		}
		read, c.size, c.previous = read+size, c.size+size, r
	}
	return written, read, nil
}

func (c *textChecker) fault(what string) error {
	return fmt.Errorf("%s:%d: %s", c.name, c.lines+1, what)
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
