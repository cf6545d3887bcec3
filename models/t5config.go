package models

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reprise/reprise/models/internal/setting"
)

const t5Type = "t5"

// maxBucketDistance limits T5's buckets, and the distances that they tell apart. Real models have 32 and 128.
const maxBucketDistance = 1 << 16

// t5Config is a T5's config.json. Once it has been read, no pointer but Tied is nil.
type t5Config struct {
	Vocabulary    int     `json:"vocab_size"`
	Width         int     `json:"d_model"`
	FeedWidth     int     `json:"d_ff"`
	Heads         int     `json:"num_heads"`
	HeadWidth     int     `json:"d_kv"`
	Layers        int     `json:"num_layers"`
	DecoderLayers *int    `json:"num_decoder_layers"`
	Buckets       int     `json:"relative_attention_num_buckets"`
	MaxDistance   int     `json:"relative_attention_max_distance"`
	Epsilon       float64 `json:"layer_norm_epsilon"`
	FeedForward   string  `json:"feed_forward_proj"`
	Tied          *bool   `json:"tie_word_embeddings"`

	// transformers derives these from the last two, unless the file has them.
	Activation  string `json:"dense_act_fn"`
	Gated       *bool  `json:"is_gated_act"`
	ScaleOutput *bool  `json:"scale_decoder_outputs"`
}

func readT5Config(file *config) (*t5Config, error) {
	if file.Type != t5Type {
		return nil, setting.Refuse(setting.ConfigFile, "model_type", file.Type, "a sequence-to-sequence model must be "+t5Type)
	}
	c := &t5Config{ // transformers' defaults
		Vocabulary: 32128, Width: 512, FeedWidth: 2048, Heads: 8, HeadWidth: 64, Layers: 6,
		Buckets: 32, MaxDistance: 128, Epsilon: 1e-6, FeedForward: "relu",
	}
	if err := cmp.Or(
		file.checkClasses("T5ForConditionalGeneration", "T5WithLMHeadModel"),
		file.checkFixed(fixedLayerSettings), file.checkFixed(setting.Fixed{"is_encoder_decoder": true}), file.decode(c),
	); err != nil {
		return nil, err
	}
	activation, gated := strings.CutPrefix(c.FeedForward, "gated-")
	if gated && activation == "gelu" {
		activation = "gelu_new"
	}
	activationKey := "dense_act_fn"
	if c.Activation == "" {
		c.Activation, activationKey = activation, "feed_forward_proj"
	}
	c.DecoderLayers, c.Gated = cmp.Or(c.DecoderLayers, &c.Layers), cmp.Or(c.Gated, &gated)
	c.ScaleOutput = cmp.Or(c.ScaleOutput, c.Tied, new(true))
	return c, cmp.Or(setting.CheckActivation(activationKey, c.Activation), c.checkSizes())
}

func (c *t5Config) checkSizes() error {
	const buckets, distance = "relative_attention_num_buckets", "relative_attention_max_distance"
	err := cmp.Or(
		setting.CheckSize("vocab_size", c.Vocabulary, setting.MaxVocabulary),
		setting.CheckSize("d_model", c.Width, setting.MaxWidth),
		setting.CheckSize("d_ff", c.FeedWidth, setting.MaxWidth),
		setting.CheckSize("num_heads", c.Heads, setting.MaxHeads),
		setting.CheckSize("d_kv", c.HeadWidth, setting.MaxHeadWidth),
		setting.CheckSize("num_layers", c.Layers, setting.MaxLayers),
		setting.CheckSize("num_decoder_layers", *c.DecoderLayers, setting.MaxLayers),
		setting.CheckSize(buckets, c.Buckets, maxBucketDistance),
		setting.CheckSize(distance, c.MaxDistance, maxBucketDistance),
		setting.CheckPositive("layer_norm_epsilon", c.Epsilon),
	)
	if err == nil && (c.Buckets < 4 || c.MaxDistance <= c.Buckets/2) {
		return fmt.Errorf("%s: %s is %d, and must be at least 4 and under twice %s, %d", setting.ConfigFile, buckets, c.Buckets, distance, c.MaxDistance)
	}
	return err
}
