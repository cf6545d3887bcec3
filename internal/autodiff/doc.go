// Package autodiff is reverse-mode differentiation of a graph, with gradient
// checkpointing. A gradient is more nodes in the same graph, so it has gradients
// itself, and nothing here runs anything.
//
// [Backprop] is the backward pass. [Regions] notes which nodes a checkpoint
// covers, and the pass gives their rules recomputed copies of those. [Extract]
// makes a recorded gradient a graph of its own, for a compiled block.
//
// The rule of each op is written in tensor ops, in package tensor, and is
// reached through a [Recorder].
package autodiff
