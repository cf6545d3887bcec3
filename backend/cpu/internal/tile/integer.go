package tile

import (
	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

type number interface{ simd.Integer | float32 }

// integerOps has each op as it is, and with its arguments exchanged if simd has that.
var integerOps = map[ir.Op][]simd.IntOp{
	ir.Add: {simd.IntAdd, simd.IntAdd},
	ir.Sub: {simd.IntSub, simd.IntSubFrom},
	ir.Mul: {simd.IntMul, simd.IntMul},
	ir.Max: {simd.IntMax, simd.IntMax},
	ir.Min: {simd.IntMin, simd.IntMin},
	ir.And: {simd.IntAnd, simd.IntAnd},
	ir.Or:  {simd.IntOr, simd.IntOr},
	ir.Xor: {simd.IntXor, simd.IntXor},
	ir.Div: {simd.IntDiv},
	ir.Rem: {simd.IntRem},
	ir.Shl: {simd.IntShl},
	ir.Shr: {simd.IntShr},
}

// integerRelations is as integerOps.
var integerRelations = map[ir.Op][]simd.Relation{
	ir.Less:      {simd.Below, simd.Above},
	ir.LessEqual: {simd.AtMost, simd.AtLeast},
	ir.Equal:     {simd.Same, simd.Same},
}

func int32Functions() map[ir.Op]function {
	all := integerFunctions(simd.AbsInts, simd.IntOp.IntsScalar)
	addForms(all, integerOps, simd.IntOp.Ints, simd.IntOp.IntsScalar)
	addForms(all, integerRelations, simd.Relation.Ints, simd.Relation.IntsScalar)
	all[ir.Field] = function{vectors: ternary(field)}
	return all
}

func int64Functions() map[ir.Op]function {
	all := integerFunctions(simd.AbsLongs, simd.IntOp.LongsScalar)
	addForms(all, integerOps, simd.IntOp.Longs, simd.IntOp.LongsScalar)
	addForms(all, integerRelations, simd.Relation.Longs, simd.Relation.LongsScalar)
	return all
}

func integerFunctions[T int32 | int64](abs func(dst, a []T), scalar func(simd.IntOp, []T, []T, T)) map[ir.Op]function {
	return map[ir.Op]function{
		ir.Neg: {vectors: unary(func(dst, a []T) { scalar(simd.IntSubFrom, dst, a, 0) })},
		ir.Abs: {vectors: unary(abs)},
	}
}

// addForms adds a function for each of some ops, given simd's routines for two vectors, and for a vector and a scalar.
func addForms[Op, D, A any](all map[ir.Op]function, ops map[ir.Op][]Op, vectors func(Op, []D, []A, []A), scalar func(Op, []D, []A, A)) {
	for name, op := range ops {
		f := function{vectors: binary(func(dst []D, a, b []A) { vectors(op[0], dst, a, b) })}
		f.scalar[1] = scalarSecond(func(dst []D, a []A, s A) { scalar(op[0], dst, a, s) })
		if len(op) > 1 {
			f.scalar[0] = scalarFirst(func(dst []D, b []A, s A) { scalar(op[1], dst, b, s) })
		}
		all[name] = f
	}
}

// byteFunctions are the ops that simd does on bytes as they are.
var byteFunctions = func() map[ir.Op]function {
	all := map[ir.Op]function{}
	addForms(all, integerOps, simd.IntOp.Bytes, simd.IntOp.BytesScalar)
	delete(all, ir.Div) // which are quicker on Int32s
	delete(all, ir.Rem)
	addForms(all, integerRelations, simd.Relation.Bytes, simd.Relation.BytesScalar)
	return all
}()

func boolFunctions() map[ir.Op]function {
	not := func(dst, a []byte) { simd.IntXor.BytesScalar(dst, a, 1) }
	return map[ir.Op]function{
		ir.Not:   {vectors: unary(not)},
		ir.And:   byteFunctions[ir.And],
		ir.Or:    byteFunctions[ir.Or],
		ir.Xor:   byteFunctions[ir.Xor],
		ir.Equal: byteFunctions[ir.Equal],
	}
}

func field(dst, words, positions, widths []int32) {
	for i, width := range widths {
		dst[i] = words[i] << ((32 - positions[i] - width) & 31) >> ((32 - width) & 31)
	}
}

// philox takes a key and a stream for each element.
func philox(dst []int32, keys, streams []int64, indices []int32) {
	for i, index := range indices {
		simd.Philox(dst[i:i+1], uint64(keys[i]), uint64(streams[i]), uint32(index))
	}
}

// philoxRuns takes one key and one stream for each row, and computes each run of consecutive indices at once.
func philoxRuns(dst, keys, streams, indices Block, h, w int) {
	for i := range h {
		words, at := Slice[int32](dst.row(i), w), Slice[int32](indices.row(i), w)
		for len(at) > 0 {
			n, from := 1, at[0]
			for n < len(at) && at[n] == from+int32(n) {
				n++
			}
			simd.Philox(words[:n], *(*uint64)(keys.row(i)), *(*uint64)(streams.row(i)), uint32(from))
			words, at = words[n:], at[n:]
		}
	}
}
