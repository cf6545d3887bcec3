package graph

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
)

// round gives each matmul that allows it the device's fastest arithmetic. The
// choice follows from the target and the sizes alone, so a recomputation makes the same.
// It is the same for 1 to ir.FewRows rows, so a row has the same bits in such a batch as alone.
func round(p *planner) error {
	if !p.has(func(n *ir.Node) bool { return n.Op == ir.MatMul && n.Rounding() != ir.NoRounding }) {
		return nil
	}
	p.rewrite(func(n *ir.Node) *ir.Node {
		if n.Op != ir.MatMul || n.Rounding() == ir.NoRounding {
			return n
		}
		x, w, target := n.In[0], n.In[1], p.opts.Target
		rows, k := x.Shape[len(x.Shape)-2], x.Shape[len(x.Shape)-1]
		integers := target.IntegerMatMul && k%quant.MinBlock == 0 && (rows > ir.FewRows || k >= target.MinRoundedK)
		switch {
		case n.Len() == 0 || x.Len() == 0:
		case n.Rounding() == ir.ToBlocks && integers:
			return blockMatMul(x, w)
		case n.Rounding() == ir.ToTwoTerms && integers && rows <= target.TwoTermRows:
			return twoTermMatMul(x, w)
		case n.Rounding() == ir.ToFloat16 && target.HalfMatMul && rows > ir.FewRows:
			return scaledHalfMatMul(x, w)
		}
		return x.MatMul(w)
	})
	return nil
}

// blockMatMul rounds x to blocks of bytes, and multiplies integers if w is quantised along K.
func blockMatMul(x, w *ir.Node) *ir.Node {
	if last := len(w.Shape) - 1; w.Op == ir.Permute && w.Permutation()[last-1] == last && w.In[0].WeightsFormat() != nil {
		return ir.NewIntegerMatMul(x.RoundToBlocks(), w.In[0])
	}
	return x.RoundToBlocks().MatMul(w)
}

// twoTermMatMul also multiplies what rounding x loses. That is more rows of the
// same matmul, so the weights are still read once.
func twoTermMatMul(x, w *ir.Node) *ir.Node {
	axis := len(x.Shape) - 2
	rows := x.Shape[axis]
	y := blockMatMul(x.Concat(axis, ir.Apply(ir.Sub, x, x.RoundToBlocks())), w)
	return ir.Apply(ir.Add, y.Slice(axis, 0, 1, rows), y.Slice(axis, rows, 1, rows))
}

// scaledHalfMatMul multiplies in float16, with each row of x scaled to fill that
// type's range. So no activation overflows, and none that matters underflows.
func scaledHalfMatMul(x, w *ir.Node) *ir.Node {
	const (
		greatest = 0x1p15   // of a scaled row
		least    = 0x1p-100 // of a scale, whose inverse must be finite
	)
	last := len(x.Shape) - 1
	peaks := ir.Apply(ir.Abs, x).Reduce(ir.ReduceMax, last)
	scales := ir.Apply(ir.Max, ir.Apply(ir.Mul, peaks, peaks.Like(1/greatest)), peaks.Like(least))
	y := ir.Apply(ir.Mul, x, ir.Apply(ir.Div, scales.Like(1), scales).Broadcast(x.Shape)).MatMul(w)
	y.SetHalfMatMul()
	return ir.Apply(ir.Mul, y, scales.Broadcast(y.Shape))
}
