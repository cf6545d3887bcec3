// Package vkshaders turns fused kernels into SPIR-V compute shaders.
//
// It is pure: it makes no Vulkan call, and needs no compiler. Programs have no
// need of it, since the Vulkan backend calls it for them.
//
// The shaders need Vulkan 1.1 and no optional feature. Subgroup operations,
// cooperative matrices and 64-bit loads are used where a device has them and
// they pay. Results are deterministic: nothing adds floats atomically.
//
// # How a kernel becomes code
//
// Each kind of kernel has a template, listed in template.go, whose file opens with
// its algorithm. A template works in two stages. The first is cheap, and runs for
// every launch: it picks a config and fills in a shaderSpec, which has the key of
// the code, its parameters and its bindings. The second runs only for a key that
// the backend has not seen: it emits the loops, and asks an emitter for the
// kernel's values and stores at each point. That is how any expression fuses into
// any template.
//
// The second stage may depend only on what the first put into the key.
//
// Work that takes several dispatches is written as several kernels, derived
// from the first, that pass data through scratch memory.
//
// # Orders and configs
//
// A kernel is decided in two steps. Its order of additions follows from its sizes
// and the device alone: for a GEMM (gemm_order.go), its split-K, and whether lanes
// or cooperative matrices share K. Its config, such as a GEMM's tiling
// (gemm_tiling.go), may then be any that keeps to that order. So it can follow the
// strides, the vendor (vendor.go) or an autotuner's timings without changing a bit.
// [ProblemOf] gives an autotuner the configs, and the key under which to keep its choice.
package vkshaders
