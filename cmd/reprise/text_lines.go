package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// A textLine is a line of input that is not blank, without its ending.
type textLine struct {
	number int // from 1
	text   string
}

// scanLines hands on each line that is not blank as soon as it ends, until use
// returns false. The text is read as readText has it, but is not kept, so a stream
// may have no end.
func scanLines(r io.Reader, use func(textLine) bool) error {
	input, err := decoded(r)
	if err != nil {
		return err
	}
	var b textBuffer
	chunk := make([]byte, 64<<10)
	for number, ended := 1, false; !ended; {
		n, err := input.Read(chunk)
		if ended = errors.Is(err, io.EOF); ended || err == nil {
			_, err = b.Write(chunk[:n])
		}
		if err != nil {
			return err
		}
		if !ended && len(b.text) <= maxPiece && !bytes.ContainsAny(chunk[:n], "\r\n") {
			continue // so that a long line is not searched again after each read
		}
		pending := b.text
		b.text = nil
		for line := range bytes.Lines(pending) {
			line, whole := bytes.CutSuffix(line, []byte("\n"))
			switch {
			case len(line) > maxPiece:
				return fmt.Errorf("line %d %w", number, errLongPiece)
			case !whole && !ended:
				b.text = line
				continue
			case !utf8.Valid(line):
				return fmt.Errorf("line %d is not UTF-8; give the text in that encoding", number)
			case len(bytes.TrimSpace(line)) > 0 && !use(textLine{number, string(line)}):
				return nil
			}
			number++
		}
	}
	return nil
}

// A lineFeed is lines that a goroutine reads, since a read cannot be cancelled.
type lineFeed struct {
	lines chan textLine
	err   error // why there are no more, once that is closed; nil at the end of the input
}

// feedLines starts to read. That stops when the context ends, after any read in progress.
func feedLines(ctx context.Context, name string, r io.Reader) *lineFeed {
	f := &lineFeed{lines: make(chan textLine)}
	go func() {
		defer close(f.lines)
		err := scanLines(r, func(line textLine) bool {
			select {
			case f.lines <- line:
				return true
			case <-ctx.Done():
				return false
			}
		})
		if f.err = ctx.Err(); err != nil {
			f.err = fmt.Errorf("%s: %w", name, err)
		}
	}()
	return f
}

// next waits for a line, and reports whether there was one.
func (f *lineFeed) next(ctx context.Context) (textLine, bool, error) {
	select {
	case line, ok := <-f.lines:
		if !ok {
			return line, false, f.err
		}
		return line, true, nil
	case <-ctx.Done():
		return textLine{}, false, ctx.Err()
	}
}
