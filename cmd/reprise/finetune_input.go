package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// watched reads a file, shows how far that has come, and stops waiting when ctx ends.
func watched(ctx context.Context, file io.Reader, bar *readingProgress) io.Reader {
	return bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		n, err := await(ctx, func() (int, error) { return file.Read(p) })
		bar.add(n, err != nil)
		return n, err
	}), headSize)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// textChecker makes every line end "\n", and stops at what is not text in UTF-8.
type textChecker struct {
	transform.NopResetter
	name        string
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
		case r == utf8.RuneError && size == 1:
			return written, read, c.fault(`it is not UTF-8; save the file in that encoding, which spreadsheets call "CSV UTF-8"`)
		case c.size+size > maxText:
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
