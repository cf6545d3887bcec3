// Package kernel describes one fused kernel: what the planner hands to a
// backend.
//
// A kernel is a small expression graph, its Values, evaluated at every point
// of a box of coordinates, its Dims. Views have become index arithmetic, so
// every access to memory is an affine function of the coordinates. A kernel
// holds no addresses; a plan binds its operands.
//
// # What a backend may assume
//
//   - No dimension has size 0 or 1, and neighbours that could be one are one.
//     A role without dimensions has extent 1.
//   - Every operand, and every index into one, is below 2³¹ elements.
//   - Values are in dependency order, and each is used.
//   - Types other than Float32, Int32 and Int64 occur only in Load, Const, Cast,
//     Bitcast, Where and stores; Bool also in comparisons' results and in logic.
//   - Operands do not overlap. One that is both loaded and stored is loaded
//     only at the element which that same point stores.
//
// # What a backend must keep to
//
//   - A point does all its loads before any of its stores.
//   - Fusion never changes bits. Each elementwise value is rounded to its
//     type, is never contracted with another, and comes out the same wherever
//     it lies in a vector or a tile. The order in which a reduction, scan or
//     matmul adds depends on the extents of the roles, Inner, Half, Integer and Convolution
//     alone: not on strides, on how a role is split into Dims, on the other values
//     in the kernel, or on the number of threads.
//   - Long sums are blocked, so that the sum of 2²⁵ ones is exact.
package kernel

import "github.com/reprise/reprise/graph/ir"

// Kind selects the template that runs a kernel.
type Kind uint8

const (
	// Map has only Row dimensions, and independent points.
	Map Kind = iota

	// Reduce has Row and K dimensions. A value with a reduction op
	// combines its argument over K, and is then the same all along it.
	//
	// Ordinarily the reductions are independent of each other, and stores do
	// not move along K. If Inner is set and K is at most the target's
	// MaxRow, values along K may also use reductions, be reduced again and
	// be stored. So softmax, a norm or its gradient is one kernel.
	Reduce

	// MatMul has Batch, Row, Col and K dimensions, and one value with the op
	// MatMul: the sum over K of the product of its two arguments. The first does
	// not vary along Col, nor the second along Row. The values that they are
	// computed from are the prologue. The rest of what the stores need is the
	// epilogue, and does not vary along K.
	MatMul

	// Scan has Row and K dimensions, and stores just its last value, which
	// has the op CumSum or CumProd and runs along K.
	Scan

	// Sort is as Scan, with the op ArgSort. Or its op is TopK, and it is Descending:
	// then its store runs along Col, whose extent is the number of positions to keep.
	Sort

	// Scatter has Row and K dimensions and one store, which has a Dynamic
	// index and adds to the element already there. Points in different rows
	// never meet; those in one row add in K order, or if K is long in
	// blocks that depend only on the extents and the index's Limit. Its type is
	// Float32, Int32 or Int64. If it Replaces, it has any type, and the last point in K order stays.
	Scatter

	// Attention is described by Kernel.Attention, and has no Dims, Values or Stores.
	Attention

	// AttentionGrad is as Attention.
	AttentionGrad

	// Fourier does Kernel.Transform to each Row. It has two values: a load of a whole
	// operand, in which a signal runs along K, and the op Fourier, which is stored along Col.
	Fourier
)

// Role is the part that a dimension plays in its kernel. The dimensions of one
// role together form a row-major index.
type Role uint8

// The roles, in the order that Kernel.Dims has them.
const (
	Batch Role = iota // of a MatMul
	Row               // a MatMul's M; in other kernels, all that is not K
	Col               // a MatMul's N, or a TopK's k
	K                 // what is reduced, scanned or sorted along; it prints as "depth"
)

// Dim is one dimension of a kernel's coordinates.
type Dim struct {
	Size int
	Role Role
}

// Kernel is one fused kernel. It is not changed once it is in a plan.
type Kernel struct {
	Kind     Kind
	Dims     []Dim
	Operands []Operand
	Values   []Value
	Stores   []Store

	// Inner says that K, in a Reduce, Scan or Sort, is the last axis of the
	// tensor that it runs over, so that walking it is likely to be contiguous.
	// Otherwise neighbouring rows are likely to be.
	Inner      bool
	Descending bool         // of a Sort
	Replaces   bool         // of a Scatter
	Transform  ir.Transform // of a Fourier
	Attention  *AttentionSpec

	// Half says that every element of both arguments of a MatMul is a Float16
	// value, although the kernel's values are Float32. It is a property of the
	// op, and so the same whatever the prologues are.
	Half bool

	// Integer says that both operands of a MatMul are Dequantize values whose blocks
	// run along K: the first of quant.Int8, and the second of a format with a Layout. Terms
	// that share their scales may be added as integers. It too is a property of the op.
	Integer bool

	// Convolution, if set, says that a MatMul is one that the target Convolves. Both its
	// arguments are loads of whole operands, which have the shapes that it gives. Its Batch and Row
	// together run over the result's first two axes, or its first for the weights' gradient, and Col over the rest.
	Convolution *ir.Convolution
}

