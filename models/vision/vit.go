package vision

import (
	"cmp"
	"fmt"
	"image"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// ViT is the backbone of Dosovitskiy et al., "An Image is Worth 16x16 Words" (2020).
// It takes pictures of one size.
type ViT struct {
	Patches   *nn.Conv2D
	Class     *tensor.Variable // [1, 1, width], the token that goes before the patches
	Positions *tensor.Variable // [1, 1+patches, width]
	Blocks    []*ViTBlock
	Norm      *nn.LayerNorm

	size    image.Point
	dropout float64
}

// Forward maps pixels [batch, 3, height, width] to the class token's last vector.
func (v *ViT) Forward(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor {
	// Another shape may have as many patches, and would give them the wrong positions.
	if pixels.Rank() != 4 || pixels.Dim(2) != v.size.Y || pixels.Dim(3) != v.size.X {
		panic(&tensor.Error{Op: "ViT", Err: fmt.Errorf("the pixels are %v, and must be [batch %d %d %d]", pixels.Shape(), channels, v.size.Y, v.size.X)})
	}
	x := v.Patches.Forward(s, pixels).Flatten(2).Transpose(1, 2)
	class := v.Class.Get(s).Cast(x.DType()).BroadcastTo(x.Dim(0), 1, x.Dim(2))
	x = nn.Dropout(s, tensor.Concat(1, class, x).Add(v.Positions.Get(s).Cast(x.DType())), v.dropout)
	for _, b := range v.Blocks {
		x = b.Forward(s, x)
	}
	return v.Norm.Forward(s, x.Select(1, 0))
}

// ViTBlock is one layer of a [ViT].
type ViTBlock struct {
	AttendNorm   *nn.LayerNorm
	Q, K, V, Out *models.Projection
	FeedNorm     *nn.LayerNorm
	Up, Down     *models.Projection

	heads                     int
	activate                  setting.Activation
	dropout, attentionDropout float64
}

// Forward maps x [batch, tokens, width] to the same.
func (b *ViTBlock) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	normed := b.AttendNorm.Forward(s, x)
	heads := func(p *models.Projection) *tensor.Tensor {
		return p.Forward(s, normed).Reshape(x.Dim(0), x.Dim(1), b.heads, x.Dim(2)/b.heads).Transpose(1, 2)
	}
	attended := nn.Attention(heads(b.Q), heads(b.K), heads(b.V), nn.AttentionDropout(s, b.attentionDropout))
	x = x.Add(nn.Dropout(s, b.Out.Forward(s, attended.Transpose(1, 2).Flatten(2)), b.dropout))

	h := b.activate(b.Up.Forward(s, b.FeedNorm.Forward(s, x)))
	return x.Add(nn.Dropout(s, b.Down.Forward(s, h), b.dropout))
}

type vitConfig struct {
	Picture          extent  `json:"image_size"`
	Patch            extent  `json:"patch_size"`
	Width            int     `json:"hidden_size"`
	FeedWidth        int     `json:"intermediate_size"`
	Layers           int     `json:"num_hidden_layers"`
	Heads            int     `json:"num_attention_heads"`
	Biased           bool    `json:"qkv_bias"`
	Activation       string  `json:"hidden_act"`
	Epsilon          float64 `json:"layer_norm_eps"`
	Dropout          float64 `json:"hidden_dropout_prob"`
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`
}

func (c *vitConfig) read(l *models.Loader) error {
	*c = vitConfig{ // transformers' defaults
		Picture: square(224), Patch: square(16), Width: 768, FeedWidth: 3072, Layers: 12, Heads: 12,
		Biased: true, Activation: "gelu", Epsilon: 1e-12,
	}
	if err := l.Config(c); err != nil {
		return err
	}
	return cmp.Or(
		c.Picture.check(setting.ConfigFile, "image_size", image.Pt(maxSide, maxSide)),
		c.Patch.check(setting.ConfigFile, "patch_size", c.Picture.Point),
		setting.CheckSize("hidden_size", c.Width, setting.MaxWidth),
		setting.CheckSize("intermediate_size", c.FeedWidth, setting.MaxWidth),
		setting.CheckSize("num_hidden_layers", c.Layers, setting.MaxLayers),
		setting.CheckDivides("num_attention_heads", c.Heads, "hidden_size", c.Width),
		setting.CheckActivation("hidden_act", c.Activation),
		setting.CheckPositive("layer_norm_eps", c.Epsilon),
		checkRate("hidden_dropout_prob", c.Dropout),
		checkRate("attention_probs_dropout_prob", c.AttentionDropout),
	)
}

func checkRate(key string, rate float64) error {
	if !(rate >= 0 && rate <= 1) {
		return fmt.Errorf("%s: %s is %v, and must be from 0 to 1", setting.ConfigFile, key, rate)
	}
	return nil
}

// checkPictures fails unless the model takes pictures of the size that its preprocessing makes.
func (c *vitConfig) checkPictures(size image.Point) error {
	if size != c.Picture.Point {
		return fmt.Errorf("%s makes pictures of %s, but image_size in %s is %s; they must agree",
			preprocessorFile, spell(size), setting.ConfigFile, spell(c.Picture.Point))
	}
	return nil
}

func (c *vitConfig) makeLayers(l *models.Loader, classes int) (Backbone, *models.Projection) {
	const patches = "vit.embeddings.patch_embeddings.projection."
	tokens := 1 + (c.Picture.X/c.Patch.X)*(c.Picture.Y/c.Patch.Y)
	v := &ViT{
		Patches: &nn.Conv2D{
			Weight: l.Variable(patches+"weight", c.Width, channels, c.Patch.Y, c.Patch.X),
			Bias:   l.Variable(patches+"bias", c.Width),
			Stride: [2]int{c.Patch.Y, c.Patch.X},
		},
		Class:     l.Variable("vit.embeddings.cls_token", 1, 1, c.Width),
		Positions: l.Variable("vit.embeddings.position_embeddings", 1, tokens, c.Width),
		Norm:      l.LayerNorm("vit.layernorm", c.Width, c.Epsilon),

		size: c.Picture.Point, dropout: c.Dropout,
	}
	for i := range c.Layers {
		at := fmt.Sprintf("vit.encoder.layer.%d.", i)
		v.Blocks = append(v.Blocks, &ViTBlock{
			AttendNorm: l.LayerNorm(at+"layernorm_before", c.Width, c.Epsilon),
			Q:          l.Linear(at+"attention.attention.query", c.Width, c.Width, c.Biased),
			K:          l.Linear(at+"attention.attention.key", c.Width, c.Width, c.Biased),
			V:          l.Linear(at+"attention.attention.value", c.Width, c.Width, c.Biased),
			Out:        l.Linear(at+"attention.output.dense", c.Width, c.Width, true),
			FeedNorm:   l.LayerNorm(at+"layernorm_after", c.Width, c.Epsilon),
			Up:         l.Linear(at+"intermediate.dense", c.Width, c.FeedWidth, true),
			Down:       l.Linear(at+"output.dense", c.FeedWidth, c.Width, true),

			heads: c.Heads, activate: setting.Activations[c.Activation], dropout: c.Dropout, attentionDropout: c.AttentionDropout,
		})
	}
	l.Skip("vit.pooler") // which some converted files have, and no classifier uses
	return v, l.Linear("classifier", c.Width, classes, true)
}
