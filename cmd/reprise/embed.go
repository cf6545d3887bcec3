package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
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

func (e *embedCommand) Run(ctx context.Context, c *console) error {
	return eachGroup(ctx, c, e.File, func(eng *engine.Engine) (groupFunc, error) {
		model, err := loadModel(ctx, c, eng, e.Model, e.loadOptions(), models.LoadEncoder)
		if err != nil {
			return nil, err
		}
		embedder := models.NewEmbedder(eng, model)
		embedder.Logger = quiet
		return func(texts []string, lines []int) error {
			embeddings, err := embedder.Embed(ctx, texts)
			for i, result := range embeddings {
				if result.Truncated {
					c.warnOfCut(lines[i], model.MaxLength())
				}
				if err := c.print(embedded{lines[i], result.Vector, result.Truncated}); err != nil {
					return err
				}
			}
			return err
		}, nil
	})
}
