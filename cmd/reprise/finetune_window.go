package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// A window reads a line at a time. It keeps what it has read since the last record,
// to tell the next one's line and to limit its size.
type window struct {
	in     *bufio.Reader
	kept   bytes.Buffer
	offset int64 // of kept, in all that has been read
	lines  int   // before it
	again  int   // the bytes at its end that are to be read again

	rest    []byte // of the line that is being read
	midLine bool   // it was too long for the buffer
	err     error  // what follows it
}

func (w *window) Read(p []byte) (int, error) {
	if w.again > 0 {
		n := copy(p, w.kept.Bytes()[w.kept.Len()-w.again:])
		w.again -= n
		return n, nil
	}
	if w.kept.Len() >= maxPiece {
		return 0, fmt.Errorf("the record %w", errLongPiece)
	}
	for len(w.rest) == 0 {
		if w.err != nil {
			return 0, w.err
		}
		if w.rest, w.err = w.in.ReadSlice('\n'); !w.midLine {
			w.rest = bytes.TrimPrefix(w.rest, []byte("\ufeff")) // files that have been joined may each have had one
		}
		if w.midLine = errors.Is(w.err, bufio.ErrBufferFull); w.midLine {
			w.err = nil
		}
	}
	n := copy(p, w.rest)
	w.rest = w.rest[n:]
	return w.kept.Write(p[:n])
}

// line returns the line of what comes next, past some characters that separate records.
func (w *window) line(separators string) int {
	kept := w.kept.Bytes()
	return 1 + w.lines + bytes.Count(kept[:len(kept)-len(bytes.TrimLeft(kept, separators))], []byte("\n"))
}

// advance forgets what comes before an offset.
func (w *window) advance(offset int64) {
	w.lines += bytes.Count(w.kept.Next(int(offset-w.offset)), []byte("\n"))
	w.offset = offset
}

// restart has a new parser read on from so many bytes into what is kept. Offsets then count from there.
func (w *window) restart(skip int) {
	w.advance(w.offset + int64(skip))
	w.offset, w.again = 0, w.kept.Len()
}

// located puts a record's origin before a parser's error. If the parser only ran
// into a fault of the text itself, it returns that.
func (w *window) located(origin string, err error) error {
	if w.err != nil && !errors.Is(w.err, io.EOF) {
		return w.err
	}
	return fmt.Errorf("%s: %w", origin, err)
}
