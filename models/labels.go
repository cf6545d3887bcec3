package models

import (
	"fmt"
	"strconv"

	"github.com/reprise/reprise/models/internal/setting"
)

// Prediction is a label and its score, which is a probability unless the model is one of [Regression].
type Prediction struct {
	Label string
	Score float32
}

const maxLabels = 1 << 18

// Labels returns the names of a classifier's outputs, from the id2label of its config.json.
// Without that they are LABEL_0, LABEL_1 and so on, as in transformers.
func (l *Loader) Labels() ([]string, error) { return l.config.labels() }

func (c *config) labels() ([]string, error) {
	file := struct {
		Names map[string]any `json:"id2label"`
		Count int            `json:"num_labels"`
	}{Count: 2}
	if err := c.decode(&file); err != nil {
		return nil, err
	}
	if len(file.Names) > 0 {
		file.Count = len(file.Names)
	}
	if err := setting.CheckSize("the number of labels", file.Count, maxLabels); err != nil {
		return nil, err
	}
	labels := make([]string, file.Count)
	for i := range labels {
		switch name := file.Names[strconv.Itoa(i)]; {
		case len(file.Names) == 0:
			labels[i] = fmt.Sprint("LABEL_", i)
		case name == nil:
			return nil, fmt.Errorf("%s: id2label has %d labels, but none for the id %d", setting.ConfigFile, file.Count, i)
		default:
			labels[i] = fmt.Sprint(name) // it may be a number
		}
	}
	return labels, nil
}
