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
// Each kind of kernel has a template, in a file of its name. A template works
// in two stages. The first is cheap, and runs for every launch: it chooses a
// tiling and describes a program, which is the key of the code, its parameters
// and its bindings. The second runs only for a key that the backend has not
// seen: it emits the loops, and asks an emitter for the kernel's values and
// stores at each point. That is how any expression fuses into any template.
//
// The second stage may depend only on what the first put into the key.
//
// Work that takes several dispatches is written as several kernels, derived
// from the first, that pass data through scratch memory.
//
// # Matrix products
//
// A product is decided in two steps. Its order of additions (order.go) follows
// from its extents and the device: the cut of its depth, and whether lanes or
// cooperative matrices share that depth. Its tiling (tiling.go) may then be any
// that keeps to the order, so it can follow strides, the maker of the device
// (vendor.go) or a tuner's timings without changing a bit. [Choices] lists them.
package vkshaders
