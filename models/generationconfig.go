package models

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
)

const generationFile = "generation_config.json"

// unchosenMaxLength is transformers' default, which it has written into many files.
// Its pipelines take that for no setting too.
const unchosenMaxLength = 20

// generationConfig is how a model's authors would have it generate.
type generationConfig struct {
	generationTokens

	Sample            bool     `json:"do_sample"`
	Temperature       float64  `json:"temperature"`
	TopK              int      `json:"top_k"`
	TopP              *float64 `json:"top_p"`
	MinP              float64  `json:"min_p"`
	RepetitionPenalty float64  `json:"repetition_penalty"`
	MaxTokens         int      `json:"max_new_tokens"`
	MaxLength         int      `json:"max_length"`

	// refusal is for a setting that is not implemented. It does not stop a model
	// from loading, since the settings are only advice.
	refusal error
}

type generationTokens struct {
	Begin *int32      `json:"bos_token_id"`
	Stop  setting.IDs `json:"eos_token_id"`

	DecoderStart *int32 `json:"decoder_start_token_id"`
}

// readGenerationConfig reads generation_config.json, or else config.json, where
// older models have these settings. A token id that the first lacks comes from the second.
func readGenerationConfig(ctx context.Context, files *modelFiles) (generationConfig, error) {
	c := generationConfig{Temperature: 1, TopK: 50} // transformers' defaults
	if err := files.config.decode(&c.generationTokens); err != nil {
		return c, err
	}
	file := generationFile
	text, err := files.read(ctx, file)
	if errors.Is(err, hub.ErrAbsent) {
		file, text = setting.ConfigFile, files.config.text
	} else if err != nil {
		return c, err
	}
	if c.refusal = setting.CheckFixed(file, text, setting.Generation); files.gguf != nil {
		c.refusal = files.gguf.samplingRefusal
	}
	err = textfile.DecodeJSON(file, text, &c)
	return c, err
}

// Defaults returns the options that the model's generation_config.json
// recommends. It fails if that has a setting which is not implemented, such as
// beam search; the model still runs with other options.
func (m *LM) Defaults() (GenerateOptions, error) { return m.generation.options() }

func (c *generationConfig) options() (GenerateOptions, error) {
	if c.refusal != nil {
		return GenerateOptions{}, c.refusal
	}
	o := GenerateOptions{MaxTokens: c.MaxTokens, RepetitionPenalty: c.RepetitionPenalty}
	if c.MaxLength != unchosenMaxLength {
		o.MaxLength = c.MaxLength
	}
	if c.Sample {
		o.Temperature, o.TopK, o.MinP = c.Temperature, max(c.TopK, 0), c.MinP
		if c.TopP != nil {
			if o.TopP = *c.TopP; o.TopP == 0 {
				o.TopK = 1 // transformers then keeps one token, where the option would keep all
			}
		}
	}
	return o, nil
}

// StopTokens returns the tokens that end a text or a turn of a chat, according
// to the model's configuration and its tokenizer's.
func (m *LM) StopTokens() []int32 { return m.generation.stopTokens(m.Tokenizer) }

func (c *generationConfig) stopTokens(t *tokenizer.Tokenizer) []int32 {
	stop := slices.Clone(c.Stop)
	if id, ok := t.Special(tokenizer.EOS); ok && !slices.Contains(stop, id) {
		stop = append(stop, id)
	}
	return stop
}
