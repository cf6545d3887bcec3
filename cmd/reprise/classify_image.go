package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/vision"
)

// seesPictures reports whether a model is for pictures, even of a kind that does not load. It fetches only its config.json.
func (k *classifyCommand) seesPictures(ctx context.Context, c *console) (bool, error) {
	var config struct {
		Type    string   `json:"model_type"`
		Classes []string `json:"architectures"`
		Timm    any      `json:"pretrained_cfg"`
	}
	if err := readModelConfig(ctx, c, k.Model, &config); err != nil {
		return false, err
	}
	forPictures := func(class string) bool { return strings.Contains(class, "ForImageClassification") }
	return config.Type == "resnet" || config.Type == "vit" || config.Timm != nil || slices.ContainsFunc(config.Classes, forPictures), nil
}

// classifyPictures prints a line for each good file, and names each bad one.
func (k *classifyCommand) classifyPictures(ctx context.Context, c *console) (err error) {
	if len(k.Inputs) == 0 {
		return fmt.Errorf("%s classifies pictures; give it one or more JPEG, PNG or WebP files", k.Model)
	}
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	model, err := loadModel(ctx, c, eng, k.Model, k.loadOptions(), vision.Load)
	if err != nil {
		return err
	}
	classifier, failed := vision.NewClassifier(eng, model), 0
	if classifier.Top = 1; model.MultiLabel {
		classifier.Top = len(model.Labels)
	}
	for result, err := range classifier.ClassifyFiles(ctx, k.Inputs...) {
		switch {
		case err != nil:
			return err
		case result.Err != nil:
			failed++
			c.notef("%s", printable(result.Err.Error()))
		default:
			if err := c.print(classifiedPicture(model, result)); err != nil {
				return err
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d files could not be read as pictures", failed, len(k.Inputs))
	}
	return nil
}

func classifiedPicture(m *vision.Model, r vision.Result) classified {
	out := classified{File: r.File, Label: r.Predictions[0].Label, Score: r.Predictions[0].Score}
	if !m.MultiLabel {
		return out
	}
	out.Scores = make(map[string]float32)
	for i, p := range r.Predictions {
		if out.Scores[p.Label] = p.Score; i > 0 && p.Score > 0.5 {
			out.others = append(out.others, p)
		}
	}
	return out
}