// Operand is a buffer that a kernel uses. One that is written but not read is
// written whole. Its memory extends to a multiple of four bytes.
type Operand struct {
	DType       ir.DType
	Len         int // in elements
	Read, Write bool
}

// Value is one node of a kernel's expression graph. Its op is elementwise, or
// Const, Load, Dequantize, Index or Inside, or the op that the kernel's Kind names.
type Value struct {
	Op    ir.Op
	DType ir.DType
	Args  []int     // earlier values; for a Load none, but see Access.Dynamic
	Const ir.Scalar // of a Const

	// A Load uses all of Access, an Index its Index, and an Inside its Bounds.
	Access

	Weights Weights // of a Dequantize, which uses Access as that type describes
}

// Store writes a value, which has the operand's type. It has no Bounds.
type Store struct {
	Value int
	Access
}

// Access picks one element of an operand for each point.
type Access struct {
	Operand int
	Index   Affine
	Dynamic Dynamic

	// Bounds limit a load. Outside any of them Index may be anything, memory
	// must not be touched there, and the result is zero.
	Bounds []Bound

	// Varies says that many of the plan's kernels differ from this one only in the
	// numbers here: Index's offset, those of the Bounds, or a Const's value. A backend
	// that compiles code should pass them as arguments. No result depends on this.
	Varies bool
}

// Dynamic is the computed part of an address: Stride times an Int32 value
// clamped to [0, Limit). There is none if Limit is 0.
type Dynamic struct {
	Value, Stride, Limit int
}

// Bound holds at the points where 0 ≤ Index < Limit.
type Bound struct {
	Index Affine
	Limit int
}

// Affine is Offset plus the sum of each coordinate times its stride. It has
// one stride, which may be zero or negative, for each of the kernel's Dims.
type Affine struct {
	Offset  int
	Strides []int
}

// Bytes returns the size of the operand's elements.
func (o Operand) Bytes() int { return o.Len * o.DType.Size() }

// Inputs returns the values that v uses, a dynamic index included.
func (v *Value) Inputs() []int {
	if v.Dynamic.Limit > 0 {
		return []int{v.Dynamic.Value}
	}
	return v.Args
}

// Needed reports, for each value, whether some stores or some roots need it. A root needs itself.
func (k *Kernel) Needed(stores []Store, roots ...int) []bool {
	needed := make([]bool, len(k.Values))
	for _, root := range roots {
		needed[root] = true
	}
	for _, s := range stores {
		needed[s.Value] = true
		if s.Dynamic.Limit > 0 {
			needed[s.Dynamic.Value] = true
		}
	}
	for i := len(needed) - 1; i >= 0; i-- {
		if needed[i] {
			for _, in := range k.Values[i].Inputs() {
				needed[in] = true
			}
		}
	}
	return needed
}

// Extent returns the product of the sizes of the dimensions with a role.
func (k *Kernel) Extent(role Role) int {
	n := 1
	for _, d := range k.Dims {
		if d.Role == role {
			n *= d.Size
		}
	}
	return n
}

// Moves reports whether a changes along any dimension with the role.
func (k *Kernel) Moves(a Affine, role Role) bool {
	for i, stride := range a.Strides {
		if stride != 0 && k.Dims[i].Role == role {
			return true
		}
	}
	return false
}

// Varying reports, for each value, whether it may change along the role.
func (k *Kernel) Varying(role Role) []bool {
	varies := make([]bool, len(k.Values))
	for i := range k.Values {
		v := &k.Values[i]
		if role == K && (v.Op.Class() == ir.Reduction || v.Op == ir.MatMul) {
			continue
		}
		varies[i] = k.Moves(v.Index, role) || role == K && v.Op.Class() == ir.Anchor
		for _, b := range v.Bounds {
			varies[i] = varies[i] || k.Moves(b.Index, role)
		}
		for _, in := range v.Inputs() {
			varies[i] = varies[i] || varies[in]
		}
	}
	return varies
}
