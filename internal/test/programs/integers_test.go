package programs

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// intType is a type of integers. The interpreter holds each in an int64: a uint64 as its bits, and any other as its value.
type intType struct {
	dtype  tensor.DType
	bits   int
	signed bool
}

var (
	int64Type = intType{tensor.Int64, 64, true}
	intTypes  = []intType{
		{tensor.Int8, 8, true}, {tensor.Int16, 16, true}, {tensor.Int32, 32, true}, int64Type,
		{tensor.Uint8, 8, false}, {tensor.Uint16, 16, false}, {tensor.Uint32, 32, false}, {tensor.Uint64, 64, false},
	}
)

func (it intType) wrap(x int64) int64 {
	unused := 64 - it.bits
	if it.signed {
		return x << unused >> unused
	}
	return int64(uint64(x) << unused >> unused)
}

func (it intType) compare(x, y int64) int {
	if it.signed {
		return cmp.Compare(x, y)
	}
	return cmp.Compare(uint64(x), uint64(y))
}

func (it intType) max(x, y int64) int64 { return slices.MaxFunc([]int64{x, y}, it.compare) }
func (it intType) min(x, y int64) int64 { return slices.MinFunc([]int64{x, y}, it.compare) }

func (it intType) div(x, y int64) int64 {
	switch {
	case y == 0:
		return 0
	case it.signed:
		return x / y
	}
	return int64(uint64(x) / uint64(y))
}

func (it intType) floorDiv(x, y int64) int64 {
	if it.signed && y != 0 && x%y != 0 && (x < 0) != (y < 0) {
		return x/y - 1
	}
	return it.div(x, y)
}

// accumulator returns the type of sums and products along an axis.
func (it intType) accumulator() intType {
	if it.bits < 32 {
		return int64Type
	}
	return it
}

func plus(_ intType, x, y int64) int64  { return x + y }
func times(_ intType, x, y int64) int64 { return x * y }

var intBinaries = []struct {
	name      string
	record    func(x, y T) T
	interpret func(it intType, x, y int64) int64
}{
	{"Add", T.Add, plus},
	{"Mul", T.Mul, times},
	{"Sub", T.Sub, func(_ intType, x, y int64) int64 { return x - y }},
	{"Div", T.Div, intType.div},
	{"FloorDiv", T.FloorDiv, intType.floorDiv},
	{"Mod", T.Mod, func(it intType, x, y int64) int64 { return x - y*it.floorDiv(x, y) }},
	{"Maximum", T.Maximum, intType.max},
	{"Minimum", T.Minimum, intType.min},
	{"Where(x ≤ y)", func(x, y T) T { return tensor.Where(x.LessEqual(y), x, y) }, intType.min},
	{"And(Not)", func(x, y T) T { return x.And(y.Not()) }, func(_ intType, x, y int64) int64 { return x &^ y }},
	{"Or", T.Or, func(_ intType, x, y int64) int64 { return x | y }},
	{"Xor", T.Xor, func(_ intType, x, y int64) int64 { return x ^ y }},
	{"ShiftLeft", T.ShiftLeft, func(_ intType, x, y int64) int64 { return x << uint64(y) }},
	{"ShiftRight", T.ShiftRight, func(it intType, x, y int64) int64 {
		if it.signed {
			return x >> uint64(y)
		}
		return int64(uint64(x) >> uint64(y))
	}},
}

var intReductions = []struct {
	name      string
	reduce    func(T, ...int) T
	scan      func(T, int) T // nil if it has none, and then it keeps the type
	interpret func(it intType, x, y int64) int64
}{
	{"Sum", T.SumKeep, T.CumSum, plus},
	{"Prod", T.ProdKeep, T.CumProd, times},
	{"Max", T.MaxKeep, nil, intType.max},
	{"Min", T.MinKeep, nil, intType.min},
}

// intExpr is an expression in integers, of some inputs of the program. Those are exact, so it is too.
type intExpr struct {
	intType
	text      string
	shape     []int
	record    func(inputs tensors) T
	interpret func(inputs []arrayOf[float32]) arrayOf[int64]
}

// integers adds an expression in integers, and gives its remainders by a prime as floats.
func integers(g *generator, x int) {
	const prime = 65521
	var args []int
	e := g.intInput(oneOf(g, intTypes...), g.shapes[x], &args)
	for range 1 + g.IntN(3) {
		e = g.intOp(e, &args)
	}
	g.examine(g.op(e.text, e.shape, args, func(x tensors) T {
		return e.record(x).Cast(tensor.Int64).Mod(tensor.Scalar(int64(prime))).Cast(tensor.Float32).Scale(0x1p-16)
	}, func(t *tape, x []array) array {
		result := e.interpret(each(x, func(a array) arrayOf[float32] {
			return arrayOf[float32]{a.shape, each(a.elements, func(e scalar) float32 { return float32(t.entries[e].value) })}
		}))
		return array{e.shape, each(result.elements, func(n int64) scalar { return t.leaf(float64((n%prime+prime)%prime)*0x1p-16, 0) })}
	}), nil)
}

