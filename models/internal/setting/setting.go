// Package setting checks what a model's JSON files say. Whatever changes a result and is not implemented is refused by name.
package setting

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

// ConfigFile names the file of a model's architecture and sizes.
const ConfigFile = "config.json"

// The limits on a configuration's sizes, which are well above any real model's.
const (
	MaxVocabulary  = 1 << 22
	MaxPositions   = 1 << 21
	MaxWidth       = 1 << 18
	MaxLayers      = 1 << 10
	MaxHeads       = 1 << 10
	MaxExperts     = 1 << 12
	MaxHeadWidth   = 1 << 12
	MaxRotaryTable = 1 << 27 // positions × head width
)

// Fixed has keys that change what a model computes, each with the one value that is
// implemented, as JSON decodes it. A key may also be absent or null.
type Fixed map[string]any

// CheckFixed refuses the first of the settings that has another value in a file's text.
func CheckFixed(file string, text []byte, settings Fixed) error {
	var values map[string]any
	if err := textfile.DecodeJSON(file, text, &values); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if value := values[key]; value != nil && !reflect.DeepEqual(value, settings[key]) {
			return Refuse(file, key, value, "")
		}
	}
	return nil
}

// Activation is an elementwise function between two layers.
type Activation func(*tensor.Tensor) *tensor.Tensor

// Activations has them by their names in a configuration.
var Activations = map[string]Activation{
	"gelu":              (*tensor.Tensor).GELU,
	"gelu_new":          (*tensor.Tensor).GELUTanh,
	"gelu_pytorch_tanh": (*tensor.Tensor).GELUTanh,
	"relu":              (*tensor.Tensor).ReLU,
	"silu":              (*tensor.Tensor).SiLU,
	"swish":             (*tensor.Tensor).SiLU,
}

// CheckActivation refuses a name that is not in [Activations].
func CheckActivation(key, name string) error {
	if Activations[name] == nil {
		return Refuse(ConfigFile, key, name, "it must be "+Choices(Activations))
	}
	return nil
}

// CheckSize fails unless a size is from 1 to a limit.
func CheckSize(key string, size, limit int) error {
	if size < 1 || size > limit {
		return fmt.Errorf("%s: %s is %d, and must be from 1 to %d", ConfigFile, key, size, limit)
	}
	return nil
}

// CheckDivides fails unless whole is a multiple of part.
func CheckDivides(key string, part int, wholeKey string, whole int) error {
	if part < 1 || whole%part != 0 {
		return fmt.Errorf("%s: %s is %d, and must be a multiple of %s, %d", ConfigFile, wholeKey, whole, key, part)
	}
	return nil
}

// CheckPositive fails unless a value is above 0.
func CheckPositive(key string, value float64) error {
	if !(value > 0) {
		return fmt.Errorf("%s: %s is %v, and must be positive", ConfigFile, key, value)
	}
	return nil
}

// Refusal is the error for a setting that is not implemented.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Unwrap makes it match [errors.ErrUnsupported].
func (Refusal) Unwrap() error { return errors.ErrUnsupported }

// Refuse returns a [Refusal]. The advice, if any, says what would do instead.
func Refuse(file, key string, value any, advice string) error {
	text := fmt.Sprintf("%s: %s is %.200s, which is not supported", file, key, textfile.Spell(value))
	if advice != "" {
		text += "; " + advice
	}
	return Refusal(text)
}

// Choices lists a table's keys in words.
func Choices[V any](table map[string]V) string { return OneOf(slices.Sorted(maps.Keys(table))) }

// OneOf lists one or more names in words.
func OneOf(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
