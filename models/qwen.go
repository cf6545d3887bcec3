package models

import "cmp"

func init() {
	registerLlama("qwen2", "Qwen2", loadQwen2)
	registerLlama("qwen3", "Qwen3", loadQwen3)
	registerLlama("qwen3_moe", "Qwen3Moe", loadQwen3MoE)
}

// loadQwen2 loads Qwen2 or Qwen2.5: Llama with biases on the queries, keys and values.
func loadQwen2(l *Loader) (*LM, error) {
	c := qwenDefaults()
	if err := c.readQwen(l); err != nil {
		return nil, err
	}
	c.qkvBias, c.outBias = true, false
	c.heedLayerTypes()
	return c.load(l)
}

// loadQwen3 loads Qwen3, which instead normalises each query and key.
func loadQwen3(l *Loader) (*LM, error) {
	c := qwenDefaults()
	c.HeadWidth, c.headNorms = 128, true
	if err := c.readQwen(l); err != nil {
		return nil, err
	}
	c.heedLayerTypes()
	return c.load(l)
}

// loadQwen3MoE loads a Qwen3 whose feed-forward layers are mixtures of experts.
func loadQwen3MoE(l *Loader) (*LM, error) {
	c := qwenDefaults()
	c.Width, c.FeedWidth, c.Layers, c.KeyHeads, c.headNorms = 2048, 6144, 24, new(4), true
	c.experts = expertsConfig{Count: 128, Chosen: 8, Width: 768, Step: 1}
	if err := cmp.Or(c.readQwen(l), c.experts.read(l)); err != nil {
		return nil, err
	}
	c.slideAll()
	return c.load(l)
}

func qwenDefaults() *llamaConfig {
	c := llamaDefaults()
	c.Vocabulary, c.Positions, c.FeedWidth, c.Window = 151936, 32768, 22016, new(4096)
	return c
}

func (c *llamaConfig) readQwen(l *Loader) error {
	own := struct {
		AttentionBias bool `json:"attention_bias"`
		Slides        bool `json:"use_sliding_window"`
		FullLayers    int  `json:"max_window_layers"` // those that come first, and do not slide
	}{FullLayers: 28}
	err := c.read(l, &own)
	if !own.Slides {
		c.Window = nil
	}
	c.qkvBias, c.outBias = own.AttentionBias, own.AttentionBias
	c.slides = func(layer int) bool { return c.Window != nil && layer >= own.FullLayers }
	return err
}
