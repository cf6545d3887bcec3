package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models"
)

type rerankCommand struct {
	inferenceFlags `embed:""`
	Query          string `required:"" placeholder:"TEXT" help:"What the texts are scored against."`
	File           string `arg:"" default:"-" help:"A text on each line; blank lines are left out. The default is standard input."`
}

// ranked is the result for one text.
type ranked struct {
	Line      int     `json:"line"` // of the input, from 1
	Score     float32 `json:"score"`
	Text      string  `json:"text"`
	Truncated bool    `json:"truncated,omitempty"`
}

func (r ranked) String() string {
	return fmt.Sprintf("%d\t%.4f\t%s", r.Line, r.Score, printable(r.Text))
}

func (r *rerankCommand) Run(ctx context.Context, c *console) error {
	if strings.TrimSpace(r.Query) == "" {
		return errors.New("the query is empty; give --query the text to score the others against")
	}
	var all []ranked
	err := r.predict(ctx, c, r.File, func(p *models.Predictor, m *models.Classifier, texts []string, lines []int) error {
		ranking, err := p.Rerank(ctx, r.Query, texts)
		slices.SortFunc(ranking, func(a, b models.Ranked) int { return a.Index - b.Index })
		for i, text := range ranking {
			if text.Truncated {
				c.notef("warning: the query and line %d together are cut to the model's limit of %d tokens", lines[i], m.Encoder.MaxLength())
			}
			all = append(all, ranked{lines[i], text.Score, texts[i], text.Truncated})
		}
		return err
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
	for _, text := range all {
		if err := c.print(text); err != nil {
			return err
		}
	}
	return nil
}
