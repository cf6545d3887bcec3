package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/reprise/reprise/models"
)

// lesson reads the data as the model needs it. Only the model's configuration is
// fetched first, so that a file of the wrong kind is refused before a long download.
func (f *finetuneCommand) lesson(ctx context.Context, c *console, name string, file io.Reader) (lesson, error) {
	var config struct {
		Type    string   `json:"model_type"`
		Classes []string `json:"architectures"`
	}
	if err := readModelConfig(ctx, c, f.Model, &config); err != nil {
		return nil, err
	}
	// An encoder of an unknown type is refused with the list of those that are known.
	ofEncoder := func(class string) bool {
		return strings.HasSuffix(class, "ForMaskedLM") || strings.HasSuffix(class, "ForSequenceClassification")
	}
	if models.IsEncoder(config.Type) || slices.ContainsFunc(config.Classes, ofEncoder) {
		return f.newClassifierLesson(name, file)
	}
	if f.TextKey != "" || f.LabelKey != "" {
		return nil, errors.New("--text-key and --label-key are for a classifier; give an encoder as --model, such as sentence-transformers/all-MiniLM-L6-v2")
	}
	data, err := newTrainingData(name, file, f.Format, f.IgnoreKeys)
	return languageLesson{f, data}, err
}
