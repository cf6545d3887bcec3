package simd

// IntOp is an op on integers, which wrap around.
type IntOp uint8

// A shift's count is taken as unsigned, so a negative one shifts all bits out.
const (
	IntAdd IntOp = iota
	IntSub
	IntMul
	IntMax
	IntMin
	IntAnd
	IntOr
	IntXor
	IntShl
	IntShr
	IntSubFrom // b − a
	numIntOps
)

// Relation is how one integer may stand to another.
type Relation uint8

// The relations.
const (
	Below Relation = iota
	AtMost
	Same
	Different
	AtLeast
	Above
	numRelations
)

type intRoutines struct {
	ops     [numIntOps]intForms[int32]
	compare [numRelations]intForms[byte]
	reduce  [numIntOps]func(a []int32) int32
	abs     func(dst, a []int32)

	// bytes take four at a time. They are assembly only.
	bytes [numIntOps]struct {
		vectors func(dst, a, b []byte, words int)
		scalar  func(dst, a []byte, s uint32, words int)
	}
}

type intForms[D any] struct {
	vectors func(dst []D, a, b []int32)
	scalar  func(dst []D, a []int32, s int32)
}

// Ints sets dst to op of a and b.
func (op IntOp) Ints(dst, a, b []int32) {
	use.ints.ops[op].vectors(dst, first(a, len(dst)), first(b, len(dst)))
}

// IntsScalar is Ints with s for b.
func (op IntOp) IntsScalar(dst, a []int32, s int32) {
	use.ints.ops[op].scalar(dst, first(a, len(dst)), s)
}

// Reduce combines the elements of a, which is not empty, by IntAdd, IntMul, IntMax or IntMin.
func (op IntOp) Reduce(a []int32) int32 { return use.ints.reduce[op](a) }

// AbsInts sets dst to |a|.
func AbsInts(dst, a []int32) { use.ints.abs(dst, first(a, len(dst))) }

// Ints sets dst to 1 where a stands in the relation to b, and to 0 elsewhere.
func (r Relation) Ints(dst []byte, a, b []int32) {
	use.ints.compare[r].vectors(dst, first(a, len(dst)), first(b, len(dst)))
}

// IntsScalar is Ints with s for b.
func (r Relation) IntsScalar(dst []byte, a []int32, s int32) {
	use.ints.compare[r].scalar(dst, first(a, len(dst)), s)
}

// Bytes is Ints for unsigned bytes. It multiplies and shifts in plain Go.
func (op IntOp) Bytes(dst, a, b []byte) {
	a, b = first(a, len(dst)), first(b, len(dst))
	if f := use.ints.bytes[op].vectors; f != nil {
		f(dst, a, b, len(dst)/4)
		done := len(dst) &^ 3
		dst, a, b = dst[done:], a[done:], b[done:]
	}
	inGo(op, dst, a, b, vectorB)
}

// BytesScalar is Bytes with s for b.
func (op IntOp) BytesScalar(dst, a []byte, s byte) {
	a = first(a, len(dst))
	if f := use.ints.bytes[op].scalar; f != nil {
		f(dst, a, uint32(s)*0x01010101, len(dst)/4)
		done := len(dst) &^ 3
		dst, a = dst[done:], a[done:]
	}
	inGo(op, dst, a, []byte{s}, scalarB)
}

// Longs is Ints for int64s, in plain Go.
func (op IntOp) Longs(dst, a, b []int64) { inGo(op, dst, a, b, vectorB) }

// LongsScalar is Longs with s for b.
func (op IntOp) LongsScalar(dst, a []int64, s int64) { inGo(op, dst, a, []int64{s}, scalarB) }

// Longs is Ints for int64s, in plain Go.
func (r Relation) Longs(dst []byte, a, b []int64) { compareInGo(r, dst, a, b, vectorB) }

// LongsScalar is Longs with s for b.
func (r Relation) LongsScalar(dst []byte, a []int64, s int64) {
	compareInGo(r, dst, a, []int64{s}, scalarB)
}

