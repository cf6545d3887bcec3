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
	"github.com/reprise/reprise/internal/test/conformance"
)

func TestAMatMulIsRoundedOnlyWhereTheTargetGains(t *testing.T) {
	for name, tc := range map[string]struct {
		rounding      ir.Rounding
		rows          int
		minK          int
		gains         bool
		integer, half bool
	}{
		"decode":                      {rounding: ir.ToBlocks, rows: 1, gains: true, integer: true},
		"prefill":                     {rounding: ir.ToBlocks, rows: 40, gains: true, integer: true},
		"a small layer in decode":     {rounding: ir.ToBlocks, rows: 1, minK: 65, gains: true},
		"a small layer in a batch":    {rounding: ir.ToBlocks, rows: 16, minK: 65, gains: true},
		"a small layer in prefill":    {rounding: ir.ToBlocks, rows: 17, minK: 65, gains: true, integer: true},
		"a layer just large enough":   {rounding: ir.ToBlocks, rows: 1, minK: 64, gains: true, integer: true},
		"no integer dots":             {rounding: ir.ToBlocks, rows: 40},
		"two terms":                   {rounding: ir.ToTwoTerms, rows: 8, gains: true, integer: true},
		"too many rows for two terms": {rounding: ir.ToTwoTerms, rows: 9, gains: true},
		"floats on matrix units":      {rounding: ir.ToFloat16, rows: 17, gains: true, half: true},
		"floats in decode":            {rounding: ir.ToFloat16, rows: 16, gains: true},
		"floats without matrix units": {rounding: ir.ToFloat16, rows: 17},
	} {
		c := conformance.NewCase(1)
		w := c.Normal(10, 64)
		if tc.rounding != ir.ToFloat16 {
			w = c.Quantized(4, 10, 64)
		}
		c.Want(c.Normal(tc.rows, 64).RoundedMatMul(w.Swap(0, 1), tc.rounding))
		target := plan.Target{MaxOperands: 8, MaxValues: 96, MaxRow: 1024, Align: 64, MaxChunk: 1 << 20, IntegerMatMul: tc.gains, HalfMatMul: tc.gains}
		target.MinRoundedK, target.TwoTermRows = tc.minK, 8
		p, err := graph.Build(&c.Graph, plan.Options{Target: target, Verify: true})
		require.NoError(t, err, name)
		k := p.Steps[slices.IndexFunc(p.Steps, func(s plan.Step) bool { return s.Kernel.Kind == kernel.MatMul })].Kernel
		assert.Equal(t, []bool{tc.integer, tc.half}, []bool{k.Integer, k.Half}, name)
	}
}
