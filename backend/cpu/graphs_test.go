package cpu_test

import (
	"cmp"
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
)

// The graphs that tests and benchmarks share.

func add(x, y *ir.Node) *ir.Node { return ir.Apply(ir.Add, x, y.Broadcast(x.Shape)) }
func sub(x, y *ir.Node) *ir.Node { return ir.Apply(ir.Sub, x, y.Broadcast(x.Shape)) }
func mul(x, y *ir.Node) *ir.Node { return ir.Apply(ir.Mul, x, y.Broadcast(x.Shape)) }
func div(x, y *ir.Node) *ir.Node { return ir.Apply(ir.Div, x, y.Broadcast(x.Shape)) }

func times(x *ir.Node, by float64) *ir.Node { return mul(x, x.Like(by)) }

func layerNorm(x *ir.Node) *ir.Node {
	mean := func(x *ir.Node) *ir.Node { return times(x.Reduce(ir.ReduceSum, 1), 1/float64(x.Shape[1])) }
	x = sub(x, mean(x))
	variance := mean(mul(x, x))
	return div(x, ir.Apply(ir.Sqrt, add(variance, variance.Like(1e-5))))
}

// adamW updates new weights and moments by a gradient, unless index is not 0.
func adamW(c *conformance.Case, g *ir.Node, index int) {
	w, m, v := c.Normal(g.Shape...), c.Normal(g.Shape...), c.Whole(ir.Float32, 1, 2, g.Shape...)
	rate := c.Normal().Broadcast(g.Shape)
	nextM, nextV := add(times(m, 0.9), times(g, 0.1)), add(times(v, 0.99), times(mul(g, g), 0.01))
	step := div(mul(nextM, rate), add(ir.Apply(ir.Sqrt, nextV), v.Like(1e-8)))
	c.Write(m, nextM)
	c.Write(v, nextV)
	c.Write(w, sub(times(w, 0.999), step))
	c.Want(c.Whole(ir.Int32, index, index).Check(1, nil))
}

// unfold returns the size×size patches of images, one in each column.
func unfold(x *ir.Node, size, step int) *ir.Node {
	p := x.Pad(2, size/2, size/2).Pad(3, size/2, size/2).Window(2, size, step, 1).Window(3, size, step, 1)
	return p.Permute(1, 4, 5, 0, 2, 3).Reshape(x.Shape[1]*size*size, x.Shape[0]*p.Shape[2]*p.Shape[3])
}

type attention struct {
	batch, heads, keyHeads, queries, keys int
	width, valueWidth                     int // the second is the first unless set
	scale                                 float32
	causal                                bool
	offset                                int
	unwritten                             int  // keys at the end that KeyLen hides, and that hold NaN
	masked                                bool // at random, with every fifth key NaN and hidden, and the first query blind
	forward                               bool // alone
	half                                  bool // the keys and values are stored as Float16
}

func attend(c *conformance.Case, s attention) {
	s.valueWidth = cmp.Or(s.valueWidth, s.width)
	first := len(c.Values)
	a := ir.AttentionArgs{
		K:           c.Normal(s.batch, s.keyHeads, s.keys, s.width),
		V:           c.Normal(s.batch, s.keyHeads, s.keys, s.valueWidth),
		Q:           c.Normal(s.batch, s.queries, s.heads, s.width).Swap(1, 2),
		KeyLen:      c.Whole(ir.Int32, s.keys-s.unwritten, s.keys-s.unwritten, s.batch),
		QueryOffset: c.Whole(ir.Int32, s.offset, s.offset, s.batch),
		Scale:       cmp.Or(s.scale, 0.25),
		Causal:      s.causal,
	}
	if s.half {
		a.K, a.V = c.Whole(ir.Float16, -1, 1, a.K.Shape...), c.Whole(ir.Float16, -1, 1, a.V.Shape...)
	}
	hidden := func(key int) bool { return key >= s.keys-s.unwritten || s.masked && key%5 == 2 }
	for i, width := range []int{s.width, s.valueWidth} {
		for j := range c.Values[first+i] {
			if hidden(j / width % s.keys) {
				c.Values[first+i][j] = ir.Float32.Scalar(math.NaN())
			}
		}
	}
	if s.masked {
		a.Mask = c.Whole(ir.Bool, 0, 1, s.batch, s.heads, s.queries, s.keys)
		mask := c.Values[len(c.Values)-1]
		for j := range mask {
			if j < s.keys || hidden(j%s.keys) {
				mask[j] = 0
			}
		}
	}
	out, logSumExp := ir.NewAttention(a)
	c.Want(out, logSumExp)
	if !s.forward {
		c.Want(ir.NewAttentionGrad(a, out, logSumExp, c.Normal(out.Shape...))...)
	}
}
