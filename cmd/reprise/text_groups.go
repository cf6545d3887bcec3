package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/reprise/reprise/engine"
)

const (
	// groupLines is the most texts that are run between writes: enough to fill batches.
	groupLines = 1024
	// groupPatience is how long a line from a pipe or a terminal waits for others to join it.
	groupPatience = 10 * time.Millisecond
)

// quiet is the logger of a command whose own warnings have the line.
var quiet = slog.New(slog.DiscardHandler)

// A groupFunc does a command's work on some texts, given the numbers of their lines.
type groupFunc func(texts []string, lines []int) error

// eachGroup opens a file of texts and then the device, has start load a model, and gives
// what that returns all the lines, a group at a time.
func eachGroup(ctx context.Context, c *console, file string, start func(*engine.Engine) (groupFunc, error)) (err error) {
	in, err := await(ctx, func() (textSource, error) { return openText(file) }) // a named pipe waits for its writer
	if err != nil {
		return err
	}
	defer in.close()
	live := !in.info.Mode().IsRegular()
	if !live {
		if err := checkLines(ctx, in); err != nil {
			return err
		}
	}
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	use, err := start(eng)
	if err != nil {
		return err
	}
	if err := use(nil, nil); err != nil { // a model of the wrong kind fails without waiting for a line
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	feed := feedLines(ctx, in.name, in.file)
	for {
		texts, lines, err := nextGroup(ctx, feed, live)
		if len(texts) == 0 {
			return err
		}
		if err := use(texts, lines); err != nil {
			return err
		}
	}
}

func (c *console) warnOfCut(line, limit int) {
	c.notef("warning: line %d is cut to the model's limit of %d tokens", line, limit)
}

// checkLines reads the rest of a file without moving on, so that a bad line is found
// before hours of work rather than after.
func checkLines(ctx context.Context, in textSource) error {
	start, err := in.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	rest := io.NewSectionReader(in.file, start, math.MaxInt64-start)
	return cmp.Or(scanLines(in.name, rest, func(textLine) bool { return ctx.Err() == nil }), ctx.Err())
}

// nextGroup returns the next texts and their lines' numbers, or else why there are
// none. A file's groups are always the same. Of a live stream, a group has the lines
// that come soon after its first, so it is small when they are slow and full when they are fast.
func nextGroup(ctx context.Context, feed *lineFeed, live bool) (texts []string, numbers []int, err error) {
	line, ok, err := feed.next(ctx)
	if live {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, groupPatience)
		defer cancel()
	}
	for size := 0; ok; line, ok, _ = feed.next(ctx) { // an error comes again, for the next group
		texts, numbers = append(texts, line.text), append(numbers, line.number)
		if size += len(line.text); len(texts) == groupLines || size >= maxPiece {
			break
		}
	}
	return texts, numbers, err
}
