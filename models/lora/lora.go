// Package lora adds low-rank adapters to a language model, and saves and loads
// them as Hugging Face's PEFT library does.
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
	// "attn.c_proj". None means all of [models.LM.Projections] but a mixture's experts,
	// which are not adapted.
	Targets []string

	// Base is the model's name, which is saved for PEFT to find it by.
	Base string
}

// Adapter is the corrections to one model.
type Adapter struct {
	// Layers has each correction under its projection's name.
	Layers map[string]*Layer `nn:"base_model.model"`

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

// New adds an adapter to a model that has none. It changes no result until it is
// trained, since each B starts at zero. A [models.Generator] that is in use takes
// it up at its next token, as it does one from [Load].
func New(lm *models.LM, rng *rand.Rand, c Config) (*Adapter, error) {
	rank := cmp.Or(c.Rank, 8)
	config := peftConfig{
		Type: "LORA", Task: "CAUSAL_LM", Base: c.Base, Bias: "none",
		Rank: rank, Alpha: cmp.Or(c.Alpha, 2*float64(rank)), Dropout: c.Dropout,
		Targets: modules{names: slices.Clone(c.Targets)},
	}
	if err := config.checkNumbers(); err != nil {
		return nil, err
	}
	all := adaptable(lm)
	if len(all) == 0 {
		return nil, errors.New("the model has no layer to adapt; its architecture must make its linear layers with models.Loader.Linear")
	}
	for _, target := range c.Targets {
		if !slices.ContainsFunc(all, func(p *models.Projection) bool { return endsWith(p.Name, target) }) {
			return nil, fmt.Errorf("the model has no layer %q to adapt; it has %s", target, strings.Join(kinds(all), ", "))
		}
	}
	if len(c.Targets) == 0 {
		config.Targets.names = kinds(all)
	}

	a := &Adapter{Layers: make(map[string]*Layer), config: config}
	for _, p := range all {
		if config.Targets.lists(p.Name) {
			in, out := p.Features()
			a.Layers[p.Name] = config.layer(nn.NewLinear(rng, in, rank, nn.NoBias()).Weight, out)
			a.config.Transposed = p.Transposed
		}
	}
	if err := a.attach(lm); err != nil {
		return nil, err
	}
	return a, nil
}

// adaptable returns the layers that may have a correction. As in PEFT, a mixture's experts are not among them.
func adaptable(lm *models.LM) []*models.Projection {
	return slices.DeleteFunc(lm.Projections(), func(p *models.Projection) bool { return p.Experts != 0 })
}

// layer returns a correction with a given A, and a B of zeros.
func (c *peftConfig) layer(a *tensor.Variable, out int) *Layer {
	scale := c.Alpha / float64(c.Rank)
	if c.RankStabilized {
		scale = c.Alpha / math.Sqrt(float64(c.Rank))
	}
	return &Layer{A: a, B: tensor.NewParam(tensor.Zeros(out, c.Rank)), scale: scale, dropout: c.Dropout}
}

func (a *Adapter) attach(lm *models.LM) error {
	all := lm.Projections()
	if slices.ContainsFunc(all, func(p *models.Projection) bool { return p.Adapter != nil }) {
		return errors.New("the model already has an adapter; for another, first set the Adapter of each of its Projections to nil")
	}
	for _, p := range all {
		if layer := a.Layers[p.Name]; layer != nil {
			p.Adapter = layer
		}
	}
	return nil
}

// kinds returns the last parts of the projections' names, once each.
func kinds(projections []*models.Projection) []string {
	var found []string
	for _, p := range projections {
		if kind := p.Name[strings.LastIndexByte(p.Name, '.')+1:]; !slices.Contains(found, kind) {
			found = append(found, kind)
		}
	}
	return found
}
