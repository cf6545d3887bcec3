package models

import (
	"fmt"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() { registerLlama("llama", "Llama", loadLlama) }

// registerLlama registers a family that varies Llama. Its class is how transformers' names for it begin.
func registerLlama(modelType, class string, load func(*Loader) (*LM, error)) {
	Register(modelType, Architecture{Load: load, Prefix: "model.", Classes: []string{class + "ForCausalLM", class + "Model"}})
}

func loadLlama(l *Loader) (*LM, error) {
	c := llamaDefaults()
	var own struct {
		AttentionBias bool `json:"attention_bias"`
		FeedBias      bool `json:"mlp_bias"`
	}
	if err := c.read(l, &own); err != nil {
		return nil, err
	}
	c.qkvBias, c.outBias, c.feedBias = own.AttentionBias, own.AttentionBias, own.FeedBias
	return c.load(l)
}

// llama is the decoder of Touvron et al., "LLaMA: Open and Efficient Foundation
// Language Models" (2023), with grouped-query attention. Most later families differ
// from it by a few optional parts, which their own files choose in a [llamaConfig].
type llama struct {
	Tokens *nn.Embedding
	Blocks []*llamaBlock
	Norm   *nn.RMSNorm

	tokenScale float64 // 0 for none
	sizes      DecoderSizes
}

func (m *llama) Sizes() DecoderSizes { return m.sizes }

func (m *llama) Forward(s *tensor.Scope, ids *tensor.Tensor, p *Pass) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids)
	if m.tokenScale != 0 {
		x = x.Scale(m.tokenScale)
	}
	for _, b := range m.Blocks {
		x = p.Block(s, x, b.Forward)
	}
	return m.Norm.Forward(s, x)
}

type llamaBlock struct {
	AttendNorm   *nn.RMSNorm
	Q, K, V      *Projection
	QKV          *Projection // or nil; those three as one layer, in their place
	Out          *Projection
	QNorm, KNorm *nn.RMSNorm // or nil
	Rotary       *nn.Rotary
	AttendedNorm *nn.RMSNorm // or nil

	FeedNorm *nn.RMSNorm
	Router   *router // or nil; with one, the next layers are mixtures of experts
	Gate, Up *Projection
	GateUp   *Projection // or nil; those two as one layer, in their place
	Down     *Projection
	FedNorm  *nn.RMSNorm // or nil

	heads, keyHeads     int
	window              int     // 0 for none
	scoreScale, softCap float64 // likewise
	activate            setting.Activation
}

func (b *llamaBlock) Forward(s *tensor.Scope, x *tensor.Tensor, p *Pass) *tensor.Tensor {
	x = p.Trim(x.Add(normalized(s, b.AttendedNorm, b.attend(s, x, p))))
	return x.Add(normalized(s, b.FedNorm, b.feed(s, x, p)))
}

// normalized applies a norm that may be nil.
func normalized(s *tensor.Scope, norm *nn.RMSNorm, x *tensor.Tensor) *tensor.Tensor {
	if norm == nil {
		return x
	}
	return norm.Forward(s, x)
}

func (b *llamaBlock) attend(s *tensor.Scope, x *tensor.Tensor, p *Pass) *tensor.Tensor {
	var q, k, v *tensor.Tensor
	if project := p.Normalize(s, b.AttendNorm, x); b.QKV != nil {
		qkv := splitHeads(project(b.QKV), b.heads+2*b.keyHeads).Split(1, b.heads, b.keyHeads, b.keyHeads)
		q, k, v = qkv[0], qkv[1], qkv[2]
	} else {
		q, k, v = splitHeads(project(b.Q), b.heads), splitHeads(project(b.K), b.keyHeads), splitHeads(project(b.V), b.keyHeads)
	}
	q, k = normalized(s, b.QNorm, q), normalized(s, b.KNorm, k)
	q, k = b.Rotary.Forward(s, q, p.Positions()), b.Rotary.Forward(s, k, p.Positions())

	var opts []nn.AttentionOption
	if b.window != 0 {
		opts = append(opts, nn.SlidingWindow(b.window))
	}
	if b.scoreScale != 0 {
		opts = append(opts, nn.ScoreScale(b.scoreScale))
	}
	if b.softCap != 0 {
		opts = append(opts, nn.SoftCap(b.softCap))
	}
	return b.Out.Forward(s, joinHeads(p.Attend(s, q, k, v, opts...)))
}

func (b *llamaBlock) feed(s *tensor.Scope, x *tensor.Tensor, p *Pass) *tensor.Tensor {
	if b.Router != nil {
		return b.feedExperts(s, b.FeedNorm.Forward(s, x))
	}
	return b.Down.Forward(s, b.gated(p.Normalize(s, b.FeedNorm, x)))
}

