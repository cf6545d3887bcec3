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
	IntDiv     // truncates, and is 0 if b is
	IntRem     // is a if b is 0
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

	// These take their length in words of 32 bits. They are assembly only, and not every op has them.
	bytes        [numIntOps]byteForms
	compareBytes [numRelations]byteForms
	reduceBytes  [numIntOps]func(a []byte, words int) uint32 // of each byte in a word; only IntMax and IntMin
	longs        [numIntOps]longForms
	compareLongs [numRelations]longRelation
	reduceLongs  [numIntOps]func(a []int64, words int) int64
	absLongs     func(dst, a []int64, words int)
}

type byteForms struct {
	vectors func(dst, a, b []byte, words int)
	scalar  func(dst, a []byte, s uint32, words int)
}

type longForms struct {
	vectors func(dst, a, b []int64, words int)
	scalar  func(dst, a []int64, low, high uint32, words int)
}

// longRelation takes its length from dst, and only whole vectors of it.
type longRelation struct {
	vectors func(dst []byte, a, b []int64)
	scalar  func(dst []byte, a []int64, low, high uint32)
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

// Bytes is Ints for unsigned bytes.
func (op IntOp) Bytes(dst, a, b []byte) {
	done := use.ints.bytes[op].ofVectors(dst, a, b)
	inGo(op, dst[done:], a[done:], b[done:], vectorB)
}

// BytesScalar is Bytes with s for b.
func (op IntOp) BytesScalar(dst, a []byte, s byte) {
	done := use.ints.bytes[op].ofScalar(dst, a, s)
	inGo(op, dst[done:], a[done:], []byte{s}, scalarB)
}

// Bytes is Ints for unsigned bytes.
func (r Relation) Bytes(dst, a, b []byte) {
	done := use.ints.compareBytes[r].ofVectors(dst, a, b)
	compareInGo(r, dst[done:], a[done:], b[done:], vectorB)
}

// BytesScalar is Bytes with s for b.
func (r Relation) BytesScalar(dst, a []byte, s byte) {
	done := use.ints.compareBytes[r].ofScalar(dst, a, s)
	compareInGo(r, dst[done:], a[done:], []byte{s}, scalarB)
}

// ofVectors does the whole words if it has a routine, and returns how many bytes it did. So does ofScalar.
func (f *byteForms) ofVectors(dst, a, b []byte) int {
	if a, b = first(a, len(dst)), first(b, len(dst)); f.vectors == nil {
		return 0
	}
	f.vectors(dst, a, b, len(dst)/4)
	return len(dst) &^ 3
}

func (f *byteForms) ofScalar(dst, a []byte, s byte) int {
	if a = first(a, len(dst)); f.scalar == nil {
		return 0
	}
	f.scalar(dst, a, uint32(s)*0x01010101, len(dst)/4)
	return len(dst) &^ 3
}

// ReduceBytes is Reduce for unsigned bytes.
func (op IntOp) ReduceBytes(a []byte) byte {
	f := use.ints.reduceBytes[op]
	if f == nil || len(a) < 8 {
		return reduceInGo(op, a)
	}
	four := f(a, len(a)/4)
	total := byte(four)
	for _, x := range [...]byte{byte(four >> 8), byte(four >> 16), byte(four >> 24), a[len(a)-3], a[len(a)-2], a[len(a)-1]} {
		total = choose(op == IntMax, max(total, x), min(total, x))
	}
	return total
}

// Longs is Ints for int64s.
func (op IntOp) Longs(dst, a, b []int64) {
	if f := use.ints.longs[op].vectors; f != nil {
		f(dst, first(a, len(dst)), first(b, len(dst)), 2*len(dst))
	} else {
		inGo(op, dst, a, b, vectorB)
	}
}

// LongsScalar is Longs with s for b.
func (op IntOp) LongsScalar(dst, a []int64, s int64) {
	if f := use.ints.longs[op].scalar; f != nil {
		f(dst, first(a, len(dst)), uint32(s), uint32(s>>32), 2*len(dst))
	} else {
		inGo(op, dst, a, []int64{s}, scalarB)
	}
}

// AbsLongs is AbsInts for int64s.
func AbsLongs(dst, a []int64) {
	if a = first(a, len(dst)); use.ints.absLongs != nil {
		use.ints.absLongs(dst, a, 2*len(dst))
	} else {
		each(dst, func(i int) int64 { return max(a[i], -a[i]) })
	}
}

// Longs is Ints for int64s.
func (r Relation) Longs(dst []byte, a, b []int64) {
	done := 0
	if f := use.ints.compareLongs[r].vectors; f != nil {
		f(dst, first(a, len(dst)), first(b, len(dst)))
		done = len(dst) &^ (use.lanes - 1)
	}
	compareInGo(r, dst[done:], a[done:], b[done:], vectorB)
}

// LongsScalar is Longs with s for b.
func (r Relation) LongsScalar(dst []byte, a []int64, s int64) {
	done := 0
	if f := use.ints.compareLongs[r].scalar; f != nil {
		f(dst, first(a, len(dst)), uint32(s), uint32(s>>32))
		done = len(dst) &^ (use.lanes - 1)
	}
	compareInGo(r, dst[done:], a[done:], []int64{s}, scalarB)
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
	case IntDiv:
		zip(dst, a, b, mask, func(x, y T) T {
			if y == 0 {
				return 0
			}
			return x / y
		})
	case IntRem:
		zip(dst, a, b, mask, func(x, y T) T {
			if y == 0 {
				return x
			}
			return x % y
		})
	default:
		zip(dst, a, b, mask, func(x, y T) T { return y - x })
	}
}

func compareInGo[T byte | int32 | int64](r Relation, dst []byte, a, b []T, mask int) {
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

// ReduceLongs is Reduce for int64s.
func (op IntOp) ReduceLongs(a []int64) int64 {
	if f := use.ints.reduceLongs[op]; f != nil {
		return f(a, 2*len(a))
	}
	return reduceInGo(op, a)
}

// reduceInGo joins four elements first, so that the total waits for fewer.
func reduceInGo[T byte | int32 | int64](op IntOp, a []T) T {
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
