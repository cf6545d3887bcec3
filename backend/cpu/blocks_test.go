package cpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
)

// These tests compare the device with the oracle at sizes that span several
// tiles, blocks and tasks, which the conformance suite's mostly do not.

func whole(c *conformance.Case, shape ...int) *ir.Node { return c.Whole(ir.Float32, -3, 3, shape...) }

func TestLargeKernels(t *testing.T) {
	dev := open(t, 3)
	for name, build := range map[string]func(c *conformance.Case){
		"every transposition of a matmul": func(c *conformance.Case) {
			for _, s := range [][3]int{{530, 9, 20}, {11, 290, 270}, {110, 260, 13}, {1030, 11, 40}} {
				for _, a := range []*ir.Node{whole(c, s[0], s[1]), whole(c, s[1], s[0]).Swap(0, 1)} {
					bias := whole(c, 1, s[2])
					c.Want(a.MatMul(whole(c, s[1], s[2])), add(a.MatMul(whole(c, s[2], s[1]).Swap(0, 1)), bias))
				}
			}
		},
		"rows a page apart": func(c *conformance.Case) {
			c.Want(whole(c, 19, 1024).Slice(1, 3, 1, 20).MatMul(whole(c, 20, 530)))
		},
		"few rows by weights of each width": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Float32, ir.Float16, ir.BFloat16, ir.Uint8} {
				w := func(shape ...int) *ir.Node { return c.Whole(dt, 0, 3, shape...).Cast(ir.Float32) }
				c.Want(whole(c, 1, 100).MatMul(w(300, 100).Swap(0, 1)), whole(c, 3, 4200).MatMul(w(4200, 9)),
					w(70, 40).MatMul(whole(c, 40, 2)), whole(c, 20, 40).MatMul(w(70, 40).Swap(0, 1)))
			}
		},
		"an epilogue that overwrites the result": func(c *conformance.Case) {
			matmul := func() *ir.Node { return whole(c, 60, 20).MatMul(whole(c, 20, 50)) }
			x, y, z := matmul(), matmul(), matmul()
			always := c.Whole(ir.Bool, 1, 1).Broadcast(z.Shape)
			c.Want(times(x, 2), mul(x, x), times(y, 3), y, times(z, 2), ir.Apply(ir.Where, always, z, whole(c, 60, 50)))
		},
		"a long K": func(c *conformance.Case) {
			c.Want(times(whole(c, 2, 10, 2500).MatMul(whole(c, 2, 2500, 9)), 2), whole(c, 1, 40000).MatMul(whole(c, 40000, 1)),
				c.Whole(ir.Int64, -1e9, 1e9, 3, 2500).MatMul(c.Whole(ir.Int64, -1e9, 1e9, 2500, 4)))
		},
		"a weight's gradient, in halves": func(c *conformance.Case) {
			c.Want(add(whole(c, 1030, 95).Swap(0, 1).MatMul(whole(c, 1030, 90)), whole(c, 1, 90)))
		},
		"batches of small matmuls": func(c *conformance.Case) {
			c.Want(whole(c, 500, 3, 4).MatMul(whole(c, 500, 4, 5)),
				whole(c, 6, 9, 5, 8).Swap(1, 2).MatMul(whole(c, 6, 1, 8, 20).Broadcast(ir.Shape{6, 5, 8, 20})).Swap(1, 2))
		},
		"convolutions": func(c *conformance.Case) {
			for _, s := range [][2]int{{17, 1}, {17, 2}, {4, 1}} {
				patches := unfold(whole(c, 3, 4, s[0], s[0]), 3, s[1])
				n := patches.Shape[1]
				c.Want(whole(c, 10, 36).MatMul(patches).Reshape(10, 3, n/3).Swap(0, 1), whole(c, 10, n).MatMul(patches.Swap(0, 1)))
			}
		},
		"convolutions whose blocks start within a window and within a row": func(c *conformance.Case) {
			for step := 1; step <= 2; step++ {
				size := 2*step + 1
				c.Want(whole(c, 20, 31*size*size).MatMul(unfold(whole(c, 1, 31, 37, 35), size, step)))
			}
			c.Want(whole(c, 20, 300).MatMul(whole(c, 60, 700).Window(1, 5, 1, 3).Swap(1, 2).Reshape(300, 688)))
		},
		"a thin border around a computation": func(c *conformance.Case) {
			x := whole(c, 30, 20, 21)
			c.Want(add(x, whole(c, 30, 1, 1)).Pad(1, 1, 2).Pad(2, 2, 1), times(x, 2).Concat(2, whole(c, 30, 20, 1)))
		},
		"max pooling": func(c *conformance.Case) {
			for step := 1; step <= 2; step++ {
				c.Want(times(whole(c, 12, 30, 31).Window(1, 3, step, 1).Window(2, 3, step, 1).Reduce(ir.ReduceMax, 3, 4), 2))
			}
		},
		"updates after a matmul and a sum": func(c *conformance.Case) {
			c.Rel, c.Abs = 1e-6, 1e-6
			adamW(c, whole(c, 20, 70).Swap(0, 1).MatMul(whole(c, 20, 300)), 0)
			adamW(c, whole(c, 200, 300).Reduce(ir.ReduceSum, 0), 0)
		},
		"an update that its guard stops": func(c *conformance.Case) {
			adamW(c, whole(c, 70, 20).MatMul(whole(c, 20, 50)), 1)
		},
		"reductions": func(c *conformance.Case) {
			x := c.Whole(ir.Int64, -1e9, 1e9, 900, 40)
			c.Want(whole(c, 2, 70000).Reduce(ir.ReduceSum, 1), whole(c, 300, 270).Reduce(ir.ReduceMin, 0),
				x.Reduce(ir.ReduceSum, 0), x.Cast(ir.Float32).Reduce(ir.ReduceMax, 0),
				whole(c, 20, 16, 16).Window(1, 2, 2, 1).Window(2, 2, 2, 1).Reduce(ir.ReduceMax, 3, 4))
		},
		"norms": func(c *conformance.Case) {
			c.Rel, c.Abs = 1e-5, 1e-5
			c.Want(layerNorm(c.Normal(600, 5)), layerNorm(c.Normal(100, 96)), layerNorm(c.Normal(2, 9000)))
		},
		"scans and sorts": func(c *conformance.Case) {
			x, big := c.Whole(ir.Float32, -99, 99, 150, 40), c.Whole(ir.Int64, -1e9, 1e9, 2, 1500)
			c.Want(x.CumSum(0), x.ArgSort(0, true), x.ArgSort(1, false), mul(big, c.Whole(ir.Int64, -1e9, 1e9, 2, 1500)).ArgSort(1, true))
		},
		"gathers and scatters": func(c *conformance.Case) {
			table, picks := whole(c, 30, 300), c.Whole(ir.Int32, -2, 301, 30, 1200)
			rows := c.Whole(ir.Int32, 0, 29, 90, 1).Broadcast(ir.Shape{90, 300})
			c.Want(table.Gather(0, rows), table.ScatterAdd(0, rows, whole(c, 90, 300)),
				table.Gather(1, picks), table.ScatterAdd(1, picks, whole(c, 30, 1200)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := conformance.NewCase(1)
			build(c)
			c.Check(t, dev)
		})
	}
}

