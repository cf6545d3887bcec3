package lora

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/reprise/reprise/internal/textfile"
)

// maxConfig is the most bytes in an adapter_config.json.
const maxConfig = 1 << 20

// peftConfig is the part of PEFT's LoraConfig that is implemented.
type peftConfig struct {
	Type           string  `json:"peft_type"`
	Task           string  `json:"task_type,omitempty"`
	Base           string  `json:"base_model_name_or_path"`
	Rank           int     `json:"r"`
	Alpha          float64 `json:"lora_alpha"`
	Dropout        float64 `json:"lora_dropout"`
	RankStabilized bool    `json:"use_rslora"`
	Bias           string  `json:"bias"`
	Targets        modules `json:"target_modules"`

	Whole []string `json:"modules_to_save,omitempty"` // the ends of the names of a classifier's head

	// Transposed says that the model's weights are [in, out], which PEFT needs for
	// merging. It is saved for PEFT, and never used here.
	Transposed bool `json:"fan_in_fan_out"`

	// These narrow Targets. LayerPattern only says where a name has its block's
	// number, so it is saved again as it was loaded, and never used.
	Excluded     modules `json:"exclude_modules,omitzero"`
	Layers       any     `json:"layers_to_transform,omitempty"`
	LayerPattern any     `json:"layers_pattern,omitempty"`
}

// understood has the settings above, and those that have no bearing on a saved
// adapter's results. Any other must be off.
var understood = []string{
	"peft_type", "task_type", "base_model_name_or_path", "r", "lora_alpha", "lora_dropout", "use_rslora", "bias",
	"target_modules", "fan_in_fan_out", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save",

	"auto_mapping", "peft_version", "revision", "inference_mode", "runtime_config", "megatron_core",
	"qalora_group_size", "init_lora_weights", "eva_config",
}

// plainInits are the values of init_lora_weights that leave the model's weights as they
// are. The rest, such as "pissa", subtract the adapter's initial value from them.
var plainInits = []any{nil, true, false, "gaussian", "eva", "orthogonal"}

// readConfig reads the configuration of an adapter for a model with some task type.
func readConfig(path, task string) (peftConfig, error) {
	c := peftConfig{Rank: 8, Alpha: 8, Bias: "none"} // PEFT's defaults
	text, err := textfile.Read(path, maxConfig)
	if err != nil {
		return c, err
	}
	var settings map[string]any
	if err := cmp.Or(textfile.DecodeJSON(path, text, &settings), textfile.DecodeJSON(path, text, &c)); err != nil {
		return c, err
	}
	if err := c.check(settings, task); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	if hasHead(c.Task) && !slices.Contains(c.Whole, "classifier") {
		c.Whole = append(c.Whole, "classifier")
	}
	return c, nil
}

// check is given all of the file's settings, of which c has those that are implemented.
func (c *peftConfig) check(settings map[string]any, task string) error {
	refuse := func(name, instead string) error {
		return fmt.Errorf("%w: %s is %.100s; %s", errors.ErrUnsupported, name, textfile.Spell(settings[name]), instead)
	}
	const merge = "merge this adapter into its model with PEFT's merge_and_unload, and use that model"
	switch {
	case c.Type != "LORA":
		return refuse("peft_type", `it must be "LORA"`)
	case c.Task != "" && c.Task != task:
		return refuse("task_type", fmt.Sprintf("for this model it must be %q", task))
	case slices.ContainsFunc(c.Whole, func(name string) bool { return !hasHead(task) || !slices.Contains(headModules, name) }):
		return refuse("modules_to_save", merge)
	case c.Bias != "none":
		return refuse("bias", merge)
	case !slices.Contains(plainInits, settings["init_lora_weights"]):
		return refuse("init_lora_weights", merge)
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(understood, name) && !isOff(settings[name]) {
			return refuse(name, merge)
		}
	}
	return c.checkNumbers()
}

// isOff reports whether a JSON value is null, false or empty.
func isOff(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	}
	return value == nil || value == false
}

func (c *peftConfig) checkNumbers() error {
	switch {
	case c.Rank < 1 || c.Rank > maxRank:
		return fmt.Errorf("the rank is %d; it must be from 1 to %d", c.Rank, maxRank)
	case !(c.Alpha >= 0 && c.Alpha <= math.MaxFloat32):
		return fmt.Errorf("alpha is %v; it must be finite, and not negative", c.Alpha)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return fmt.Errorf("the dropout is %v; it must be at least 0 and below 1", c.Dropout)
	}
	return nil
}
