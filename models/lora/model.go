package lora

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// Model is what takes an adapter: a [models.LM], a [models.Encoder] or a [models.Classifier].
type Model interface {
	Projections() []*models.Projection
}

// PEFT's task types.
const (
	taskLanguage = "CAUSAL_LM"
	taskFeatures = "FEATURE_EXTRACTION"
	taskTexts    = "SEQ_CLS"
	taskTokens   = "TOKEN_CLS"
)

func taskOf(m Model) string {
	switch m := m.(type) {
	case *models.Encoder:
		return taskFeatures
	case *models.Classifier:
		if m.Task == models.TokenLabels {
			return taskTokens
		}
		return taskTexts
	}
	return taskLanguage
}

func hasHead(task string) bool { return task == taskTexts || task == taskTokens }

// A target is a projection under its name in PEFT.
type target struct {
	*models.Projection
	name string
}

// variables returns the fields of a head's layer, by the names of their tensors.
func (t target) variables() map[string]**tensor.Variable {
	return map[string]**tensor.Variable{t.name + ".weight": &t.Weight, t.name + ".bias": &t.Bias}
}

// split returns the layers that may have a correction, and those of modules_to_save, which are trained
// whole. As in PEFT, a mixture's experts are among neither.
func (c *peftConfig) split(m Model) (adaptable, whole []target) {
	for _, p := range m.Projections() {
		t := target{p, p.Name}
		if taskOf(m) == taskFeatures { // a model without a head has no prefix in transformers
			_, t.name, _ = strings.Cut(p.Name, ".")
		}
		switch {
		case p.Experts != 0:
		case slices.ContainsFunc(c.Whole, func(end string) bool { return strings.Contains(t.name+".", end+".") }):
			whole = append(whole, t)
		default:
			adaptable = append(adaptable, t)
		}
	}
	return adaptable, whole
}

// headModules are all that modules_to_save may name. PEFT adds the first two to any classifier's.
var headModules = []string{"classifier", "score", "pre_classifier", "pooler", poolerLayer}

// poolerLayer is in transformers' encoders, but has no part in what an Encoder computes.
const poolerLayer = "pooler.dense"

// headOf returns the modules_to_save that cover a model's head.
func headOf(m Model) (names []string) {
	classifier, ok := m.(*models.Classifier)
	if !ok {
		return nil
	}
	for _, name := range headModules {
		if classifier.Dense != nil && slices.Contains(strings.Split(classifier.Dense.Name, "."), name) || name == "classifier" {
			names = append(names, name)
		}
	}
	return names
}

var blockNumber = regexp.MustCompile(`^.*\.\d+\.`)

// kinds returns the ends of some layers' names, once each. An encoder's are long, since several end in "dense".
func kinds(task string, layers []target) []string {
	var found []string
	for _, t := range layers {
		kind := blockNumber.ReplaceAllString(t.name, "")
		if task == taskLanguage {
			kind = kind[strings.LastIndexByte(kind, '.')+1:]
		}
		if !slices.Contains(found, kind) {
			found = append(found, kind)
		}
	}
	return found
}
