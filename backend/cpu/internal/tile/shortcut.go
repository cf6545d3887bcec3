package tile

import (
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// shortcut computes v, with some of the values that it needs, in fewer passes
// than one each, and to the same bits. It returns none if it cannot.
func (c *compiler) shortcut(v *kernel.Value) int {
	switch {
	case v.Op == ir.Sub && v.DType == ir.Int64:
		return c.floored(v)
	case v.Op == ir.Where:
		if v.DType == ir.Int64 {
			if value := c.floored(v); value != none {
				return value
			}
		}
		return c.limit(v)
	case v.Op == ir.Cast && v.DType == ir.Uint8:
		return c.onBytes(&c.k.Values[v.Args[0]])
	case v.Op == ir.Cast && v.DType == ir.Float16:
		return onHalves[simd.Float16](c, v)
	case v.Op == ir.Cast && v.DType == ir.BFloat16:
		return onHalves[simd.BFloat16](c, v)
	case v.Op.Compares():
		return c.onBytes(v)
	case v.Op == ir.ReduceMax || v.Op == ir.ReduceMin:
		return c.extremeByte(v)
	case v.Op == ir.Sub && v.DType == ir.Float32:
		if value := c.sign(v); value != none {
			return value
		}
	case v.Op == ir.ReduceSum && v.DType == ir.Float32:
		return c.sumProducts(v)
	case v.Op == ir.Mul && v.DType == ir.Float32:
		for side, x := range v.Args {
			if c.isNormalCDF(v.Args[1-side], x) {
				c.p.Cost += ir.Erf.Cost()
				return c.compute(function{vectors: unary(simd.GELU)}, v.DType, c.value(x))
			}
		}
	}
	return c.pair(v)
}

// private returns a value if it has an op, and only one other needs it; or else nil.
func (c *compiler) private(i int, op ir.Op) *kernel.Value {
	if i == none || c.k.Values[i].Op != op || c.uses[i] > 1 || c.lowered[i] != none {
		return nil
	}
	return &c.k.Values[i]
}

// beside returns the other argument of a private value that applies a commutative op to a constant, or none.
func (c *compiler) beside(i int, op ir.Op, constant float32) int {
	if v := c.private(i, op); v != nil {
		for side, arg := range v.Args {
			if c.k.Values[arg].Op == ir.Const && c.k.Values[arg].Const == ir.FloatScalar(constant) {
				return v.Args[1-side]
			}
		}
	}
	return none
}

// isNormalCDF reports whether a value is (Erf(x·√½) + 1)·½, whose product with x is GELU.
func (c *compiler) isNormalCDF(i, x int) bool {
	erf := c.private(c.beside(c.beside(i, ir.Mul, 0.5), ir.Add, 1), ir.Erf)
	return erf != nil && c.beside(erf.Args[0], ir.Mul, 1/math.Sqrt2) == x
}

// sumProducts multiplies as it sums, as in a variance and the gradients of norms.
func (c *compiler) sumProducts(v *kernel.Value) int {
	const shortest = 64 // a shorter row does not pay for a call of its own
	product := c.private(v.Args[0], ir.Mul)
	if product == nil || c.spec.Width < shortest || !simd.Assembly() {
		return none
	}
	a, b := c.value(product.Args[0]), c.value(product.Args[1])
	if c.shape(a)&c.shape(b)&perCol == 0 {
		return none
	}
	return c.reduction(ir.Float32, sumProductRows, sumProductColumns, a, b)
}

// limit takes Where(x < s, s, x) or Where(s < x, s, x) for a constant s, which are the halves of a clamp.
func (c *compiler) limit(v *kernel.Value) int {
	test, s, x := &c.k.Values[v.Args[0]], v.Args[1], v.Args[2]
	if test.Op != ir.Less || c.k.Values[s].Op != ir.Const {
		return none
	}
	for side, op := range []ir.Op{ir.Max, ir.Min} {
		if test.Args[side] != x || test.Args[1-side] != s || c.shape(c.value(x)) == uniform {
			continue
		}
		f := elementwise(op, v.DType)
		if v.DType == ir.Float32 { // those ops would tell −0 from 0
			f = function{scalar: [2]blockFunc{1: scalarSecond([]func(dst, a []float32, s float32){simd.Raise, simd.Lower}[side])}}
		}
		return c.compute(f, v.DType, c.value(x), c.value(s))
	}
	return none
}

// sign takes Cast(0 < x) − Cast(x < 0).
func (c *compiler) sign(v *kernel.Value) int {
	above, below := c.argsOf(v.Args[0], ir.Cast), c.argsOf(v.Args[1], ir.Cast)
	if above == nil || below == nil {
		return none
	}
	test := c.argsOf(above[0], ir.Less)
	if test == nil || !c.applies(below[0], ir.Less, test[1], test[0]) {
		return none
	}
	if zero := &c.k.Values[test[0]]; zero.Op != ir.Const || zero.DType != ir.Float32 || zero.Const != 0 {
		return none
	}
	return c.compute(function{vectors: unary(simd.Sign)}, ir.Float32, c.value(test[1]))
}

// onHalves computes a cast of an op on two 16-bit values of its type, which the planner has widened.
func onHalves[W simd.Weight](c *compiler, cast *kernel.Value) int {
	op := c.k.Values[cast.Args[0]].Op
	forms, ok := pairable[op]
	v := c.private(cast.Args[0], op)
	if !ok || v == nil || v.DType != ir.Float32 {
		return none
	}
	f, a, b := simd.Arithmetic[W](forms[0]), c.argsOf(v.Args[0], ir.Cast), c.argsOf(v.Args[1], ir.Cast)
	if f == nil || a == nil || b == nil || c.k.Values[a[0]].DType != cast.DType || c.k.Values[b[0]].DType != cast.DType {
		return none
	}
	x, y := c.value(a[0]), c.value(b[0])
	if c.shape(x)&c.shape(y)&perCol == 0 { // a scalar is better left one
		return none
	}
	return c.compute(function{vectors: binary(f)}, cast.DType, x, y)
}

// onBytes computes an op whose arguments are bytes that the planner has widened: a
// comparison as a Bool, and any other as its low byte.
func (c *compiler) onBytes(v *kernel.Value) int {
	f, ok := byteFunctions[v.Op]
	if !ok {
		return none
	}
	args := c.byteArgs(v)
	if args == nil {
		return none
	}
	return c.compute(f, ir.Uint8, args...)
}

// extremeByte finds the greatest or least in each row of widened bytes.
func (c *compiler) extremeByte(v *kernel.Value) int {
	if c.foldsColumns() {
		return none
	}
	args, op := c.byteArgs(v), integerOps[joins[v.Op]][0]
	if args == nil {
		return none
	}
	return c.reduction(ir.Int32, eachRow(func(a []byte) int32 { return int32(op.ReduceBytes(a)) }), nil, c.asRows(args[0]))
}

// byteArgs returns v's arguments as bytes, if they are bytes that the planner has widened, or else nil.
func (c *compiler) byteArgs(v *kernel.Value) []int {
	for _, i := range v.Args {
		arg := &c.k.Values[i]
		widened := arg.Op == ir.Cast && c.k.Values[arg.Args[0]].DType == ir.Uint8
		if arg.DType != ir.Int32 || !widened && (arg.Op != ir.Const || uint64(arg.Const) > math.MaxUint8) {
			return nil
		}
	}
	args := make([]int, len(v.Args))
	for j, i := range v.Args {
		if arg := &c.k.Values[i]; arg.Op == ir.Cast {
			args[j] = c.value(arg.Args[0])
		} else {
			args[j] = c.cast(c.value(i), ir.Int32, ir.Uint8)
		}
	}
	return args
}

// philox passes a key and a stream as scalars, as they are wherever a tensor is drawn whole.
func (c *compiler) philox(args []int) int {
	keys, s := c.shape(args[0])|c.shape(args[1]), c.shape(args[2])
	if s == uniform || keys|s != s || keys&s.along() != 0 {
		return c.compute(function{vectors: ternary(philox)}, ir.Int32, args...)
	}
	return c.emit(instr{action: compute, shape: s, size: 4, args: args, fn: philoxRuns, steps: [3]int{2: 4}})
}
