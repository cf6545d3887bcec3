// Package dist joins processes into one job, on one machine or on many, and
// exchanges tensors among them.
//
// Start the program with mpiexec or Slurm's srun. Each process is a rank, with an
// engine and a device of its own. [Join] loads Open MPI or MPICH when the program
// runs, so building it needs neither. Started in any other way, the program is a
// world of one rank, and needs nothing.
//
// # Collectives
//
// [World.AllReduce], [World.ReduceScatter], [World.AllGather] and [World.Broadcast]
// are ops: they work in every mode, in checkpoints and in applied functions. Their
// gradients are those of the sum of all ranks' losses. A result that is the same on
// all ranks is the same in every bit.
//
// All ranks must record the same collectives in the same order and mode, on the same
// types and shapes, and from one goroutine at a time. A compiled function drops one whose
// result it does not use, so all ranks must use it or none. Ranks that disagree get
// [ErrMismatch]. A function with collectives has no compile limit, so that no rank
// falls back to eager mode by itself.
//
// In eager mode a collective happens at once, so any one rank may read its result. One in
// a checkpoint, an applied function or a gradient waits until it is needed, so all
// ranks must read what depends on it, or none.
//
// Operands travel through host memory, which an engine's Memory does not count. A compiled
// function sends each as soon as it is computed, and goes on until it needs the result.
//
// # Failures
//
// A call that has a collective is one transaction. If it fails on one rank, for a bad
// index, a cancellation, a lack of memory or a mistake in an op, then it fails on all, no rank's
// variables change, and the next call works. The other ranks' error names the one
// that failed, and errors.Is finds a cancellation or engine.ErrOutOfMemory in it. In
// mixed precision, a gradient that overflows on one rank overflows on all.
//
// A rank waits for a slow one as long as it takes. If one dies, the launcher ends the others.
package dist
