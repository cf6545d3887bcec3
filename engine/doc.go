// Package engine runs tensor functions on a device.
//
// [Open] picks the best GPU, or else the CPU. [Run] runs a function eagerly.
// [Compile] returns a [Func], which is traced, fused and recorded once for each
// signature of its input, and from then on replayed.
//
// # Signatures
//
// A function's input and output are any Go values made of structs, slices,
// arrays, maps and pointers, with tensors in their exported fields. The input
// may hold variables too. Its signature is its structure, the type and shape of
// each tensor and variable, which variables are the same, and every other value
// in it. Whatever varies must be an input or a variable, since a replay runs no
// Go code. To find what is neither, a signature is traced again now and then, and
// the call fails if the function has changed; see [TraceOnce].
//
// # Calls
//
// A call is a transaction: its variables change once, at the end, and not at
// all if it fails or is cancelled. Its results belong to the caller. Everything
// here is safe for many goroutines, and the device runs one plan at a time.
package engine
