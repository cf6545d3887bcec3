// Package tensor has immutable n-dimensional arrays, their ops and their gradients.
//
// An op only records what to compute. A tensor that is made from data is free:
// reading it, with [Values] or [Tensor.Item], evaluates it, and [Grad] works on
// it, so this package is useful alone. Inside a function that package engine
// runs, tensors belong to that function's [Scope], which also gives access to
// variables and random numbers. They cannot be used once it has returned.
//
// A loop needs no [Tensor.Detach]: the history of a tensor is dropped as far as no
// gradient can be asked through it, and the values that are kept in case one is are
// a bounded cache.
//
// # Conventions
//
// Ops are named as in NumPy and PyTorch. Broadcasting is NumPy's, and negative
// axes count from the end. Types change only by [Tensor.Cast], but that sums
// and products along an axis of bools and of 8-bit and 16-bit integers are int64s.
// Those of floats accumulate in float32. Integer arithmetic is exact, and wraps
// around as Go's does. A tensor has at most 16 axes and 2³¹−1 elements.
//
// # Errors
//
// A wrong op panics with an [*Error], so that model code reads like
// mathematics. The engine's Call and Run, and [Try], return it as an error. An
// index that is out of range is found only when it is used; the call or the
// read that used it returns an *Error too.
//
// Free tensors and variables are safe for many goroutines. A scope, and the
// tensors in it, are for one at a time.
package tensor