// gated returns the input of Down, given a function that runs a layer on the feed-forward layers' input.
func (b *llamaBlock) gated(project func(*Projection) *tensor.Tensor) *tensor.Tensor {
	if b.GateUp != nil {
		halves := project(b.GateUp).Chunk(2, 2)
		return b.activate(halves[0]).Mul(halves[1])
	}
	return b.activate(project(b.Gate)).Mul(project(b.Up))
}

// load checks what a family has chosen, and makes the model.
func (c *llamaConfig) load(l *Loader) (*LM, error) {
	if err := c.checkChoices(); err != nil {
		return nil, err
	}
	length := c.rope.maxLength(c.HeadWidth)
	if l.longContext = max(length, c.Positions); l.contextLength > 0 {
		length = min(length, l.contextLength)
	}
	rotary := l.rotary(&c.rope, c.HeadWidth, length)
	slidingRotary := rotary
	if c.slidingRope != nil {
		slidingRotary = l.rotary(c.slidingRope, c.HeadWidth, length)
	}
	tokens, output := l.Vocabulary("embed_tokens", c.Vocabulary, c.Width, c.Tied)
	output.SoftCap = c.logitCap
	m := &llama{
		Tokens: tokens, Norm: c.norm(l, "norm", c.Width), tokenScale: c.tokenScale,
		sizes: DecoderSizes{MaxLength: length, Layers: c.Layers, KeyHeads: c.keyHeads(), HeadWidth: c.HeadWidth},
	}
	for i := range c.Layers {
		b := &llamaBlock{
			Rotary: rotary, heads: c.Heads, keyHeads: c.keyHeads(),
			scoreScale: c.scoreScale, softCap: c.scoreCap, activate: setting.Activations[c.Activation],
		}
		if c.slides(i) {
			b.Rotary = slidingRotary
			if *c.Window < length {
				b.window = *c.Window
			}
		}
		at := fmt.Sprintf("layers.%d.", i)
		c.loadNorms(l, at, b)
		c.loadAttention(l, at+"self_attn.", b)
		if c.experts.inLayer(i) {
			c.experts.load(l, at+"mlp.", c.Width, b)
		} else {
			c.loadFeed(l, at+"mlp.", b)
		}
		m.Blocks = append(m.Blocks, b)
	}
	return &LM{Decoder: m, Output: output}, nil
}

func (c *llamaConfig) norm(l *Loader, name string, width int) *nn.RMSNorm {
	norm := l.RMSNorm(name, width, c.Epsilon)
	if c.normsFromZero {
		l.addOne(norm)
	}
	return norm
}

func (c *llamaConfig) loadNorms(l *Loader, at string, b *llamaBlock) {
	norm := func(name string) *nn.RMSNorm { return c.norm(l, at+name+"_layernorm", c.Width) }
	if b.AttendNorm = norm("input"); c.resultNorms {
		b.AttendedNorm, b.FeedNorm, b.FedNorm = norm("post_attention"), norm("pre_feedforward"), norm("post_feedforward")
	} else {
		b.FeedNorm = norm("post_attention")
	}
}

func (c *llamaConfig) loadAttention(l *Loader, at string, b *llamaBlock) {
	queries, keys := c.Heads*c.HeadWidth, c.keyHeads()*c.HeadWidth
	layer := func(name string, out int) *Projection { return l.Linear(at+name, c.Width, out, c.qkvBias) }
	if c.fused {
		b.QKV = layer("qkv_proj", queries+2*keys)
	} else {
		b.Q, b.K, b.V = layer("q_proj", queries), layer("k_proj", keys), layer("v_proj", keys)
	}
	b.Out = l.Linear(at+"o_proj", queries, c.Width, c.outBias)
	if c.headNorms {
		b.QNorm, b.KNorm = c.norm(l, at+"q_norm", c.HeadWidth), c.norm(l, at+"k_norm", c.HeadWidth)
	}
	l.Skip(at + "rotary_emb.inv_freq") // in old files; it follows from the configuration
}

func (c *llamaConfig) loadFeed(l *Loader, at string, b *llamaBlock) {
	layer := func(name string, out int) *Projection { return l.Linear(at+name, c.Width, out, c.feedBias) }
	if c.fused {
		b.GateUp = layer("gate_up_proj", 2*c.FeedWidth)
	} else {
		b.Gate, b.Up = layer("gate_proj", c.FeedWidth), layer("up_proj", c.FeedWidth)
	}
	b.Down = l.Linear(at+"down_proj", c.FeedWidth, c.Width, c.feedBias)
}
