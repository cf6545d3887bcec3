package vkshaders

import (
	"math/bits"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders/shader"
)

// maxLoop is the most iterations that any loop over a kernel's K makes.
// Old versions of lavapipe silently end an invocation's loops after 65,535 in
// all, and on a GPU a short invocation keeps the display responsive.
const maxLoop = 1 << 14

// Lower returns the dispatches that run k on a device with the given traits.
// It generates no code until that is asked for.
//
// If generic is set, sizes, strides and constants are parameters of the code,
// so that kernels which differ only in those share a few shaders. The results
// have the same bits either way.
func Lower(k *kernel.Kernel, t shader.Traits, generic bool) shader.Launch {
	return LowerAs(k, t, generic, "")
}

func newLowering(k *kernel.Kernel, t shader.Traits, generic bool) *lowering {
	l := &lowering{Traits: t, generic: generic, regions: make([]region, len(k.Operands), len(k.Operands)+2)}
	for i, o := range k.Operands {
		l.regions[i] = region{operand: i, bytes: o.Bytes()}
	}
	return l
}

// Target returns the limits within which kernels for such a device are fused.
func Target(t shader.Traits) plan.Target {
	overlap := 8
	if t.Software {
		overlap = 0 // it gains more from memory that is still in the cache
	}
	return plan.Target{
		// One binding is kept for scratch memory. Where there are only four, a
		// pass that needs them all and that too has its operands pooled.
		MaxOperands: max(4, min(t.MaxStorageBuffers-1, 24)),
		MaxValues:   96,
		MaxRow:      maxRow,
		Align:       alignment(t),
		MaxChunk:    max(t.MaxStorageRange/4, 32<<20),
		Overlap:     overlap,

		IntegerMatMul: (t.FastIntegerDot || len(t.IntegerMatrices) > 0 && preferenceOf(&t).subgroup > 0) && !t.Software,
		MinRoundedK:   minRoundedK,
		HalfMatMul:    len(t.Matrices) > 0 && preferenceOf(&t).subgroup > 0,

		Attention: func(a *kernel.AttentionSpec) bool { return supportsAttention(t, a) },
		Scratch:   func(k *kernel.Kernel, generic bool) int { return Lower(k, t, generic).Scratch },
	}
}

// alignment returns that of every binding: enough for the device, and for four
// words at once.
func alignment(t shader.Traits) int { return max(t.StorageAlign, 16) }

// lowering gathers the dispatches of one kernel.
type lowering struct {
	shader.Traits
	generic bool
	launch  shader.Launch

	// regions are what an access's Operand counts: the kernel's operands, and
	// then the parts of the scratch memory. Derived kernels have no Operands.
	regions     []region
	scratchUsed int
}

type region struct{ operand, offset, bytes int }

// extents has the extent of each role.
type extents [kernel.K + 1]int

func extentsOf(k *kernel.Kernel) extents {
	e := extents{1, 1, 1, 1}
	for _, d := range k.Dims {
		e[d.Role] *= d.Size
	}
	return e
}

// outputs returns the number of points, leaving out K.
func (e extents) outputs() int { return e[kernel.Batch] * e[kernel.Row] * e[kernel.Col] }

func (l *lowering) lower(k *kernel.Kernel) {
	l.lowerPieces(k)
	// Only where bindings are very few does scratch memory, or a window, take one too many.
	for n := 2; n <= len(k.Operands) && k.Attention == nil && l.overbound(); n++ {
		l.launch.Scratch, l.launch.Dispatches = 0, nil
		l.lowerPooled(k, n)
	}
}

func (l *lowering) lowerPieces(k *kernel.Kernel) {
	// The order of additions follows the whole kernel, not its pieces.
	whole := extentsOf(k)
	for _, piece := range l.pieces(k) {
		regions, scratch := len(l.regions), l.scratchUsed
		templateFor(k.Kind).lower(l, piece, whole)
		l.regions, l.scratchUsed = l.regions[:regions], scratch
	}
}

// scratch reserves memory until the current kernel ends, and returns its region.
func (l *lowering) scratch(bytes int) int {
	offset := roundUp(l.scratchUsed, alignment(l.Traits))
	l.scratchUsed = offset + roundUp(bytes, 4)
	l.launch.Scratch = max(l.launch.Scratch, l.scratchUsed)
	l.regions = append(l.regions, region{shader.Scratch, offset, bytes})
	return len(l.regions) - 1
}

// groupSize returns the size of a workgroup whose invocations do not cooperate.
// A software driver gives each thread whole workgroups, so there heavy
// invocations come in small ones.
func (l *lowering) groupSize(heavy bool) int {
	switch {
	case heavy && l.Software:
		return l.fit(16)
	case heavy:
		return l.fit(64)
	}
	return l.fit(128)
}

// fit returns the largest power of two up to n that may be a workgroup's size.
func (l *lowering) fit(n int) int { return floorPow2(min(n, l.MaxInvocations)) }

// derive returns a copy of k that may be changed, without its stores.
func derive(k *kernel.Kernel, kind kernel.Kind) *kernel.Kernel {
	return &kernel.Kernel{Kind: kind, Dims: slices.Clone(k.Dims), Values: slices.Clone(k.Values), Inner: k.Inner}
}

// add appends a value to a derived kernel, and returns its number.
func add(k *kernel.Kernel, v kernel.Value) int {
	k.Values = append(k.Values, v)
	return len(k.Values) - 1
}

// opPart is a value found only in derived kernels: when K is split into
// parts, the number of the current one.
const opPart = ir.Param

// packed returns the index of an array that has the kernel's points in order,
// leaving out K, one every step elements.
func packed(k *kernel.Kernel, offset, step int) kernel.Affine {
	a := kernel.Affine{Offset: offset, Strides: make([]int, len(k.Dims))}
	for i, d := range slices.Backward(k.Dims) {
		if d.Role != kernel.K {
			a.Strides[i] = step
			step *= d.Size
		}
	}
	return a
}

// rewrite replaces every index and bound in a kernel that owns its Values and Stores.
func rewrite(k *kernel.Kernel, f func(kernel.Affine) kernel.Affine) {
	change := func(a *kernel.Access) {
		if a.Index.Strides != nil {
			a.Index = f(a.Index)
		}
		a.Bounds = slices.Clone(a.Bounds)
		for i := range a.Bounds {
			a.Bounds[i].Index = f(a.Bounds[i].Index)
		}
	}
	for i := range k.Values {
		change(&k.Values[i].Access)
	}
	for i := range k.Stores {
		change(&k.Stores[i].Access)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
func floorPow2(n int) int  { return 1 << (bits.Len(uint(n)) - 1) }
func ceilPow2(n int) int   { return 1 << bits.Len(uint(n-1)) }
func log2(n int) int       { return bits.Len(uint(n)) - 1 }
