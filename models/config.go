package models

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/tensor"
)

const configFile = "config.json"

// The limits on a configuration's sizes, which are well above any real model's.
const (
	maxVocabulary  = 1 << 22
	maxPositions   = 1 << 21
	maxWidth       = 1 << 18
	maxLayers      = 1 << 10
	maxHeads       = 1 << 10
	maxExperts     = 1 << 12
	maxHeadWidth   = 1 << 12
	maxRotaryTable = 1 << 27 // positions × head width
)

// config is a config.json. Each architecture decodes what is its own.
type config struct {
	Type          string   `json:"model_type"`
	Architectures []string `json:"architectures"`
	Weights       string   `json:"transformers_weights"` // the file, if it is not the usual one

	text []byte
}

// A fixedSetting is a key that changes what a model computes, and that is
// implemented for one value alone. It may also be absent or null.
type fixedSetting struct {
	key  string
	only any // as JSON decodes it
}

// fixedModelSettings are those that no architecture could implement by itself.
var fixedModelSettings = []fixedSetting{
	{"quantization_config", nil},
	{"is_encoder_decoder", false},
	{"configuration_files", nil},
}

// fixedLayerSettings are those that none of this package's architectures implements.
var fixedLayerSettings = []fixedSetting{
	{"pruned_heads", map[string]any{}},
	{"add_cross_attention", false},
	{"position_embedding_type", "absolute"},
	{"per_layer_config", map[string]any{}},
}

// checkFixed refuses the first of the settings that has another value in a file's text.
func checkFixed(file string, text []byte, settings []fixedSetting) error {
	var values map[string]any
	if err := textfile.DecodeJSON(file, text, &values); err != nil {
		return err
	}
	for _, s := range settings {
		if value := values[s.key]; value != nil && !reflect.DeepEqual(value, s.only) {
			return refuse(file, s.key, value, "")
		}
	}
	return nil
}

func parseConfig(text []byte) (*config, error) {
	c := &config{text: text}
	if err := c.decode(c); err != nil {
		return nil, err
	}
	return c, c.checkFixed(fixedModelSettings...)
}

func (c *config) checkFixed(settings ...fixedSetting) error {
	return checkFixed(configFile, c.text, settings)
}

// decode sets those fields of a struct that the file has.
func (c *config) decode(fields any) error { return textfile.DecodeJSON(configFile, c.text, fields) }

// checkClasses refuses a model that was saved with another head, such as a classifier's.
// With no classes, it refuses none.
func (c *config) checkClasses(classes ...string) error {
	for _, class := range c.Architectures {
		if len(classes) > 0 && !slices.Contains(classes, class) {
			return refuse(configFile, "architectures", class, "it must be "+oneOf(classes))
		}
	}
	return nil
}

type activation func(*tensor.Tensor) *tensor.Tensor

var activations = map[string]activation{
	"gelu":              (*tensor.Tensor).GELU,
	"gelu_new":          (*tensor.Tensor).GELUTanh,
	"gelu_pytorch_tanh": (*tensor.Tensor).GELUTanh,
	"relu":              (*tensor.Tensor).ReLU,
	"silu":              (*tensor.Tensor).SiLU,
	"swish":             (*tensor.Tensor).SiLU,
}

func checkActivation(key, name string) error {
	if activations[name] == nil {
		return refuse(configFile, key, name, "it must be "+choices(activations))
	}
	return nil
}

func checkSize(key string, size, limit int) error {
	if size < 1 || size > limit {
		return fmt.Errorf("%s: %s is %d, and must be from 1 to %d", configFile, key, size, limit)
	}
	return nil
}

func checkDivides(key string, part int, wholeKey string, whole int) error {
	if part < 1 || whole%part != 0 {
		return fmt.Errorf("%s: %s is %d, and must be a multiple of %s, %d", configFile, wholeKey, whole, key, part)
	}
	return nil
}

func checkPositive(key string, value float64) error {
	if !(value > 0) {
		return fmt.Errorf("%s: %s is %v, and must be positive", configFile, key, value)
	}
	return nil
}

// refusal is the error for a setting that is not implemented.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return errors.ErrUnsupported }

// refuse returns a refusal. The advice, if any, says what would do instead.
func refuse(file, key string, value any, advice string) error {
	text := fmt.Sprintf("%s: %s is %.200s, which is not supported", file, key, textfile.Spell(value))
	if advice != "" {
		text += "; " + advice
	}
	return refusal(text)
}

// choices lists a table's keys in words.
func choices[V any](table map[string]V) string { return oneOf(slices.Sorted(maps.Keys(table))) }

// oneOf lists one or more names in words.
func oneOf(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
