package models

import (
	"cmp"
	"encoding/json"
	"math"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() {
	registerLlama("gemma2", "Gemma2", loadGemma2)
	Register("gemma3_text", Architecture{
		Load:   func(l *Loader) (*LM, error) { return loadGemma3(l, nil) },
		Prefix: "model.", Classes: []string{"Gemma3ForCausalLM", "Gemma3TextModel"},
	})
	Register("gemma3", Architecture{
		Load: loadGemma3WithVision, Prefix: "model.language_model.", Classes: []string{"Gemma3ForConditionalGeneration"},
	})
}

// gemmaConfig is the settings that Gemma has beyond Llama's.
type gemmaConfig struct {
	Activation    string   `json:"hidden_activation"`
	AttentionBias bool     `json:"attention_bias"`
	QueryScalar   float64  `json:"query_pre_attn_scalar"`
	ScoreCap      *float64 `json:"attn_logit_softcapping"`
	LogitCap      *float64 `json:"final_logit_softcapping"`
}

// loadGemma2 loads Gemma 2, which normalises before and after each half of a block,
// has a sliding window in every other layer, and soft caps on its scores and its logits.
func loadGemma2(l *Loader) (*LM, error) {
	c, err := readGemma(l, 256000, 8192, gemmaConfig{ScoreCap: new(50.0), LogitCap: new(30.0)})
	if err != nil {
		return nil, err
	}
	c.slides = func(layer int) bool { return layer%2 == 0 }
	c.heedLayerTypes()
	return c.load(l)
}

// loadGemma3 loads Gemma 3. It normalises queries and keys in place of the caps, and most
// of its layers slide, with a rotary encoding of their own. If tied is not nil, that is the setting.
func loadGemma3(l *Loader, tied *bool) (*LM, error) {
	c, err := readGemma(l, 262208, 131072, gemmaConfig{})
	if err != nil {
		return nil, err
	}
	if tied != nil {
		c.Tied = *tied
	}
	c.headNorms, c.rope, c.slidingRope = true, newRope(1e6, c.Positions), new(newRope(10000, c.Positions))
	old := struct { // as transformers 4 has them
		Period      int      `json:"sliding_window_pattern"`
		Base        *float64 `json:"rope_theta"`
		SlidingBase *float64 `json:"rope_local_base_freq"`
	}{6, &c.rope.Base, &c.slidingRope.Base}
	type byLayer struct {
		Full    *rope `json:"full_attention"`
		Sliding *rope `json:"sliding_attention"`
	}
	err = cmp.Or(
		l.Config(&old),
		l.Config(&struct {
			Parameters byLayer `json:"rope_parameters"`
		}{byLayer{&c.rope, c.slidingRope}}),
		l.Config(&struct {
			Scaling *rope `json:"rope_scaling"`
		}{&c.rope}),
		l.config.checkFixed(setting.Fixed{"attn_logit_softcapping": nil}), // transformers reads it, and does not apply it
	)
	if err = cmp.Or(err, setting.CheckSize("sliding_window_pattern", old.Period, setting.MaxLayers)); err != nil {
		return nil, err
	}
	c.slides = func(layer int) bool { return (layer+1)%old.Period != 0 }
	c.heedLayerTypes()
	return c.load(l)
}

// loadGemma3WithVision loads the language model alone, from a Gemma 3 that also sees images.
func loadGemma3WithVision(l *Loader) (*LM, error) {
	whole := struct {
		Text json.RawMessage `json:"text_config"`
		Tied bool            `json:"tie_word_embeddings"`
	}{json.RawMessage("{}"), true}
	err := l.Config(&whole)
	if err == nil {
		l.config, err = parseConfig(whole.Text)
	}
	if err == nil {
		err = l.config.checkFixed(setting.Fixed{"final_logit_softcapping": nil}) // this class does not apply it
	}
	if err != nil {
		return nil, err
	}
	l.formerPrefix = "language_model.model."
	l.Skip("vision_tower", "multi_modal_projector", "model.vision_tower", "model.multi_modal_projector")
	return loadGemma3(l, &whole.Tied)
}

// readGemma reads what both generations have, over the defaults in which they differ.
func readGemma(l *Loader, vocabulary, positions int, own gemmaConfig) (*llamaConfig, error) {
	c := llamaDefaults()
	c.Vocabulary, c.Positions, c.Width, c.FeedWidth, c.Layers, c.Tied = vocabulary, positions, 2304, 9216, 26, true
	c.Heads, c.KeyHeads, c.HeadWidth, c.Window = 8, new(4), 256, new(4096)
	own.Activation, own.QueryScalar = "gelu_pytorch_tanh", 256
	if err := c.read(l, &own); err != nil {
		return nil, err
	}
	c.Activation, c.qkvBias, c.outBias = own.Activation, own.AttentionBias, own.AttentionBias
	c.resultNorms, c.normsFromZero = true, true
	c.tokenScale, c.scoreScale = math.Sqrt(float64(c.Width)), 1/math.Sqrt(own.QueryScalar)
	setCap := func(key string, to, from *float64) error {
		if from == nil {
			return nil
		}
		*to = *from
		return setting.CheckPositive(key, *from)
	}
	return c, cmp.Or(
		l.config.checkFixed(setting.Fixed{"use_bidirectional_attention": false}),
		setting.CheckActivation("hidden_activation", own.Activation),
		setting.CheckPositive("query_pre_attn_scalar", own.QueryScalar),
		setCap("attn_logit_softcapping", &c.scoreCap, own.ScoreCap),
		setCap("final_logit_softcapping", &c.logitCap, own.LogitCap),
	)
}

// addOne adds 1 to a norm's weight once that is loaded. The sum needs float32.
func (l *Loader) addOne(norm *nn.RMSNorm) {
	l.afterFill = append(l.afterFill, func() error {
		defer norm.Weight.Release()
		stored, err := norm.Weight.Load()
		if err != nil {
			return err
		}
		weight, err := tensor.Values[float32](stored.Cast(tensor.Float32))
		for i := range weight {
			weight[i]++
		}
		if err == nil {
			norm.Weight = tensor.NewVariable(tensor.From(weight))
		}
		return err
	})
}
