package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(
		Row{
			Name: "RotaryEmbedding", Since: 23, Inputs: 4, Attrs: Attrs{"interleaved": Int, "num_heads": Int, "rotary_embedding_dim": Int},
			Run: func(c *Call) *tensor.Tensor {
				return rotaryEmbedding(c, c.Int("num_heads", 0), rotationAt(c.In(1), c.In(2), c.Optional(3)))
			},
		},
		Row{
			Domain: Microsoft, Name: "RotaryEmbedding", Since: 1, Inputs: 4, Run: contribRotary,
			Attrs: Attrs{"interleaved": Int, "num_heads": Int, "rotary_embedding_dim": Int, "scale": Float, "is_packed_batching": Int},
			Check: func(n *Node) {
				if refuseFlags(n, "is_packed_batching"); n.Float("scale", 1) != 1 {
					n.Refuse("scale %v is not supported", n.Float("scale", 1))
				}
			},
		},
	)
}

// rotation is the cosines and sines of some tokens' angles, each [batch or 1, length, pairs].
type rotation struct{ cos, sin *tensor.Tensor }

// rotationAt looks positions up in tables. If they are nil, the tables already have a row for each token.
func rotationAt(cos, sin, positions *tensor.Tensor) rotation {
	if positions == nil {
		return rotation{cos, sin}
	}
	return rotation{cos.Take(0, positions), sin.Take(0, positions)}
}

// positionsFrom returns [sequences, length], counting from a start for each sequence.
func positionsFrom(starts *tensor.Tensor, length int) *tensor.Tensor {
	return starts.Reshape(starts.Len(), 1).Add(tensor.Arange(length).Cast(starts.DType()))
}

// turn rotates the first elements of each head of x [batch, heads, length, width]. A pair is
// two neighbours if they are interleaved, and otherwise an element of each half.
func (r rotation) turn(c *Call, x *tensor.Tensor, interleaved bool) *tensor.Tensor {
	batch, heads, length, width := x.Dim(0), x.Dim(1), x.Dim(2), x.Dim(3)
	if r.cos.Rank() != 3 || 2*r.cos.Dim(2) > width {
		c.Failf("the tokens' cosines are %v; they must be [%d, %d, at most %d]", r.cos.Shape(), batch, length, width/2)
	}
	// With the heads inside the length, as projections lay them out, this is one kernel.
	half, pairAxis := r.cos.Dim(2), 3
	shape := []int{batch, length, heads, 2, half}
	if interleaved {
		shape[3], shape[4], pairAxis = half, 2, 4
	}
	spread := func(t *tensor.Tensor) *tensor.Tensor {
		return t.Cast(tensor.Float32).BroadcastTo(batch, length, half).Unsqueeze(2).Unsqueeze(pairAxis)
	}
	x = x.Transpose(1, 2)
	pairs := x.Slice(3, 0, 2*half).Cast(tensor.Float32).Reshape(shape...)
	signs := alongAxis(tensor.Arange(2).Scale(2).AddScalar(-1).Cast(tensor.Float32), pairAxis, 5)
	y := pairs.Mul(spread(r.cos)).Add(pairs.Flip(pairAxis).Mul(signs).Mul(spread(r.sin))).Cast(x.DType()).Flatten(3)
	if 2*half < width {
		y = tensor.Concat(3, y, x.Slice(3, 2*half, width))
	}
	return y.Transpose(1, 2)
}

func rotaryEmbedding(c *Call, heads int, r rotation) *tensor.Tensor {
	x, width := splitHeads(c, c.In(0), heads), c.Int("rotary_embedding_dim", 0)
	if width == 0 {
		width = x.Dim(3)
	}
	if width != 2*r.cos.Dim(-1) {
		c.Failf("%d elements of each head are rotated, but the tables are for %d", width, 2*r.cos.Dim(-1))
	}
	if x = r.turn(c, x, c.Flag("interleaved", false)); c.In(0).Rank() == 3 {
		return joinHeads(x)
	}
	return x
}

func contribRotary(c *Call) *tensor.Tensor {
	x, positions, heads := c.In(0), c.In(1), c.Int("num_heads", 0)
	if heads == 0 && c.Int("rotary_embedding_dim", 0) == 0 {
		heads = x.Dim(-1) / max(2*c.In(2).Dim(-1), 1)
	}
	if positions.Len() == 1 && positions.Rank() < 2 {
		positions = positionsFrom(positions, x.Dim(-2))
	}
	return rotaryEmbedding(c, heads, rotationAt(c.In(2), c.In(3), positions))
}
