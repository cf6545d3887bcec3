package models

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/internal/setting"
)

// encoderConfig is an encoder's config.json, by BERT's keys.
type encoderConfig struct {
	Type          string   `json:"model_type"`
	Architectures []string `json:"architectures"`
	Problem       string   `json:"problem_type"`

	Vocabulary int     `json:"vocab_size"`
	Positions  int     `json:"max_position_embeddings"`
	Segments   int     `json:"type_vocab_size"`
	Width      int     `json:"hidden_size"`
	FeedWidth  int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Activation string  `json:"hidden_act"`
	Epsilon    float64 `json:"layer_norm_eps"`
	Pad        int     `json:"pad_token_id"` // only for a family whose positions count from it

	Dropout          float64  `json:"hidden_dropout_prob"`
	AttentionDropout float64  `json:"attention_probs_dropout_prob"`
	HeadDropout      *float64 `json:"classifier_dropout"` // nil is as Dropout
	InitialRange     float64  `json:"initializer_range"`

	family *encoderFamily
}

// distilBERTKeys has DistilBERT's own keys, by BERT's.
var distilBERTKeys = map[string]string{
	"hidden_size": "dim", "intermediate_size": "hidden_dim", "num_hidden_layers": "n_layers", "num_attention_heads": "n_heads",
	"hidden_act": "activation", "hidden_dropout_prob": "dropout", "attention_probs_dropout_prob": "attention_dropout",
	"classifier_dropout": "seq_classif_dropout",
}

func readEncoderConfig(files *modelFiles) (encoderConfig, error) {
	f := encoderFamilies[files.config.Type]
	if f == nil {
		return encoderConfig{}, setting.Refuse(setting.ConfigFile, "model_type", files.config.Type,
			"an encoder of text must be "+setting.Choices(encoderFamilies))
	}
	c := encoderConfig{ // transformers' defaults
		Vocabulary: f.vocabulary, Positions: 512, Segments: 2, Width: 768, FeedWidth: 3072, Layers: 12, Heads: 12,
		Activation: "gelu", Epsilon: 1e-12, Pad: 1, Dropout: 0.1, AttentionDropout: 0.1, InitialRange: 0.02, family: f,
	}
	err := files.config.decode(&c)
	var keys map[string]string
	switch {
	case err != nil:
	case c.Type == "distilbert":
		keys, err = distilBERTKeys, c.readDistilBERT(files.config)
	case c.Type == "mpnet": // transformers has these in its code
		c.Pad, c.HeadDropout = 1, nil
		err = files.config.checkFixed(setting.Fixed{"relative_attention_num_buckets": float64(mpnetBuckets.count)})
	}
	return c, cmp.Or(err,
		files.config.checkFixed(fixedLayerSettings),
		files.config.checkFixed(setting.Fixed{"is_decoder": false, "is_causal": false, "is_encoder_decoder": false}),
		c.check(func(key string) string { return cmp.Or(keys[key], key) }),
	)
}

// readDistilBERT reads that family's own keys. As in transformers, BERT's for the width, the layers and the heads count too.
func (c *encoderConfig) readDistilBERT(file *config) error {
	d := struct {
		Width            int     `json:"dim"`
		FeedWidth        int     `json:"hidden_dim"`
		Layers           int     `json:"n_layers"`
		Heads            int     `json:"n_heads"`
		Activation       string  `json:"activation"`
		Dropout          float64 `json:"dropout"`
		AttentionDropout float64 `json:"attention_dropout"`
		HeadDropout      float64 `json:"seq_classif_dropout"`
		BERTLayers       int     `json:"num_hidden_layers"`
	}{c.Width, 3072, 6, c.Heads, "gelu", 0.1, 0.1, 0.2, 0}
	err := file.decode(&d)
	c.Width, c.FeedWidth, c.Layers, c.Heads = d.Width, d.FeedWidth, cmp.Or(d.BERTLayers, d.Layers), d.Heads
	c.Activation, c.Epsilon = d.Activation, 1e-12
	c.Dropout, c.AttentionDropout, c.HeadDropout = d.Dropout, d.AttentionDropout, &d.HeadDropout
	return err
}

// check is given what the file calls each of BERT's keys.
func (c *encoderConfig) check(key func(string) string) error {
	rate := func(name string, value float64) error {
		if !(value >= 0 && value <= 1) {
			return fmt.Errorf("%s: %s is %v, and must be from 0 to 1", setting.ConfigFile, key(name), value)
		}
		return nil
	}
	err := cmp.Or(
		setting.CheckActivation(key("hidden_act"), c.Activation),
		setting.CheckSize("vocab_size", c.Vocabulary, setting.MaxVocabulary),
		setting.CheckSize("max_position_embeddings", c.Positions, setting.MaxPositions),
		setting.CheckSize(key("hidden_size"), c.Width, setting.MaxWidth),
		setting.CheckSize(key("intermediate_size"), c.FeedWidth, setting.MaxWidth),
		setting.CheckSize(key("num_hidden_layers"), c.Layers, setting.MaxLayers),
		setting.CheckDivides(key("num_attention_heads"), c.Heads, key("hidden_size"), c.Width),
		setting.CheckPositive("layer_norm_eps", c.Epsilon),
		rate("hidden_dropout_prob", c.Dropout),
		rate("attention_probs_dropout_prob", c.AttentionDropout),
		rate("classifier_dropout", c.headDropout(SingleLabel)),
	)
	if c.family.segments {
		err = cmp.Or(err, setting.CheckSize("type_vocab_size", c.Segments, setting.MaxVocabulary))
	}
	if err == nil && c.family.countsFromPad && (c.Pad < 0 || c.maxLength() < 1) {
		return fmt.Errorf("%s: pad_token_id is %d, and must be from 0 to max_position_embeddings less 2, since positions start after it", setting.ConfigFile, c.Pad)
	}
	return err
}

// maxLength returns how many tokens the table of positions has room for.
func (c *encoderConfig) maxLength() int {
	if c.family.countsFromPad {
		return c.Positions - c.Pad - 1
	}
	return c.Positions
}

func (c *encoderConfig) headDropout(task Task) float64 {
	if c.HeadDropout == nil || task == TokenLabels && c.Type == "distilbert" {
		return c.Dropout
	}
	return *c.HeadDropout
}

// The ends of the names of transformers' classes.
const (
	forTexts  = "ForSequenceClassification"
	forTokens = "ForTokenClassification"
)

var headless = []string{"Model", "ForMaskedLM", "ForPreTraining"}

// checkClasses refuses a model that was saved as a class with none of some endings.
func (c *encoderConfig) checkClasses(advice string, endings ...string) error {
	for _, class := range c.Architectures {
		// XLM-R and RoBERTa have the same layers, and some files of one name the other's classes.
		ending := strings.TrimPrefix(strings.TrimPrefix(class, "XLM"), strings.TrimPrefix(c.family.class, "XLM"))
		if !slices.Contains(endings, ending) {
			return setting.Refuse(setting.ConfigFile, "architectures", class, advice)
		}
	}
	return nil
}