// zip is inlined together with f. Element i of a meets element i&mask of b.
func zip[D, A any](dst []D, a, b []A, mask int, f func(x, y A) D) {
	for i, x := range a[:len(dst)] {
		dst[i] = f(x, b[i&mask])
	}
}

// The masks for a b that is a vector, and for one that is a scalar.
const vectorB, scalarB = -1, 0

func inGo[T byte | int32 | int64](op IntOp, dst, a, b []T, mask int) {
	switch op {
	case IntAdd:
		zip(dst, a, b, mask, func(x, y T) T { return x + y })
	case IntSub:
		zip(dst, a, b, mask, func(x, y T) T { return x - y })
	case IntMul:
		zip(dst, a, b, mask, func(x, y T) T { return x * y })
	case IntMax:
		zip(dst, a, b, mask, func(x, y T) T { return max(x, y) })
	case IntMin:
		zip(dst, a, b, mask, func(x, y T) T { return min(x, y) })
	case IntAnd:
		zip(dst, a, b, mask, func(x, y T) T { return x & y })
	case IntOr:
		zip(dst, a, b, mask, func(x, y T) T { return x | y })
	case IntXor:
		zip(dst, a, b, mask, func(x, y T) T { return x ^ y })
	case IntShl:
		zip(dst, a, b, mask, func(x, y T) T { return x << uint64(y) })
	case IntShr:
		zip(dst, a, b, mask, func(x, y T) T { return x >> uint64(y) })
	default:
		zip(dst, a, b, mask, func(x, y T) T { return y - x })
	}
}

func compareInGo[T int32 | int64](r Relation, dst []byte, a, b []T, mask int) {
	switch r {
	case Below:
		zip(dst, a, b, mask, func(x, y T) byte { return bit(x < y) })
	case AtMost:
		zip(dst, a, b, mask, func(x, y T) byte { return bit(x <= y) })
	case Same:
		zip(dst, a, b, mask, func(x, y T) byte { return bit(x == y) })
	case Different:
		zip(dst, a, b, mask, func(x, y T) byte { return bit(x != y) })
	case AtLeast:
		zip(dst, a, b, mask, func(x, y T) byte { return bit(x >= y) })
	default:
		zip(dst, a, b, mask, func(x, y T) byte { return bit(x > y) })
	}
}

// ReduceLongs is Reduce for int64s, in plain Go.
func (op IntOp) ReduceLongs(a []int64) int64 { return reduceInGo(op, a) }

// reduceInGo joins four elements first, so that the total waits for fewer.
func reduceInGo[T int32 | int64](op IntOp, a []T) T {
	total := a[0]
	for a = a[1:]; len(a) >= 4 && op == IntAdd; a = a[4:] {
		total += a[0] + a[1] + a[2] + a[3]
	}
	for ; len(a) >= 4 && op == IntMax; a = a[4:] {
		total = max(total, max(max(a[0], a[1]), max(a[2], a[3])))
	}
	for ; len(a) >= 4 && op == IntMin; a = a[4:] {
		total = min(total, min(min(a[0], a[1]), min(a[2], a[3])))
	}
	for _, x := range a {
		switch op {
		case IntAdd:
			total += x
		case IntMul:
			total *= x
		case IntMax:
			total = max(total, x)
		default:
			total = min(total, x)
		}
	}
	return total
}

func portableInts() intRoutines {
	r := intRoutines{abs: func(dst, a []int32) { each(dst, func(i int) int32 { return max(a[i], -a[i]) }) }}
	for op := range numIntOps {
		r.ops[op].vectors = func(dst, a, b []int32) { inGo(op, dst, a, b, vectorB) }
		r.ops[op].scalar = func(dst, a []int32, s int32) { inGo(op, dst, a, []int32{s}, scalarB) }
		r.reduce[op] = func(a []int32) int32 { return reduceInGo(op, a) }
	}
	for rel := range numRelations {
		r.compare[rel].vectors = func(dst []byte, a, b []int32) { compareInGo(rel, dst, a, b, vectorB) }
		r.compare[rel].scalar = func(dst []byte, a []int32, s int32) { compareInGo(rel, dst, a, []int32{s}, scalarB) }
	}
	return r
}
