package main

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/models"
)

type tagCommand struct {
	inferenceFlags `embed:""`
	File           string `arg:"" default:"-" help:"A text on each line; blank lines are left out. The default is standard input."`
}

// tagged is the result for one text.
type tagged struct {
	Line     int      `json:"line"` // of the input, from 1
	Entities []entity `json:"entities"`
}

// entity is a [models.Entity]. Its offsets are into its line, as UTF-8.
type entity struct {
	Label string  `json:"label"`
	Text  string  `json:"text"`
	Start int     `json:"start"`
	End   int     `json:"end"`
	Score float32 `json:"score"`
}

func (t tagged) String() string {
	line := fmt.Append(nil, t.Line)
	for _, e := range t.Entities {
		line = fmt.Appendf(line, "\t%s %q", printable(e.Label), e.Text)
	}
	return string(line)
}

func (t *tagCommand) Run(ctx context.Context, c *console) error {
	return t.predict(ctx, c, t.File, func(p *models.Predictor, _ *models.Classifier, texts []string, lines []int) error {
		results, err := p.Tag(ctx, texts)
		for i, entities := range results {
			out := tagged{lines[i], make([]entity, len(entities))}
			for j, e := range entities {
				out.Entities[j] = entity(e)
			}
			if err := c.print(out); err != nil {
				return err
			}
		}
		return err
	})
}
