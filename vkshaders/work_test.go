package vkshaders_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
)

// workOf returns the Work of each dispatch that computes some results on a GPU.
func workOf(t *testing.T, results ...*ir.Node) (work []float64) {
	g := &ir.Graph{Results: results}
	for _, n := range g.Nodes() {
		if n.Op == ir.Param {
			g.Params = append(g.Params, n)
		}
	}
	for _, d := range dispatches(t, g, gpu, false) {
		work = append(work, float64(d.Work))
	}
	return work
}

func operand(shape ...int) *ir.Node { return ir.NewParam(ir.Float32, shape) }

func TestAttentionsWorkIsItsArithmetic(t *testing.T) {
	t.Parallel()
	const heads, length, width = 16, 8192, 64
	const product = 2 * heads * length * length * width // the FLOPs of QKᵀ
	for causal, seen := range map[bool]float64{false: 1, true: 0.5} {
		a := ir.AttentionArgs{
			Q: operand(1, heads, length, width), K: operand(1, heads, length, width), V: operand(1, heads, length, width),
			KeyLen: ir.NewParam(ir.Int32, ir.Shape{1}), QueryOffset: ir.NewParam(ir.Int32, ir.Shape{1}), Scale: 1, Causal: causal,
		}
		out, logSumExp := ir.NewAttention(a)
		work := workOf(t, ir.NewAttentionGrad(a, out, logSumExp, operand(out.Shape...))...)
		// Forward: the scores and the output. Each backward pass: the scores, their
		// gradient, and then DQ, or else DK and DV.
		assert.InEpsilonSlice(t, []float64{2 * product * seen, 3 * product * seen, 4 * product * seen}, work, 0.02)
	}
}

func TestWorkCountsMemoryAndLatency(t *testing.T) {
	t.Parallel()
	const n = 1 << 24
	product := workOf(t, operand(4096, 4096).MatMul(operand(4096, 4096)))[0]
	assert.InEpsilon(t, float64(2<<36), product, 0.02)

	// A GPU does dozens of operations in the time that it takes to move a word.
	assert.Greater(t, workOf(t, ir.Apply(ir.Neg, operand(n)))[0], float64(2*20*n))

	// A row is one workgroup, so one takes as long as a few dozen.
	rows := func(n int) float64 { return workOf(t, operand(n, 1<<16).Reduce(ir.ReduceSum, 1))[0] }
	assert.InEpsilon(t, rows(32), rows(1), 0.01)
	assert.InEpsilon(t, 2*rows(128), rows(256), 0.01)
}
