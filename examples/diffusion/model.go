package main

import (
	"math"
	"math/rand/v2"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

const (
	patch   = 4 // pixels along the side of a token
	width   = 64
	heads   = 2
	depth   = 4
	waves   = 8 // frequencies that encode a time or a coordinate
	classes = len(fashionmnist.Classes)
	noClass = classes // the label of "any garment", which guidance steers away from
)

// DiT is a diffusion transformer (Peebles and Xie, "Scalable Diffusion Models
// with Transformers"). It cuts a picture into patches, a token each. The time and
// the class reach it only through the shifts, scales and gates of its blocks.
type DiT struct {
	Patch, Position, Time *nn.Linear
	Class                 *nn.Embedding
	Blocks                []*Block
	Modulation, Out       *nn.Linear

	// block is compiled once for each resolution. The weights are part of its
	// input, so a plan serves all of the blocks.
	block *engine.Func[blockInput, *tensor.Tensor]
}

type blockInput struct {
	Block *Block
	X, C  *tensor.Tensor
}

func newDiT(rng *rand.Rand, eng *engine.Engine, compileLimit int) *DiT {
	m := &DiT{
		Patch:      nn.NewLinear(rng, patch*patch, width),
		Position:   nn.NewLinear(rng, 4*waves, width),
		Time:       nn.NewLinear(rng, 2*waves, width),
		Class:      nn.NewEmbedding(rng, classes+1, width),
		Modulation: zeroLinear(width, 2*width),
		Out:        zeroLinear(width, patch*patch),
		block: engine.Compile(eng, func(s *tensor.Scope, in blockInput) *tensor.Tensor {
			return in.Block.Forward(s, in.X, in.C)
		}, engine.Name("block"), engine.CompileLimit(compileLimit)),
	}
	for range depth {
		m.Blocks = append(m.Blocks, &Block{
			Modulation: zeroLinear(width, 6*width),
			Attention:  nn.NewSelfAttention(rng, width, heads),
			Up:         nn.NewLinear(rng, width, 4*width),
			Down:       nn.NewLinear(rng, 4*width, width),
		})
	}
	return m
}

// Velocity predicts which way pictures [batch, side, side] are moving at times t [batch].
func (m *DiT) Velocity(s *tensor.Scope, pictures, t, labels *tensor.Tensor) *tensor.Tensor {
	n := pictures.Dim(1) / patch
	patches := pictures.Reshape(-1, n, patch, n, patch).Transpose(2, 3).Reshape(-1, n*n, patch*patch)
	x := m.Patch.Forward(s, patches).Add(m.Position.Forward(s, grid(n)))
	c := m.Time.Forward(s, fourier(t)).Add(m.Class.Forward(s, labels)).SiLU().Unsqueeze(1)

	for _, b := range m.Blocks {
		// Only x is kept. The gradient runs the block again, compiled or eagerly as it ran here.
		x = checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return m.block.Apply(s, blockInput{b, x, c}) })
	}

	p := m.Modulation.Forward(s, c).Chunk(-1, 2)
	patches = m.Out.Forward(s, modulate(s, x, p[0], p[1]))
	return patches.Reshape(-1, n, n, patch, patch).Transpose(2, 3).Reshape(pictures.Shape()...)
}

// Block is an adaLN-Zero block: its gates start at zero, so it starts as the identity.
type Block struct {
	Modulation *nn.Linear
	Attention  *nn.SelfAttention
	Up, Down   *nn.Linear
}

// Forward maps tokens x [batch, tokens, width] to the same, under a condition c [batch, 1, width].
func (b *Block) Forward(s *tensor.Scope, x, c *tensor.Tensor) *tensor.Tensor {
	p := b.Modulation.Forward(s, c).Chunk(-1, 6)
	shift1, scale1, gate1, shift2, scale2, gate2 := p[0], p[1], p[2], p[3], p[4], p[5]

	x = x.Add(gate1.Mul(b.Attention.Forward(s, modulate(s, x, shift1, scale1))))
	hidden := b.Up.Forward(s, modulate(s, x, shift2, scale2)).GELUTanh()
	return x.Add(gate2.Mul(b.Down.Forward(s, hidden)))
}

// modulate is adaptive layer norm: LN(x) · (1 + scale) + shift.
func modulate(s *tensor.Scope, x, shift, scale *tensor.Tensor) *tensor.Tensor {
	var norm nn.LayerNorm
	return norm.Forward(s, x).Mul(scale.AddScalar(1)).Add(shift)
}

func zeroLinear(in, out int) *nn.Linear {
	return &nn.Linear{Weight: tensor.NewParam(tensor.Zeros(out, in)), Bias: tensor.NewParam(tensor.Zeros(out))}
}

// fourier encodes each of some numbers from 0 to 1 as 2·waves sines and cosines.
func fourier(u *tensor.Tensor) *tensor.Tensor {
	angles := u.Unsqueeze(1).Mul(tensor.Linspace(math.Pi/2, waves*math.Pi/2, waves))
	return tensor.Concat(1, angles.Sin(), angles.Cos())
}

// grid encodes the centres of n×n patches. They are shares of the picture's side,
// so a place on a garment has the same code at every resolution.
func grid(n int) *tensor.Tensor {
	centres := fourier(tensor.Arange(n).Cast(tensor.Float32).AddScalar(0.5).DivScalar(float64(n)))
	return tensor.Concat(1, centres.Repeat(0, n), centres.Tile(0, n))
}
