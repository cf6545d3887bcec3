package vkshaders

import (
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// gemmOrder is the order in which a matmul adds its terms. It follows from
// the extents, the type, Half, Integer and the device alone, and every tiling
// keeps to it.
//
// Ordinarily each output is one chain of multiply-adds along each part of K.
type gemmOrder struct {
	splitK

	// tilings returns those that keep to the order, the default first, for the matmul or
	// a piece of it. Any that do not fit the device are then left out.
	tilings func(piece *kernel.Kernel) []tiling
}

const (
	// maxThin is the most rows or columns of a GEMV.
	maxThin = 8

	// maxStep is a multiple of every tiling's step.
	maxStep = 32
)

// forceSplit is the Traits.Force that splits even the shortest K.
const forceSplit = "split"

// thin returns the lesser of a matmul's rows and columns.
func (e extents) thin() int { return min(e[kernel.Row], e[kernel.Col]) }

// gemmOrder returns the order of the first family that takes a matmul.
func (l *lowering) gemmOrder(k *kernel.Kernel, e extents) gemmOrder {
	if !l.isPlain(k) {
		for _, order := range []func(*kernel.Kernel, extents) (gemmOrder, bool){l.gemvOrder, l.cooperativeOrder, l.integerOrder, l.pairedOrder} {
			if o, taken := order(k, e); taken {
				return o
			}
		}
	}
	split := l.splitGEMM(e)
	return gemmOrder{split, func(piece *kernel.Kernel) []tiling { return l.chainTilings(piece, e, split) }}
}

// splitGEMM returns the split of K for a matmul with one chain of sums for each output.
func (l *lowering) splitGEMM(e extents) splitK {
	switch {
	case !l.Software:
		// Long parts cost little, so a discrete GPU has enough of them for its largest tiles.
		few, many := l.splitToFill(e, 1<<18, 256), l.splitToFill(e, 1<<21, 2048)
		if many.parts > few.parts && !l.Integrated {
			return many
		}
		return few
	case e.thin() <= maxThin:
		return l.splitToFill(e, 1<<9, 1024)
	}
	return l.splitToFill(e, 1<<12, 1024)
}

// splitToFill splits K until the outputs of all the parts are enough to fill the
// device, but into no parts below the shortest length.
func (l *lowering) splitToFill(e extents, enough, shortest int) splitK {
	if l.Force == forceSplit {
		shortest = 8
	}
	kLen := e[kernel.K]
	parts := max(min(enough/e.outputs(), kLen/shortest, 256), ceilDiv(kLen, maxLoop))
	return splitEvery(kLen, roundUp(ceilDiv(kLen, parts), maxStep))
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
