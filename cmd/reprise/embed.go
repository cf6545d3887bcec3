package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/reprise/reprise/models"
)

// embedGroup is how many texts are embedded between writes: enough to batch those of like length.
const embedGroup = 1024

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
	input, err := await(ctx, func() ([]byte, error) { return readLines(e.File) })
	if err != nil {
		return err
	}
	if line := firstInvalidLine(input); line > 0 {
		return fmt.Errorf("line %d is not UTF-8; save the text in that encoding", line)
	}
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	model, err := loadModel(ctx, c, e.Model, e.loadOptions(), models.LoadEncoder)
	if err != nil {
		return err
	}
	embedder := models.NewEmbedder(eng, model)
	embedder.Logger = slog.New(slog.DiscardHandler) // the warnings here have the line

	var texts []string
	var lines []int
	flush := func() error {
		embeddings, err := embedder.Embed(ctx, texts)
		for i, result := range embeddings {
			if result.Truncated {
				c.notef("warning: line %d is cut to the model's limit of %d tokens", lines[i], model.MaxLength())
			}
			if err := c.print(embedded{lines[i], result.Vector, result.Truncated}); err != nil {
				return err
			}
		}
		texts, lines = texts[:0], lines[:0]
		return err
	}
	number := 0
	for line := range bytes.Lines(input) {
		if number++; len(bytes.TrimSpace(line)) > 0 {
			texts, lines = append(texts, string(line)), append(lines, number)
		}
		if len(texts) == embedGroup {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
