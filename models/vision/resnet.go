package vision

import (
	"cmp"
	"fmt"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// ResNet is the backbone of He et al., "Deep Residual Learning for Image Recognition" (2015).
// It takes pictures of any size.
type ResNet struct {
	Stem   *ConvNorm
	Stages [][]*ResidualBlock

	activate setting.Activation
}

// Forward maps pixels [batch, 3, height, width] to the mean of each of the last stage's channels.
func (r *ResNet) Forward(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor {
	x := nn.MaxPool2D(r.activate(r.Stem.Forward(s, pixels)), 3, 3, nn.Stride(2), nn.Padding(1))
	for _, stage := range r.Stages {
		for _, b := range stage {
			x = b.Forward(s, x)
		}
	}
	return x.Mean(2, 3)
}

// ResidualBlock is a basic block, of two layers, or a bottleneck, of three.
type ResidualBlock struct {
	Shortcut *ConvNorm // nil if the block keeps its input's shape
	Layers   []*ConvNorm

	activate setting.Activation
}

// Forward maps x [batch, channels, height, width] to the block's channels and resolution.
func (b *ResidualBlock) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	y := b.Layers[0].Forward(s, x)
	for _, layer := range b.Layers[1:] {
		y = layer.Forward(s, y.ReLU()) // in transformers, hidden_act is only for after the sum
	}
	if b.Shortcut != nil {
		x = b.Shortcut.Forward(s, x)
	}
	return b.activate(y.Add(x))
}

// ConvNorm is a convolution and its batch norm. Outside training the norm is a scale and
// a shift, which the planner makes the convolution's epilogue.
type ConvNorm struct {
	Conv *nn.Conv2D
	Norm *nn.BatchNorm
}

// Forward applies both.
func (c *ConvNorm) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return c.Norm.Forward(s, c.Conv.Forward(s, x))
}

type resNetConfig struct {
	StemWidth  int    `json:"embedding_size"`
	Widths     []int  `json:"hidden_sizes"`
	Depths     []int  `json:"depths"`
	Block      string `json:"layer_type"`
	Activation string `json:"hidden_act"`

	HalveFirstStage bool `json:"downsample_in_first_stage"`
	HalveFirstLayer bool `json:"downsample_in_bottleneck"` // of a bottleneck, and not its second
}

// maxStages is above the number of halvings that leave any picture one pixel.
const maxStages = 16

func (c *resNetConfig) read(l *models.Loader) error {
	*c = resNetConfig{ // transformers' defaults
		StemWidth: 64, Widths: []int{256, 512, 1024, 2048}, Depths: []int{3, 4, 6, 3}, Block: "bottleneck", Activation: "relu",
	}
	if err := l.Config(c); err != nil {
		return err
	}
	if c.Block != "basic" && c.Block != "bottleneck" {
		return setting.Refuse(setting.ConfigFile, "layer_type", c.Block, "it must be basic or bottleneck")
	}
	if len(c.Depths) != len(c.Widths) {
		return fmt.Errorf("%s: depths has %d stages, and hidden_sizes has %d", setting.ConfigFile, len(c.Depths), len(c.Widths))
	}
	err := cmp.Or(
		setting.CheckActivation("hidden_act", c.Activation),
		setting.CheckSize("embedding_size", c.StemWidth, setting.MaxWidth),
		setting.CheckSize("the length of depths", len(c.Depths), maxStages),
	)
	for i := 0; err == nil && i < len(c.Depths); i++ {
		err = cmp.Or(
			setting.CheckSize(fmt.Sprintf("depths[%d]", i), c.Depths[i], setting.MaxLayers),
			setting.CheckSize(fmt.Sprintf("hidden_sizes[%d]", i), c.Widths[i], setting.MaxWidth),
		)
	}
	return err
}

func (c *resNetConfig) makeLayers(l *models.Loader, classes int) (Backbone, *models.Projection) {
	r := &ResNet{Stem: convNorm(l, "resnet.embedder.embedder", channels, c.StemWidth, 7, 2), activate: setting.Activations[c.Activation]}
	in := c.StemWidth
	for i, out := range c.Widths {
		stage := make([]*ResidualBlock, c.Depths[i])
		for j := range stage {
			stride := 1
			if j == 0 && (i > 0 || c.HalveFirstStage) {
				stride = 2
			}
			stage[j], in = c.makeBlock(l, fmt.Sprintf("resnet.encoder.stages.%d.layers.%d.", i, j), in, out, stride), out
		}
		r.Stages = append(r.Stages, stage)
	}
	return r, l.Linear("classifier.1", in, classes, true)
}

func (c *resNetConfig) makeBlock(l *models.Loader, at string, in, out, stride int) *ResidualBlock {
	b := &ResidualBlock{activate: setting.Activations[c.Activation]}
	if in != out || stride != 1 {
		b.Shortcut = convNorm(l, at+"shortcut", in, out, 1, stride)
	}
	type layer struct{ out, size, stride int }
	layers := []layer{{out, 3, stride}, {out, 3, 1}}
	if c.Block == "bottleneck" {
		first, second := 1, stride
		if c.HalveFirstLayer {
			first, second = stride, 1
		}
		layers = []layer{{out / 4, 1, first}, {out / 4, 3, second}, {out, 1, 1}}
	}
	for i, each := range layers {
		b.Layers = append(b.Layers, convNorm(l, fmt.Sprintf("%slayer.%d", at, i), in, each.out, each.size, each.stride))
		in = each.out
	}
	return b
}

func convNorm(l *models.Loader, name string, in, out, size, stride int) *ConvNorm {
	norm := name + ".normalization."
	l.Skip(norm + "num_batches_tracked") // of use only to a norm without a momentum
	return &ConvNorm{
		Conv: &nn.Conv2D{
			Weight: l.Variable(name+".convolution.weight", out, in, size, size),
			Stride: [2]int{stride, stride}, Padding: [2]int{size / 2, size / 2},
		},
		Norm: &nn.BatchNorm{
			Weight: l.Variable(norm+"weight", out), Bias: l.Variable(norm+"bias", out),
			RunningMean: l.Buffer(norm+"running_mean", out), RunningVar: l.Buffer(norm+"running_var", out),
		},
	}
}
