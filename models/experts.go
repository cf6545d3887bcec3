package models

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// expertsConfig describes feed-forward layers that are mixtures of experts. Its zero has none.
type expertsConfig struct {
	Count       int   `json:"num_experts"`
	Chosen      int   `json:"num_experts_per_tok"`
	Width       int   `json:"moe_intermediate_size"`
	Normalize   bool  `json:"norm_topk_prob"`
	Step        int   `json:"decoder_sparse_step"` // every so many layers is a mixture,
	DenseLayers []int `json:"mlp_only_layers"`     // but for these
}

// read reads the configuration over c's defaults.
func (c *expertsConfig) read(l *Loader) error {
	alias := struct { // transformers 5's name
		Count *int `json:"num_local_experts"`
	}{&c.Count}
	if err := cmp.Or(l.Config(&alias), l.Config(c)); err != nil || c.Count == 0 {
		return err
	}
	return cmp.Or(
		setting.CheckSize("num_experts", c.Count, setting.MaxExperts),
		setting.CheckSize("num_experts_per_tok", c.Chosen, c.Count),
		setting.CheckSize("moe_intermediate_size", c.Width, setting.MaxWidth),
		setting.CheckSize("decoder_sparse_step", c.Step, setting.MaxLayers),
	)
}

func (c *expertsConfig) inLayer(i int) bool {
	return c.Count > 0 && (i+1)%c.Step == 0 && !slices.Contains(c.DenseLayers, i)
}

func (c *expertsConfig) load(l *Loader, at string, width int, b *llamaBlock) {
	b.Router = &router{Weight: l.Variable(at+"gate.weight", c.Count, width), chosen: c.Chosen, normalize: c.Normalize}
	if l.has(l.stored(at + "experts.gate_up_proj")) {
		b.GateUp = l.experts(at+"experts", "gate_up_proj", c.Count, width, 2*c.Width)
	} else {
		b.Gate = l.experts(at+"experts", "gate_proj", c.Count, width, c.Width)
		b.Up = l.experts(at+"experts", "up_proj", c.Count, width, c.Width)
	}
	b.Down = l.experts(at+"experts", "down_proj", c.Count, c.Width, width)
}

// experts returns one layer of all the experts, as one matrix. The store has that as
// group.name.weight, as GGUF does; or group.name [count, out, in], as transformers 5
// holds it in memory; or group.0.name.weight and so on, as the published models do.
func (l *Loader) experts(group, name string, count, in, out int) *Projection {
	whole := group + "." + name
	if l.has(l.stored(whole + ".weight")) {
		p := l.Linear(whole, in, count*out, false)
		p.Experts = count
		return p
	}
	var parts []*exec.Variable
	if l.has(l.stored(whole)) {
		parts = append(parts, (*exec.Variable)(l.Variable(whole, count, out, in)))
	} else {
		stored := func(i int) string { return l.stored(fmt.Sprintf("%s.%d.%s.weight", group, i, name)) }
		dt := l.dtype(stored(0))
		for i := range count {
			parts = append(parts, (*exec.Variable)(l.variable(stored(i), dt, out, in)))
		}
	}
	p := &Projection{Name: l.prefix + whole, Experts: count}
	l.afterFill = append(l.afterFill, func() error {
		stacked, err := exec.Concat(parts)
		if p.Weight = (*tensor.Variable)(stacked); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
		return nil
	})
	return p
}

// router chooses each token's experts. It is never quantised, since a small error can change the choice.
type router struct {
	Weight *tensor.Variable // [experts, width]

	chosen    int
	normalize bool // the chosen experts' weights add up to 1
}

// feedExperts is the feed-forward layers of a mixture of experts, for x [batch, length, width].
func (b *llamaBlock) feedExperts(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	tokens := x.Reshape(x.Dim(0)*x.Dim(1), x.Dim(2))
	scores := (&nn.Linear{Weight: b.Router.Weight}).Forward(s, tokens).Softmax(1)
	routing, weights := nn.Route(scores, b.Router.chosen)
	if b.Router.normalize {
		weights = weights.Div(weights.SumKeep(1))
	}
	rows := routing.Dispatch(tokens)
	hidden := b.gated(func(p *Projection) *tensor.Tensor { return p.routed(s, routing, rows) })
	return routing.Combine(b.Down.routed(s, routing, hidden), weights).Reshape(x.Shape()...)
}

// routed is Forward for a layer of experts, each of which takes its own rows of x.
func (p *Projection) routed(s *tensor.Scope, r *nn.Routing, x *tensor.Tensor) *tensor.Tensor {
	return p.finish(s, x, r.Linear(s, &nn.Linear{Weight: p.Weight, Quantized: p.Quantized}, x))
}
