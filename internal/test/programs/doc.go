// Package programs tests the whole engine on random programs.
//
// A seed gives a program of views, broadcasts, reductions, matmuls, variables,
// random numbers, checkpoints, compiled blocks and gradients. Among those are
// layers: attention, quantised matmuls, convolution, pooling, resizing, sorts,
// scatters and FFTs. Some ops are in integers, 16-bit floats or mixed precision.
//
// It runs on a device in every mode, and in a float64 interpreter that shares no
// code with the engine but for Philox: the interpreter has its own definition of
// each op and format, and its own gradients, from a tape of scalars. Each scalar
// carries a bound on what float32 may have lost in it, so there is no tolerance to choose.
//
//	go test ./internal/test/programs -run Agree/cpu -first 1000 -programs 20000 -onemode
//	REPRISE_TEST_AS=rdna3 go test ./internal/test/programs -run Agree/vulkan -programs 500 -onemode -statements 3
//	REPRISE_TEST_AS=rdna3 go test ./internal/test/programs -run Agree/vulkan -programs 100 -onemode -large
//
// mutations.sh shows that the test can fail.
package programs
