package graph_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/conformance"
)

func TestRoundingIsOneKernelAndItsProductIsMarked(t *testing.T) {
	for operands, integer := range map[int]bool{8: true, 4: false} {
		c := conformance.NewCase(1)
		c.Want(ir.NewIntegerProduct(c.Normal(17, 64).RoundToBlocks(), c.Quantized(4, 10, 64)))
		target := plan.Target{MaxOperands: operands, MaxValues: 96, MaxRow: 1024, Align: 64, MaxChunk: 1 << 20}
		p, err := graph.Build(&c.Graph, plan.Options{Target: target, Verify: true})
		require.NoError(t, err)
		assert.Equal(t, integer, p.Steps[len(p.Steps)-1].Kernel.Integer)
		if integer {
			assert.Len(t, p.Steps, 2)
		}
	}
}

// Results are right whether or not a backend recognises its factor; only speed would tell.
func TestBackendsCanRecogniseQuantizedFactors(t *testing.T) {
	for name, tc := range map[string]struct {
		factor func(w *ir.Node) *ir.Node
		along  []kernel.Role
		affine bool
	}{
		"a layer":            {func(w *ir.Node) *ir.Node { return w.Swap(0, 1) }, []kernel.Role{kernel.K}, true},
		"its gradient":       {func(w *ir.Node) *ir.Node { return w }, []kernel.Role{kernel.Col}, true},
		"blocks cut in half": {func(w *ir.Node) *ir.Node { return w.Slice(1, 16, 1, 32).Swap(0, 1) }, nil, true},
		"padding":            {func(w *ir.Node) *ir.Node { return w.Pad(0, 1, 0) }, nil, false},
	} {
		for _, unfused := range []bool{false, true} {
			c := conformance.NewCase(1)
			w := tc.factor(c.Quantized(4, 10, 64))
			c.Want(c.Normal(3, w.Shape[0]).MatMul(w))
			target := plan.Target{MaxOperands: 8, MaxValues: 96, MaxRow: 1024, Align: 64, MaxChunk: 1 << 20}
			p, err := graph.Build(&c.Graph, plan.Options{Target: target, Unfused: unfused, Verify: true})
			require.NoError(t, err)
			require.Len(t, p.Steps, 1, name)

			k := p.Steps[0].Kernel
			q, ok := k.Quantized(k.Values[k.Stores[0].Value].Args[1])
			require.Equal(t, tc.affine, ok, name)
			if !ok {
				continue
			}
			assert.Equal(t, []any{4, ir.Int32, ir.BFloat16}, []any{q.Bits, k.Operands[q.Words].DType, k.Operands[q.Scales].DType}, name)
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
