package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
)

// A textLine is a line of input that is not blank, without its ending.
type textLine struct {
	number int // from 1
	text   string
}

// scanLines hands on each line that is not blank as soon as it ends, until use
// returns false. The text is read as readText has it, but is not kept, so a stream
// may have no end.
func scanLines(name string, r io.Reader, use func(textLine) bool) error {
	input := bufio.NewReader(checked(r, &textChecker{name: name}))
	var line []byte
	for number := 1; ; {
		part, err := input.ReadSlice('\n')
		switch line = append(line, bytes.TrimSuffix(part, []byte("\n"))...); {
		case len(line) > maxPiece:
			return fmt.Errorf("%s: line %d %w", name, number, errLongPiece)
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case len(bytes.TrimSpace(line)) > 0 && !use(textLine{number, string(line)}), err != nil:
			return nil
		}
		line, number = line[:0], number+1
	}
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
		err := scanLines(name, r, func(line textLine) bool {
			select {
			case f.lines <- line:
				return true
			case <-ctx.Done():
				return false
			}
		})
		f.err = cmp.Or(err, ctx.Err())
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
