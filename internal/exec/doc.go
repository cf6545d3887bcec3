// Package exec runs graphs on a device. It knows nothing of tensors, scopes or
// gradients: package trace hands it a finished graph, and the graph's operands.
//
// A [Runtime] is an open device that goroutines share. It plans a graph and
// loads it as an [Executable], whose operands are each a [Blob], which is
// immutable, or a [Variable], which keeps one address. A run either writes all
// of its variables or none, unless the device fails in the middle.
//
// One plan runs at a time: whoever runs one, or reads or replaces a variable,
// has the runtime's turn. A variable's lock is taken before the turn.
package exec
