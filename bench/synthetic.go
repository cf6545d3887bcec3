package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// llamaConfig is a config.json, as transformers has it.
type llamaConfig struct {
	Type       string  `json:"model_type"`
	Vocabulary int     `json:"vocab_size"`
	Positions  int     `json:"max_position_embeddings"`
	Width      int     `json:"hidden_size"`
	FeedWidth  int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	KeyHeads   int     `json:"num_key_value_heads"`
	Epsilon    float64 `json:"rms_norm_eps"`
	Theta      float64 `json:"rope_theta"`
	Tied       bool    `json:"tie_word_embeddings"`
}

var smolLMConfig = llamaConfig{
	Type: "llama", Vocabulary: 49152, Positions: 8192, Width: 576, FeedWidth: 1536,
	Layers: 30, Heads: 9, KeyHeads: 3, Epsilon: 1e-5, Theta: 1e5, Tied: true,
}

// modelOf returns the name or the path of the model that a variant runs.
func (b *benchmark) modelOf(ctx context.Context, v variant) (string, error) {
	if v.seeded == nil {
		return b.languageModel(ctx)
	}
	path := filepath.Join(b.scratch, v.seeded.name+".gguf")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	fmt.Fprintf(b.progress, "writing a seeded %s file\n", v.seeded.name)
	if err := llama1B.seed(v.seeded, path); err != nil {
		return "", errors.Join(err, os.RemoveAll(path))
	}
	return path, nil
}

// languageModel returns SmolLM2's name if it can be loaded, and otherwise the folder
// of a model of its shape. The work does not depend on the weights' values.
func (b *benchmark) languageModel(ctx context.Context) (string, error) {
	if b.model != "" {
		return b.model, nil
	}
	model := smolLM
	if _, err := models.LoadLM(ctx, model); err != nil {
		if b.Download {
			return "", err
		}
		fmt.Fprintf(b.progress, "using synthetic weights; --download fetches %s\n", smolLM)
		model = b.scratch
		if err := smolLMConfig.synthesise(model); err != nil {
			return "", err
		}
	}
	b.model = model
	return model, nil
}

// synthesise saves a model with the formula's weights in bfloat16, for Reprise and the peers to load.
func (c llamaConfig) synthesise(folder string) error {
	variables := map[string]*tensor.Variable{}
	add := func(layer string, dims ...int) {
		name := "model." + layer + ".weight"
		variables[name] = tensor.NewVariable(parameter(name, len(variables), dims...).Cast(tensor.BFloat16))
	}
	add("embed_tokens", c.Vocabulary, c.Width)
	add("norm", c.Width)
	keys := c.Width / c.Heads * c.KeyHeads
	for i := range c.Layers {
		at := fmt.Sprintf("layers.%d.", i)
		add(at+"input_layernorm", c.Width)
		add(at+"self_attn.q_proj", c.Width, c.Width)
		add(at+"self_attn.k_proj", keys, c.Width)
		add(at+"self_attn.v_proj", keys, c.Width)
		add(at+"self_attn.o_proj", c.Width, c.Width)
		add(at+"post_attention_layernorm", c.Width)
		add(at+"mlp.gate_proj", c.FeedWidth, c.Width)
		add(at+"mlp.up_proj", c.FeedWidth, c.Width)
		add(at+"mlp.down_proj", c.Width, c.FeedWidth)
	}
	config, err := json.Marshal(c)
	const tokenizer = `{"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}` // the workloads give ids, not text
	return errors.Join(err,
		os.WriteFile(filepath.Join(folder, "config.json"), config, 0o600),
		os.WriteFile(filepath.Join(folder, "tokenizer.json"), []byte(tokenizer), 0o600),
		weights.Save(filepath.Join(folder, "model.safetensors"), variables, weights.Metadata("format", "pt")))
}
