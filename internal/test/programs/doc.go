// Package programs tests the whole engine on random programs.
//
// A seed gives a program of views, broadcasts, reductions, products, variables,
// random numbers, checkpoints, compiled blocks and gradients. It runs on a
// device in every mode, and in a float64 interpreter that shares no code with
// the engine but for Philox: the interpreter has its own views, and its own
// gradients, from a tape of scalars. Each scalar carries a bound on what float32
// may have lost in it, so there is no tolerance to choose.
//
//	go test ./internal/test/programs -run Agree/cpu -first 1000 -programs 20000
//
// mutations.sh shows that the test can fail.
package programs