// intInput adds an input to args, and makes integers of it: by a cast, which saturates, or from its bits.
func (g *generator) intInput(it intType, shape []int, args *[]int) intExpr {
	i, scale := len(*args), oneOf(g, 0, 0, 4, 32, math.Ldexp(1, it.bits-1))
	*args = append(*args, g.input(shape))
	const scramble = 0x1e3779b97f4a7c15
	record := func(x T) T { return x.Bitcast(tensor.Int32).Cast(tensor.Int64).Mul(tensor.Scalar(int64(scramble))) }
	convert := func(x float32) int64 { return it.wrap(int64(int32(math.Float32bits(x))) * scramble) }
	if scale > 0 {
		record, convert = func(x T) T { return x.Scale(scale) }, func(x float32) int64 { return it.saturate(float64(x) * scale) }
	}
	return intExpr{
		it, fmt.Sprintf("%v(%g)", it.dtype, scale), shape, func(x tensors) T { return record(x[i]).Cast(it.dtype) },
		func(x []arrayOf[float32]) arrayOf[int64] { return arrayOf[int64]{shape, each(x[i].elements, convert)} },
	}
}

func (it intType) saturate(x float64) int64 {
	switch top := math.Ldexp(1, it.bits-1); {
	case !it.signed && x >= 2*top:
		return it.wrap(-1)
	case !it.signed:
		return int64(uint64(max(x, 0)))
	case x >= top:
		return 1<<(it.bits-1) - 1
	default:
		return int64(max(x, -top))
	}
}

// then returns an op of e, whose results wrap around in some type.
func (e intExpr) then(text string, it intType, shape []int, record func(T) T, interpret func(arrayOf[int64]) arrayOf[int64]) intExpr {
	return intExpr{
		it, e.text + "." + text, shape, func(x tensors) T { return record(e.record(x)) },
		func(x []arrayOf[float32]) arrayOf[int64] { return interpret(e.interpret(x)).mapped(it.wrap) },
	}
}

func (g *generator) intOp(e intExpr, args *[]int) intExpr {
	switch choice, other := g.IntN(8), g.partner(e.shape); {
	case choice < 3 && len(e.shape) > 0 && count(e.shape) > 0:
		return g.intOpAlong(e, g.IntN(len(e.shape)))
	case choice == 4 && len(e.shape) > 0 && count(e.shape) > 0:
		return g.intMove(e, g.IntN(len(e.shape)))
	case choice == 3 || !g.fits(broadcast(e.shape, other)):
		it := oneOf(g, intTypes...)
		return e.then(it.dtype.String(), it, e.shape, func(x T) T { return x.Cast(it.dtype) }, func(a arrayOf[int64]) arrayOf[int64] { return a })
	default:
		o, f := oneOf(g, intBinaries...), g.intInput(e.intType, other, args)
		return intExpr{
			e.intType, fmt.Sprintf("%s.%s(%s)", e.text, o.name, f.text), broadcast(e.shape, other),
			func(x tensors) T { return o.record(e.record(x), f.record(x)) },
			func(x []arrayOf[float32]) arrayOf[int64] {
				return zip(e.interpret(x), f.interpret(x), func(a, b int64) int64 { return e.wrap(o.interpret(e.intType, a, b)) })
			},
		}
	}
}

// intMove returns an op that pads an axis, or adds its elements to one another.
func (g *generator) intMove(e intExpr, axis int) intExpr {
	size, before := e.shape[axis], 1+g.IntN(3)
	if padded := with(e.shape, axis, before+size); g.IntN(2) == 0 && g.fits(padded) {
		return e.then(fmt.Sprintf("PadWrap(%d, %d)", axis, before), e.intType, padded, func(x T) T { return x.PadWrap(axis, before, 0) },
			func(a arrayOf[int64]) arrayOf[int64] {
				return tabulate(padded, func(at []int) int64 { return a.at(with(at, axis, modulo(at[axis]-before, size))) })
			})
	}
	to := g.ints(size, with(slices.Repeat([]int{1}, len(e.shape)), axis, size)...)
	return e.then(fmt.Sprintf("ScatterAdd(%d)", axis), e.intType, e.shape, func(x T) T { return x.ScatterAdd(axis, hidden(x, to), x) },
		func(a arrayOf[int64]) arrayOf[int64] {
			return a.lines(axis, size, func(line []int64) []int64 {
				for i, x := range slices.Clone(line) {
					line[to.elements[i]] += x
				}
				return line
			})
		})
}

// intOpAlong returns a reduction, a scan or a sort.
func (g *generator) intOpAlong(e intExpr, axis int) intExpr {
	o, it := oneOf(g, intReductions...), e.intType
	if o.scan != nil {
		it = it.accumulator()
	}
	combine := func(x, y int64) int64 { return o.interpret(it, x, y) }
	switch choice := g.IntN(3); {
	case choice == 0:
		k := 1 + g.IntN(e.shape[axis])
		return e.then(fmt.Sprintf("TopK(%d, %d)", k, axis), intTypes[2], with(e.shape, axis, k), func(x T) T {
			_, places := x.TopK(k, axis)
			return places
		}, func(a arrayOf[int64]) arrayOf[int64] {
			return a.lines(axis, k, func(line []int64) []int64 {
				return each(order(line, true, e.compare), func(i int) int64 { return int64(i) })
			})
		})
	case choice == 1 && o.scan != nil:
		return e.then(fmt.Sprintf("Cum%s(%d)", o.name, axis), it, e.shape, func(x T) T { return o.scan(x, axis) },
			func(a arrayOf[int64]) arrayOf[int64] { return a.scanned(axis, combine) })
	}
	return e.then(fmt.Sprintf("%s(%d)", o.name, axis), it, with(e.shape, axis, 1), func(x T) T { return o.reduce(x, axis) },
		func(a arrayOf[int64]) arrayOf[int64] {
			return a.reduced([]int{axis}, func(terms []int64) int64 { return fold(terms, combine) })
		})
}
