package kernels

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/conformance"
)

func TestRoundingToBlocksIsOneRoutine(t *testing.T) {
	for _, shape := range [][]int{{1, 32}, {1, 576}, {3, 5, 64}} {
		c := conformance.NewCase(1)
		c.Want(ir.NewIntegerMatMul(ir.Apply(ir.Exp, c.Normal(shape...)).Reshape(ir.Shape(shape).Len()/32, 32).RoundToBlocks(), c.Quantized(8, 4, 32)))
		p, err := graph.Build(&c.Graph, plan.Options{Target: plan.Target{MaxOperands: 64, MaxValues: 256, MaxRow: MaxRow, Align: 64, MaxChunk: 1 << 30}})
		require.NoError(t, err)
		k := p.Steps[len(p.Steps)-2].Kernel
		assert.IsType(t, &rounding{}, NewTeam(1).Compile(k), "%v", k)
	}
}
