package models

import (
	"cmp"
	"fmt"
	"math"

	"github.com/reprise/reprise/models/internal/setting"
)

// llamaConfig describes a [llama]. A family sets its defaults, calls read, makes its
// choices, and calls load. A null in the file clears a pointer, and leaves any other default.
type llamaConfig struct {
	Vocabulary int      `json:"vocab_size"`
	Positions  int      `json:"max_position_embeddings"`
	Width      int      `json:"hidden_size"`
	FeedWidth  int      `json:"intermediate_size"`
	Layers     int      `json:"num_hidden_layers"`
	Heads      int      `json:"num_attention_heads"`
	KeyHeads   *int     `json:"num_key_value_heads"`
	HeadWidth  int      `json:"head_dim"`
	Activation string   `json:"hidden_act"`
	Epsilon    float64  `json:"rms_norm_eps"`
	Tied       bool     `json:"tie_word_embeddings"`
	Window     *int     `json:"sliding_window"` // of the layers that slide
	LayerTypes []string `json:"layer_types"`

	// The rest are the family's choices. Each one's zero is Llama's.
	qkvBias, outBias, feedBias bool

	fused         bool // the queries, keys and values are one layer, and so are gate_proj and up_proj
	headNorms     bool // each query and key is normalised
	resultNorms   bool // so is what attention and the feed-forward layers give
	normsFromZero bool // a norm's weight is stored less 1

	tokenScale, scoreScale float64
	scoreCap, logitCap     float64 // soft caps

	slides      func(layer int) bool // whether it has a sliding window
	rope        rope
	slidingRope *rope // of the layers that slide, if they have their own
	experts     expertsConfig
}

const (
	fullLayer    = "full_attention"
	slidingLayer = "sliding_attention"
)

// llamaDefaults returns transformers' defaults for Llama.
func llamaDefaults() *llamaConfig {
	return &llamaConfig{
		Vocabulary: 32000, Positions: 2048, Width: 4096, FeedWidth: 11008, Layers: 32, Heads: 32, Activation: "silu", Epsilon: 1e-6,
		slides: func(int) bool { return false },
	}
}

// read reads the configuration over c's defaults, and into structs of the family's own settings.
func (c *llamaConfig) read(l *Loader, own ...any) (err error) {
	for _, fields := range append([]any{c}, own...) {
		if err := l.Config(fields); err != nil {
			return err
		}
	}
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	c.rope, err = l.readRope(c.Positions)
	return cmp.Or(
		err,
		l.config.checkFixed(fixedLayerSettings),
		setting.CheckSize("vocab_size", c.Vocabulary, setting.MaxVocabulary),
		setting.CheckSize("hidden_size", c.Width, setting.MaxWidth),
		setting.CheckSize("intermediate_size", c.FeedWidth, setting.MaxWidth),
		setting.CheckSize("num_hidden_layers", c.Layers, setting.MaxLayers),
		setting.CheckSize("num_attention_heads", c.Heads, setting.MaxHeads),
		setting.CheckDivides("num_key_value_heads", c.keyHeads(), "num_attention_heads", c.Heads),
		setting.CheckPositive("rms_norm_eps", c.Epsilon),
	)
}

func (c *llamaConfig) keyHeads() int {
	if c.KeyHeads == nil {
		return c.Heads
	}
	return *c.KeyHeads
}

// slideAll gives every layer the sliding window, if there is one.
func (c *llamaConfig) slideAll() { c.slides = func(int) bool { return c.Window != nil } }

// heedLayerTypes lets layer_types, if the file has it, say which layers slide.
func (c *llamaConfig) heedLayerTypes() {
	if len(c.LayerTypes) == c.Layers {
		c.slides = func(layer int) bool { return c.LayerTypes[layer] == slidingLayer }
	}
}

func (c *llamaConfig) checkChoices() error {
	if n := len(c.LayerTypes); n != 0 && n != c.Layers {
		return fmt.Errorf("%s: layer_types has %d entries, and num_hidden_layers is %d", setting.ConfigFile, n, c.Layers)
	}
	for i := range c.Layers {
		if err := c.checkLayerType(i); err != nil {
			return err
		}
	}
	err := cmp.Or(setting.CheckActivation("hidden_act", c.Activation), c.rope.check(c.HeadWidth))
	if c.slidingRope != nil {
		err = cmp.Or(err, c.slidingRope.check(c.HeadWidth))
	}
	return err
}

func (c *llamaConfig) checkLayerType(layer int) error {
	kind := fullLayer
	if c.slides(layer) {
		kind = slidingLayer
	}
	switch {
	case len(c.LayerTypes) > 0 && c.LayerTypes[layer] != kind:
		return setting.Refuse(setting.ConfigFile, "layer_types", c.LayerTypes[layer], fmt.Sprintf("with these settings, layer %d must be %s", layer, kind))
	case kind == fullLayer:
		return nil
	case c.Window == nil:
		return fmt.Errorf("%s: layer %d is %s, and there is no sliding_window", setting.ConfigFile, layer, kind)
	}
	return setting.CheckSize("sliding_window", *c.Window, math.MaxInt32)
}
