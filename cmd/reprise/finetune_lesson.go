package main

import (
	"context"
	"io"
)

// lesson reads the data as the model needs it.
func (f *finetuneCommand) lesson(_ context.Context, _ *console, name string, file io.Reader) (lesson, error) {
	data, err := newTrainingData(name, file, f.Format, f.IgnoreKeys)
	return languageLesson{f, data}, err
}
