package models

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/reprise/reprise/tensor"
)

// sentenceConfig is what sentence-transformers does before and after an encoder.
type sentenceConfig struct {
	MaxLength int  `json:"max_seq_length"`
	LowerCase bool `json:"do_lower_case"`

	prompt    string // before every text
	poolers   []pooler
	normalize bool
}

// A pooler maps tokens [batch, length, width] to [batch, width]. Each row has
// some of them that are real, and the rest are padding.
type pooler func(tokens *tensor.Tensor, r realTokens) *tensor.Tensor

// realTokens tells tokens from padding.
type realTokens struct {
	position *tensor.Tensor // float32 [length, 1], from 1
	count    *tensor.Tensor // float32 [batch, 1, 1], at least 1
}

func (r realTokens) padding() *tensor.Tensor { return r.position.Greater(r.count) }

// sum adds along the length, without the padding.
func (r realTokens) sum(x *tensor.Tensor) *tensor.Tensor { return x.MaskedFill(r.padding(), 0).Sum(1) }

// poolings has each mode under its two names, in the order that they are joined.
var poolings = []struct {
	mode, flag string
	pool       pooler
}{
	{"cls", "cls_token", func(x *tensor.Tensor, _ realTokens) *tensor.Tensor { return x.Select(1, 0) }},
	{"max", "max_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return x.MaskedFill(r.padding(), math.Inf(-1)).Max(1)
	}},
	{"mean", "mean_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return r.sum(x).Div(r.count.Squeeze(1))
	}},
	{"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return r.sum(x).Div(r.count.Squeeze(1).Sqrt())
	}},
	{"weightedmean", "weightedmean_tokens", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		n := r.count.Squeeze(1)
		return r.sum(x.Mul(r.position)).Div(n.Mul(n.AddScalar(1)).Scale(0.5))
	}},
	{"lasttoken", "lasttoken", func(x *tensor.Tensor, r realTokens) *tensor.Tensor {
		return x.MaskedFill(r.position.NotEqual(r.count), 0).Sum(1)
	}},
}

func (c *sentenceConfig) pool(tokens, lengths *tensor.Tensor) *tensor.Tensor {
	r := realTokens{
		position: tensor.Arange(tokens.Dim(1)).AddScalar(1).Cast(tensor.Float32).Unsqueeze(1),
		count:    lengths.Cast(tensor.Float32).Clamp(1, math.Inf(1)).Reshape(-1, 1, 1),
	}
	var parts []*tensor.Tensor
	for _, pool := range c.poolers {
		parts = append(parts, pool(tokens, r))
	}
	x := tensor.Concat(1, parts...)
	if c.normalize {
		x = x.Div(x.NormKeep(1).Clamp(1e-12, math.Inf(1)))
	}
	return x
}

const (
	modulesFile   = "modules.json"
	sentencesFile = "sentence_bert_config.json"
	promptsFile   = "config_sentence_transformers.json"
)

// readSentenceConfig is given the limits on a text of the encoder and of its tokenizer, which may be 0.
func readSentenceConfig(ctx context.Context, src *source, positions, tokenizerLimit int) (c sentenceConfig, err error) {
	if err := src.decodeOptional(ctx, sentencesFile, &c); err != nil {
		return c, err
	}
	if c.MaxLength < 0 {
		return c, fmt.Errorf("%s: max_seq_length is %d, and must be positive", sentencesFile, c.MaxLength)
	}
	c.MaxLength = min(cmp.Or(c.MaxLength, tokenizerLimit, positions), positions)
	if c.prompt, err = readDefaultPrompt(ctx, src); err != nil {
		return c, err
	}

	var modules []struct{ Path, Type string }
	if err := src.decodeOptional(ctx, modulesFile, &modules); err != nil {
		return c, err
	}
	settings := map[string]any{}
	poolingFile := modulesFile
	order := []string{"Transformer", "Pooling", "Normalize"}
	for i, m := range modules {
		switch {
		case i >= len(order) || !strings.HasPrefix(m.Type, "sentence_transformers.") || !strings.HasSuffix(m.Type, "."+order[i]):
			return c, refuse(modulesFile, "a module", m.Type, "they must be Transformer, Pooling and perhaps Normalize")
		case i == 0 && m.Path != "":
			return c, refuse(modulesFile, "the transformer's path", m.Path, "save the model again with sentence-transformers 2 or later")
		case i == 1:
			poolingFile = path.Join(m.Path, configFile)
			text, err := src.read(ctx, poolingFile)
			if err == nil {
				err = decodeJSON(poolingFile, text, &settings)
			}
			if err != nil {
				return c, err
			}
		case i == 2:
			c.normalize = true
		}
	}
	if settings["include_prompt"] == false && c.prompt != "" {
		return c, refuse(poolingFile, "include_prompt", false, "")
	}
	c.poolers, err = choosePoolers(poolingFile, settings)
	return c, err
}

func readDefaultPrompt(ctx context.Context, src *source) (string, error) {
	var c struct {
		Prompts map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
		Width   any               `json:"truncate_dim"`
	}
	if err := src.decodeOptional(ctx, promptsFile, &c); err != nil {
		return "", err
	}
	if c.Width != nil {
		return "", refuse(promptsFile, "truncate_dim", c.Width, "")
	}
	prompt, ok := c.Prompts[c.Default]
	if !ok && c.Default != "" {
		return "", fmt.Errorf("%s: default_prompt_name is %q, which is not among the prompts", promptsFile, c.Default)
	}
	return prompt, nil
}

// choosePoolers reads a Pooling module's settings. They name one mode, or have a
// flag for each, of which only the mean's is on by default.
func choosePoolers(file string, settings map[string]any) ([]pooler, error) {
	var chosen []pooler
	var modes []string
	mode := settings["pooling_mode"]
	for _, p := range poolings {
		on, stated := settings["pooling_mode_"+p.flag].(bool)
		if mode == p.mode || mode == nil && (on || !stated && p.mode == "mean") {
			chosen = append(chosen, p.pool)
		}
		modes = append(modes, p.mode)
	}
	if len(chosen) == 0 {
		return nil, refuse(file, "pooling_mode", mode, "it must be "+oneOf(modes))
	}
	return chosen, nil
}
