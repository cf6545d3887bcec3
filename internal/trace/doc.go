// Package trace records what a user's function does, as a graph. It is the state
// behind tensor.Tensor and tensor.Scope, which are defined on the structs here:
// a pointer converts between the two at no cost, and none of the methods here is
// exported there.
//
// Every op goes through [Begin] and [Op.End], and only adds nodes. What differs
// is when the nodes are handed to package exec, which runs them:
//
//   - [Record] traces a function once, as a [Trace] that serves many calls.
//   - [RunEager] runs what is pending whenever the function reads a value, and
//     when it returns. A Trace that it applies is one Call node, of a [Block].
//   - A free tensor, which belongs to no function, is computed when it is read.
//
// Gradients are more nodes, which package autodiff adds.
package trace
