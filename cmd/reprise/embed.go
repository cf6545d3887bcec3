package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/reprise/reprise/models"
)

const (
	// embedGroup is the most texts that are embedded between writes: enough to batch those of like length.
	embedGroup = 1024
	// embedPatience is how long a line from a pipe or a terminal waits for others to join it.
	embedPatience = 10 * time.Millisecond
)

type embedCommand struct {
	inferenceFlags `embed:""`
	File           string `arg:"" default:"-" help:"A text on each line; blank lines are left out. The default is standard input."`
}

// embedded is the result for one text.
type embedded struct {
	Line      int       `json:"line"` // of the input, from 1
	Embedding []float32 `json:"embedding"`
	Truncated bool      `json:"truncated,omitempty"`
}

func (e embedded) String() string { return strings.Trim(fmt.Sprint(e.Embedding), "[]") }

func (e *embedCommand) Run(ctx context.Context, c *console) (err error) {
	in, err := await(ctx, func() (textSource, error) { return openText(e.File) }) // a named pipe waits for its writer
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
	model, err := loadModel(ctx, c, eng, e.Model, e.loadOptions(), models.LoadEncoder)
	if err != nil {
		return err
	}
	embedder := models.NewEmbedder(eng, model)
	embedder.Logger = slog.New(slog.DiscardHandler) // the warnings here have the line

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	feed := feedLines(ctx, in.name, in.file)
	for {
		texts, numbers, err := nextGroup(ctx, feed, live)
		if len(texts) == 0 {
			return err
		}
		embeddings, err := embedder.Embed(ctx, texts)
		if err != nil {
			return err
		}
		for i, result := range embeddings {
			if result.Truncated {
				c.notef("warning: line %d is cut to the model's limit of %d tokens", numbers[i], model.MaxLength())
			}
			if err := c.print(embedded{numbers[i], result.Vector, result.Truncated}); err != nil {
				return err
			}
		}
	}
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
		ctx, cancel = context.WithTimeout(ctx, embedPatience)
		defer cancel()
	}
	for size := 0; ok; line, ok, _ = feed.next(ctx) { // an error comes again, for the next group
		texts, numbers = append(texts, line.text), append(numbers, line.number)
		if size += len(line.text); len(texts) == embedGroup || size >= maxPiece {
			break
		}
	}
	return texts, numbers, err
}
