package graph_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
)

func TestRoundingIsOneKernelAndItsMatMulIsMarked(t *testing.T) {
	for operands, integer := range map[int]bool{8: true, 4: false} {
		c := conformance.NewCase(1)
		c.Want(ir.NewIntegerMatMul(c.Normal(17, 64).RoundToBlocks(), c.Quantized(4, 10, 64)))
		target := plan.Target{MaxOperands: operands, MaxValues: 96, MaxRow: 1024, Align: 64, MaxChunk: 1 << 20}
		p, err := graph.Build(&c.Graph, plan.Options{Target: target, Verify: true})
		require.NoError(t, err)
		assert.Equal(t, integer, p.Steps[len(p.Steps)-1].Kernel.Integer)
		if integer {
			assert.Len(t, p.Steps, 2)
		}
	}
}

func TestQuantizedOperandsReachTheBackendAsOneValue(t *testing.T) {
	for name, tc := range map[string]struct {
		operand func(w *ir.Node) *ir.Node
		along   []kernel.Role
	}{
		"a layer":            {func(w *ir.Node) *ir.Node { return w.Swap(0, 1) }, []kernel.Role{kernel.K}},
		"its gradient":       {func(w *ir.Node) *ir.Node { return w }, []kernel.Role{kernel.Col}},
		"blocks cut in half": {func(w *ir.Node) *ir.Node { return w.Slice(1, 16, 1, 32).Swap(0, 1) }, nil},
		"padding":            {func(w *ir.Node) *ir.Node { return w.Pad(0, 1, 0) }, nil},
	} {
		for _, unfused := range []bool{false, true} {
			c := conformance.NewCase(1)
			w := tc.operand(c.Quantized(4, 10, 64))
			c.Want(c.Normal(3, w.Shape[0]).MatMul(w))
			target := plan.Target{MaxOperands: 8, MaxValues: 96, MaxRow: 1024, Align: 64, MaxChunk: 1 << 20}
			p, err := graph.Build(&c.Graph, plan.Options{Target: target, Unfused: unfused, Verify: true})
			require.NoError(t, err)
			require.Len(t, p.Steps, 1, name)

			k := p.Steps[0].Kernel
			at := slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.Dequantize })
			require.GreaterOrEqual(t, at, 0, name)
			q := &k.Values[at]
			assert.Same(t, quant.Int4, q.Weights.Format, name)
			assert.Equal(t, []ir.DType{ir.Int32, ir.BFloat16}, []ir.DType{k.Operands[q.Planes()[0]].DType, k.Operands[q.Planes()[1]].DType}, name)
			var along []kernel.Role
			for _, role := range []kernel.Role{kernel.Row, kernel.Col, kernel.K} {
				if k.BlocksAlong(q, role) {
					along = append(along, role)
				}
			}
			assert.Equal(t, tc.along, along, name)
		}
	}
}

func TestPickedExpertsAreMultipliedAsIntegers(t *testing.T) {
	for operands, integer := range map[int]bool{6: true, 5: false} { // the indices are one more
		c := conformance.NewCase(1)
		experts := c.Quantized(4, 4*10, 64).Reshape(4, 10, 64).PickMatrices(c.Normal(3).Cast(ir.Int32))
		c.Want(c.Normal(3, 2, 64).RoundedMatMul(experts.Swap(1, 2), ir.ToBlocks))
		target := plan.Target{MaxOperands: operands, MaxValues: 96, MaxRow: 1024, Align: 64, MaxChunk: 1 << 20, IntegerMatMul: true}
		p, err := graph.Build(&c.Graph, plan.Options{Target: target, Verify: true})
		require.NoError(t, err)
		assert.Equal(t, integer, p.Steps[len(p.Steps)-1].Kernel.Integer)
	}
}
