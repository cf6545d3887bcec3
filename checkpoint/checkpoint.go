// Package checkpoint trades time for memory in training: the values inside a
// region are not kept for the gradient, but computed again when it needs them.
//
// Recomputation is exact. It gives the forward pass's values bit for bit, with
// the same random numbers and the variables' values of that time, and it runs
// in the mode that the forward pass used, whatever has happened to the plan
// caches since. To have the engine choose what to recompute, see its
// MemoryBudget.
package checkpoint

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Option changes what a region recomputes.
type Option func(*options)

type options struct{ keep func(*ir.Node) bool }

// KeepMatMuls keeps the results of matmuls, convolutions, attention, FFTs, CumProd and
// Scatter, and recomputes only the cheap ops between them. That saves less memory, and
// costs next to no time. A compiled function that is applied in an eager scope
// is one op, and is recomputed whole.
func KeepMatMuls() Option {
	return func(o *options) {
		o.keep = func(n *ir.Node) bool {
			// An FFT is defined by matmuls, and finishing it from those would give other bits than its kernel did.
			return n.Op == ir.MatMul || n.IsSeal() || n.Op == ir.Attention || n.Op == ir.Result && n.In[0].Op == ir.Attention
		}
	}
}

// Run calls region once and returns its result. The region may close over
// tensors, Get and Set variables, draw random numbers, apply compiled functions
// and contain other regions; none of its effects happens twice.
func Run[Out any](s *tensor.Scope, region func(*tensor.Scope) Out, opts ...Option) (out Out) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	trace.Must("checkpoint.Run", (*trace.Scope)(s).Usable())
	(*trace.Scope)(s).Checkpoint(o.keep, func() { out = region(s) })
	return out
}

// Sequence passes x through each block in turn, with a region around every few
// of them. With one to a region, only each block's input is kept; with about
// the square root of their number, least is.
func Sequence[Block, T any](s *tensor.Scope, blocks []Block, perRegion int, x T, forward func(Block, *tensor.Scope, T) T, opts ...Option) T {
	if perRegion < 1 {
		trace.Failf("checkpoint.Sequence", "a region needs at least one block, not %d", perRegion)
	}
	for group := range slices.Chunk(blocks, perRegion) {
		x = Run(s, func(s *tensor.Scope) T {
			for _, block := range group {
				x = forward(block, s, x)
			}
			return x
		}, opts...)
	}
	return x
}