func TestMatMulAgreesWithGonum(t *testing.T) {
	const m, k, n = 533, 601, 290
	c := conformance.NewCase(1)
	c.Want(c.Normal(k, m).Swap(0, 1).MatMul(c.Normal(k, n)))
	operands := make([][]float64, 2)
	for i, values := range c.Values {
		for _, v := range values {
			operands[i] = append(operands[i], float64(v.Float()))
		}
	}
	var want mat.Dense
	want.Mul(mat.NewDense(k, m, operands[0]).T(), mat.NewDense(k, n, operands[1]))

	got, worst := capture(t, open(t, 3), c).replay(t)[0].Host, 0.0
	for i, x := range want.RawMatrix().Data {
		worst = max(worst, math.Abs(x-float64(ir.Float32.At(got, i).Float())))
	}
	assert.Less(t, worst, 1e-4) // the elements are about 25
}

func TestAttentionInBlocks(t *testing.T) {
	dev := open(t, 3)
	for name, a := range map[string]attention{
		"several bands and blocks": {batch: 1, heads: 1, keyHeads: 1, queries: 150, keys: 400, width: 5, valueWidth: 3},
		"causal, grouped":          {batch: 2, heads: 2, keyHeads: 1, queries: 50, keys: 280, width: 4, causal: true, offset: 220, unwritten: 15},
		"queries before all keys":  {batch: 1, heads: 1, keyHeads: 1, queries: 40, keys: 40, width: 20, causal: true, offset: -30},
		"no keys written":          {batch: 1, heads: 2, keyHeads: 2, queries: 9, keys: 7, width: 4, unwritten: 7},
		"masked":                   {batch: 1, heads: 4, keyHeads: 2, queries: 12, keys: 270, width: 4, masked: true, causal: true, offset: 250},
		"decoding":                 {batch: 2, heads: 6, keyHeads: 2, queries: 1, keys: 900, width: 16, unwritten: 300},
		"decoding, masked":         {batch: 1, heads: 2, keyHeads: 1, queries: 3, keys: 530, width: 4, masked: true, causal: true, offset: 510},
		"a negative scale":         {batch: 1, heads: 1, keyHeads: 1, queries: 20, keys: 20, width: 4, scale: -0.5},
	} {
		t.Run(name, func(t *testing.T) {
			c := conformance.NewCase(1)
			c.Rel, c.Abs = 1e-4, 2e-5
			attend(c, a)
			c.Check(t, dev)
		})
	}
}

