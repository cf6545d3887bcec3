package models

import (
	"slices"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/setting"
)

// config is a config.json. Each architecture decodes what is its own.
type config struct {
	Type          string   `json:"model_type"`
	Architectures []string `json:"architectures"`
	Weights       string   `json:"transformers_weights"` // the file, if it is not the usual one

	text []byte
}

// fixedModelSettings are those that no architecture could implement by itself.
var fixedModelSettings = setting.Fixed{
	"quantization_config": nil,
	"configuration_files": nil,
}

// fixedLayerSettings are those that none of this package's architectures implements.
var fixedLayerSettings = setting.Fixed{
	"pruned_heads":            map[string]any{},
	"add_cross_attention":     false,
	"position_embedding_type": "absolute",
	"per_layer_config":        map[string]any{},
}

func parseConfig(text []byte) (*config, error) {
	c := &config{text: text}
	if err := c.decode(c); err != nil {
		return nil, err
	}
	return c, c.checkFixed(fixedModelSettings)
}

func (c *config) checkFixed(settings setting.Fixed) error {
	return setting.CheckFixed(setting.ConfigFile, c.text, settings)
}

// decode sets those fields of a struct that the file has.
func (c *config) decode(fields any) error {
	return textfile.DecodeJSON(setting.ConfigFile, c.text, fields)
}

// checkClasses refuses a model that was saved with another head, such as a classifier's.
// With no classes, it refuses none.
func (c *config) checkClasses(classes ...string) error {
	for _, class := range c.Architectures {
		if len(classes) > 0 && !slices.Contains(classes, class) {
			return setting.Refuse(setting.ConfigFile, "architectures", class, "it must be "+setting.OneOf(classes))
		}
	}
	return nil
}
