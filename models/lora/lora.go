// Package lora adds low-rank adapters to a language model, an encoder or a classifier,
// and saves and loads them as Hugging Face's PEFT library does.
//
// An adapter learns a correction to some of the model's linear layers, as the
// product of two thin matrices (Hu et al., "LoRA", 2021). The model's own weights
// stay as they are, in their stored precision, and get no gradients.
//
// Package finetune has a whole training run. For a loop of your own, optimize
// nn.Params of the adapter.
package lora

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// maxRank is far above what is used, and keeps a slip from filling the memory.
const maxRank = 1024

// Config describes a new adapter. The zero value is a good start.
type Config struct {
	Rank    int     // from 1 to 1024; 0 means 8
	Alpha   float64 // the correction is scaled by Alpha/Rank; 0 means 2·Rank
	Dropout float64 // on the correction's input, in training

	// Targets picks the layers by the ends of their names, such as "q_proj" or
	// "attn.c_proj". None means all of the model's Projections but a mixture's experts,
	// which are not adapted, and a classifier's head, which is trained whole.
	Targets []string

	// Base is the model's name, which is saved for PEFT to find it by.
	Base string
}

// Adapter is the corrections to one model.
type Adapter struct {
	// Layers has each correction under its projection's name.
	Layers map[string]*Layer `nn:"base_model.model"`

	// Head has the weights and biases of a classifier's head, under their names. They are the model's own.
	Head map[string]*tensor.Variable `nn:"base_model.model"`

	config peftConfig
}

// Layer is the correction to one projection: x · Aᵀ · Bᵀ, scaled. The layout is
// the same however the projection's own weight is laid out.
type Layer struct {
	A *tensor.Variable `nn:"lora_A.weight"` // float32 [rank, in]
	B *tensor.Variable `nn:"lora_B.weight"` // float32 [out, rank]

	scale, dropout float64
}

// Forward maps x [..., in] to [..., out].
func (l *Layer) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	if l.dropout > 0 {
		x = nn.Dropout(s, x, l.dropout)
	}
	down, up := nn.Linear{Weight: l.A}, nn.Linear{Weight: l.B}
	return up.Forward(s, down.Forward(s, x).Scale(l.scale))
}

// Matrix returns B · A, scaled, which makes the layer a [models.LinearAdapter].
func (l *Layer) Matrix() (*tensor.Tensor, error) {
	a, errA := l.A.Load()
	b, errB := l.B.Load()
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	return b.MatMul(a).Scale(l.scale), nil
}

// Merge folds a model's adapter into its weights and takes it off, as [models.Projection.Merge] does
// for one layer. The model then runs as fast as one without. If it fails, the model is as it was.
func Merge(m Model) error {
	all := m.Projections()
	merged := make([]models.Projection, len(all))
	for i, p := range all {
		merged[i] = *p
		if err := merged[i].Merge(); err != nil {
			return err
		}
	}
	for i, p := range all {
		*p = merged[i]
	}
	return nil
}

// New adds an adapter to a model that has none. It changes no result until it is
// trained, since each B starts at zero. A [models.Generator] that is in use takes
// it up at its next token, as it does one from [Load]. A classifier's head becomes parameters of the adapter.
func New(m Model, rng *rand.Rand, c Config) (*Adapter, error) {
	rank := cmp.Or(c.Rank, 8)
	config := peftConfig{
		Type: "LORA", Task: taskOf(m), Whole: headOf(m), Base: c.Base, Bias: "none",
		Rank: rank, Alpha: cmp.Or(c.Alpha, 2*float64(rank)), Dropout: c.Dropout,
		Targets: modules{names: slices.Clone(c.Targets)},
	}
	if err := config.checkNumbers(); err != nil {
		return nil, err
	}
	all, whole := config.split(m)
	if len(all) == 0 {
		return nil, errors.New("the model has no layer to adapt; its architecture must make its linear layers with models.Loader.Linear")
	}
	for _, end := range c.Targets {
		if !slices.ContainsFunc(all, func(t target) bool { return endsWith(t.name, end) }) {
			return nil, fmt.Errorf("the model has no layer %q to adapt; it has %s", end, strings.Join(kinds(config.Task, all), ", "))
		}
	}
	if len(c.Targets) == 0 {
		config.Targets.names = kinds(config.Task, all)
	}
	if config.Task == taskFeatures && config.Targets.lists(poolerLayer) {
		config.Excluded.names = []string{poolerLayer}
	}

	a := &Adapter{Layers: make(map[string]*Layer), config: config}
	for _, t := range all {
		if config.Targets.lists(t.name) {
			in, out := t.Features()
			a.Layers[t.name] = config.layer(nn.NewLinear(rng, in, rank, nn.NoBias()).Weight, out)
			a.config.Transposed = t.Transposed
		}
	}
	if err := a.copyHead(whole); err != nil {
		return nil, err
	}
	if err := a.attach(m); err != nil {
		return nil, err
	}
	return a, nil
}

// copyHead gives the adapter float32 parameters with the values of some layers.
func (a *Adapter) copyHead(layers []target) error {
	a.Head = make(map[string]*tensor.Variable)
	for _, t := range layers {
		for name, v := range t.variables() {
			value, err := (*v).Load()
			if err != nil {
				return err
			}
			a.Head[name] = tensor.NewParam(value.Cast(tensor.Float32))
		}
	}
	return nil
}

// layer returns a correction with a given A, and a B of zeros.
func (c *peftConfig) layer(a *tensor.Variable, out int) *Layer {
	scale := c.Alpha / float64(c.Rank)
	if c.RankStabilized {
		scale = c.Alpha / math.Sqrt(float64(c.Rank))
	}
	return &Layer{A: a, B: tensor.NewParam(tensor.Zeros(out, c.Rank)), scale: scale, dropout: c.Dropout}
}

func (a *Adapter) attach(m Model) error {
	if slices.ContainsFunc(m.Projections(), func(p *models.Projection) bool { return p.Adapter != nil }) {
		return errors.New("the model already has an adapter; for another, first set the Adapter of each of its Projections to nil")
	}
	adaptable, whole := a.config.split(m)
	for _, t := range adaptable {
		if layer := a.Layers[t.name]; layer != nil {
			t.Adapter = layer
		}
	}
	for _, t := range whole {
		for name, v := range t.variables() {
			*v = a.Head[name]
		}
	}
	return nil
}