func TestRandomViews(t *testing.T) {
	dev := open(t, 3)
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c, rng := conformance.NewCase(seed), rand.New(rand.NewPCG(seed, 2))
			shape := [][]int{{70, 40, 2}, {3, 50, 48}, {5, 2, 1100}, {900, 3, 3}, {20, 20, 20}}[seed%5]
			x := c.Whole([]ir.DType{ir.Float32, ir.Float32, ir.Int64, ir.BFloat16}[seed%4], -3, 3, shape...)
			for step := 0; step < 4 && x.Len() < 20000; step++ {
				x = randomView(c, rng, x)
			}
			x = x.Cast(ir.Float32)
			switch last := len(x.Shape) - 1; rng.IntN(4) {
			case 0:
				x = x.Reduce(ir.ReduceSum, rng.IntN(last+1))
			case 1:
				x = x.Reshape(x.Len()/x.Shape[last], x.Shape[last]).MatMul(whole(c, x.Shape[last], 1+rng.IntN(20)))
			}
			c.Want(x)
			c.Check(t, dev)
		})
	}
}

func randomView(c *conformance.Case, rng *rand.Rand, x *ir.Node) *ir.Node {
	axis := rng.IntN(len(x.Shape))
	size := x.Shape[axis]
	part := 1 + rng.IntN(size)
	switch rng.IntN(8) {
	case 0:
		return x.Permute(rng.Perm(len(x.Shape))...)
	case 1:
		return x.Slice(axis, size-1, -1, size)
	case 2:
		return x.Slice(axis, 0, 2, (size+1)/2)
	case 3:
		return x.Pad(axis, part, rng.IntN(3))
	case 4:
		return x.Window(axis, min(size, 3), 1+rng.IntN(2), 1)
	case 5:
		return ir.Apply(ir.Neg, x.Slice(axis, size-part, 1, part)).Concat(axis, x)
	case 6:
		return x.Concat(axis, c.Whole(x.DType, -3, 3, x.Shape.With(axis, part)...))
	}
	return add(x, c.Whole(x.DType, -3, 3, x.Shape.With(axis, 1)...))
}
