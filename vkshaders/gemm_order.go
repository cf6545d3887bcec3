package vkshaders

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// gemmOrder is the order in which a matmul adds its terms. It follows from
// the extents, the type, Half, Integer and the device alone, and every tiling
// keeps to it.
//
// Ordinarily each output is one chain of multiply-adds along each part of K.
type gemmOrder struct {
	splitK

	// lanes, if above 1, is the number of chains for one output of a GEMV. K is dealt
	// to them in turn, laneRun terms at a time, and they are then added as a balanced tree.
	lanes int

	// matrix, if not zero, is the shape of the cooperative matrices that take the
	// terms, K at a time.
	matrix shader.MatrixShape

	// integer says that the chain adds one number for each block of quantised operands:
	// the exact sum of its terms, times the product of its scales.
	integer bool
}

const (
	// laneRun is the terms that a lane takes at once: whole words of weights of any width.
	laneRun = 8

	// maxThin is the most rows or columns of a GEMV.
	maxThin = 8

	// maxStep is a multiple of every tiling's step.
	maxStep = 32
)

// forceSplit is the Traits.Force that splits even the shortest K.
const forceSplit = "split"

// thin returns the lesser of a matmul's rows and columns.
func (e extents) thin() int { return min(e[kernel.Row], e[kernel.Col]) }

func (l *lowering) gemmOrder(k *kernel.Kernel, e extents) gemmOrder {
	o, kLen := gemmOrder{lanes: 1}, e[kernel.K]
	// K is split where there are not enough chains to fill the device.
	enough, shortest := 1<<18, 256
	switch {
	case l.Software && e.thin() <= maxThin:
		enough, shortest = 1<<9, 1024
	case l.Software:
		enough, shortest = 1<<12, 1024
	}
	switch {
	case l.isPlain(k):
	case l.takes(gemv, !l.Software && e.thin() <= maxThin && kLen >= 16*laneRun):
		// More outputs need fewer lanes, and every lane should have two runs.
		o.lanes = min(max(floorPow2(1+(1<<16)/e.outputs()), 16), 32, floorPow2(max(kLen/(2*laneRun), 8)))
		enough, shortest = (1<<16)/o.lanes, 2048
	case k.Integer && l.FastIntegerDot && l.takes(integer, e.thin() > maxThin && !l.isSmall(e)):
		o.integer = true
	case k.Half && l.takes(cooperative, l.preference().subgroup > 0 && e.thin() > maxThin && !l.isSmall(e)):
		o.matrix = l.matrixShape()
	}
	if l.Force == forceSplit {
		shortest = 8
	}
	parts := max(min(enough/e.outputs(), kLen/shortest, 256), ceilDiv(kLen, maxLoop))
	o.splitK = splitEvery(kLen, roundUp(ceilDiv(kLen, parts), maxStep))
	return o
}

// isPlain reports whether a matmul has only the simplest tiling at any size.
func (l *lowering) isPlain(k *kernel.Kernel) bool {
	return l.Plain || k.Values[resultOf(k)].DType == ir.Int64
}

// isSmall reports whether tiles take longer to compile than a matmul ever runs.
func (l *lowering) isSmall(e extents) bool {
	small := 1 << 18
	if l.Software {
		small = 1 << 15
	}
	return l.Force == "" && e.outputs() < small/e[kernel.K]
}

// takes reports whether a family is forced or, if nothing is, whether it suits.
func (l *lowering) takes(f family, suits bool) bool {
	if l.Force == "" {
		return suits
	}
	return strings.HasPrefix(string(l.Force), f.String())
}

// matrixShape returns the device's largest shape for which there is a tiling, or zero.
func (l *lowering) matrixShape() shader.MatrixShape {
	usable := slices.DeleteFunc(slices.Clone(l.Matrices), func(s shader.MatrixShape) bool {
		return !l.Subgroups || l.MaxSubgroup == 0 || len(l.cooperativeTilings(s)) == 0
	})
	if len(usable) == 0 {
		return shader.MatrixShape{}
	}
	return slices.MaxFunc(usable, func(a, b shader.MatrixShape) int { return cmp.Compare(a.M*a.N*a.K, b.M*b.N*b.K) })
}
