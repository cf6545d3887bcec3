package kernel

import "github.com/reprise/reprise/graph/ir"

// Quantized is a value that unpacks block-quantised weights, in the format of
// [ir.NewDequantize]. It is ordinary loads and arithmetic, so a backend need not
// know of it. One that does can read whole words, as it would a strided load.
type Quantized struct {
	Words, Scales int // the operands, of Int32 and of BFloat16
	Bits          int // 4 or 8

	// Index counts weights, and stays within the operands. Weight i is the signed
	// field at bit i·Bits of the words, times scale i/ir.BlockSize.
	Index  Affine
	Varies bool // as in an Access, of Index
}

// Quantized reports whether a value is quantised weights at an affine index.
func (k *Kernel) Quantized(value int) (q Quantized, ok bool) {
	// A step goes from a value that has an op to one of its inputs.
	type step struct {
		op    ir.Op
		input int
	}
	follow := func(path ...step) *Value {
		v := &k.Values[value]
		for _, s := range path {
			if v.Op != s.op || len(v.Inputs()) <= s.input {
				return &Value{}
			}
			v = &k.Values[v.Inputs()[s.input]]
		}
		return v
	}
	// Only a Dequantize node gives rise to a Field, so these landmarks suffice.
	left, right, cast := step{ir.Mul, 0}, step{ir.Mul, 1}, step{ir.Cast, 0}
	word, element := step{ir.Field, 0}, step{ir.Load, 0}
	words, scales := follow(left, cast, word), follow(right, cast)
	width, at := follow(left, cast, step{ir.Field, 2}), follow(left, cast, word, element, word)
	if width.Op != ir.Const || at.Op != ir.Index || follow(right, cast, element, word) != at {
		return q, false
	}
	lo, hi := k.Range(at.Index)
	return Quantized{words.Operand, scales.Operand, int(width.Const), at.Index, at.Varies}, lo >= 0 && hi/ir.BlockSize < scales.Dynamic.Limit
}

// BlocksAlong reports whether q's blocks run along a role, whole: each run of
// ir.BlockSize points of the role's row-major index, from a multiple of that,
// is one block in order. That role is K in a layer's product, and Row or
// Col in the gradient by its input.
func (k *Kernel) BlocksAlong(q Quantized, role Role) bool {
	// A block may span dimensions, if another access has cut the role finely.
	run := 1
	for i := len(k.Dims) - 1; i >= 0; i-- {
		stride := q.Index.Strides[i]
		if k.Dims[i].Role == role && run%ir.BlockSize != 0 {
			if stride != run {
				return false
			}
			run *= k.Dims[i].Size
		} else if stride%ir.BlockSize != 0 {
			return false
		}
	}
	return run%ir.BlockSize == 0 && q.Index.Offset%ir.BlockSize == 0
}

// inBlocks reports whether a value is quantised, with its blocks along K.
func (k *Kernel) inBlocks(value int) bool {
	q, ok := k.Quantized(value)
	return ok && k.BlocksAlong(q, K)
}
