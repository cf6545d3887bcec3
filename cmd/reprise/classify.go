package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
)

type classifyCommand struct {
	inferenceFlags `embed:""`
	Inputs         []string `arg:"" optional:"" name:"file" sep:"none" help:"A text on each line; blank lines are left out. The default is standard input. For a model of pictures, any number of JPEG, PNG or WebP files."`
}

// classified is the result for one input.
type classified struct {
	Line      int                `json:"line,omitempty"` // of a text, from 1
	File      string             `json:"file,omitempty"` // of a picture
	Label     string             `json:"label"`
	Score     float32            `json:"score"`
	Scores    map[string]float32 `json:"scores,omitempty"` // of all labels, where they do not exclude each other
	Truncated bool               `json:"truncated,omitempty"`

	others []models.Prediction // those that people are shown too
}

func (c classified) String() string {
	fields := []string{printable(c.File)}
	if c.File == "" {
		fields[0] = fmt.Sprint(c.Line)
	}
	for _, p := range append([]models.Prediction{{Label: c.Label, Score: c.Score}}, c.others...) {
		fields = append(fields, fmt.Sprintf("%s\t%.4f", printable(p.Label), p.Score))
	}
	return strings.Join(fields, "\t")
}

func (k *classifyCommand) Run(ctx context.Context, c *console) error {
	k.Inputs = expandWildcards(k.Inputs)
	if pictures, err := k.seesPictures(ctx, c); err != nil {
		return err
	} else if pictures {
		return k.classifyPictures(ctx, c)
	}
	file := "-"
	if len(k.Inputs) > 1 {
		return fmt.Errorf("a model of text reads one file, and %d were given; join them, or run the command for each", len(k.Inputs))
	} else if len(k.Inputs) == 1 {
		file = k.Inputs[0]
	}
	return k.predict(ctx, c, file, func(p *models.Predictor, m *models.Classifier, texts []string, lines []int) error {
		results, err := p.Classify(ctx, texts)
		for i, r := range results {
			if r.Truncated {
				c.warnOfCut(lines[i], m.Encoder.MaxLength())
			}
			if err := c.print(classifiedLine(m, lines[i], r)); err != nil {
				return err
			}
		}
		return err
	})
}

func classifiedLine(m *models.Classifier, line int, r models.Classification) classified {
	out := classified{Line: line, Label: r.Label, Score: r.Score, Truncated: r.Truncated}
	if m.Task == models.SingleLabel {
		return out
	}
	out.Scores = make(map[string]float32)
	for i, label := range m.Labels {
		out.Scores[label] = r.Scores[i]
		if label != r.Label && (m.Task == models.Regression || r.Scores[i] > 0.5) {
			out.others = append(out.others, models.Prediction{Label: label, Score: r.Scores[i]})
		}
	}
	return out
}

// predict is eachGroup for a command whose model is a classifier.
func (f *inferenceFlags) predict(ctx context.Context, c *console, file string, use func(*models.Predictor, *models.Classifier, []string, []int) error) error {
	return eachGroup(ctx, c, file, func(eng *engine.Engine) (groupFunc, error) {
		model, err := loadModel(ctx, c, eng, f.Model, f.loadOptions(), models.LoadClassifier)
		if err != nil {
			return nil, err
		}
		predictor := models.NewPredictor(eng, model)
		predictor.Logger = quiet
		return func(texts []string, lines []int) error { return use(predictor, model, texts, lines) }, nil
	})
}
