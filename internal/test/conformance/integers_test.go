package conformance_test

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/tensor"
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func bitsOf[T integer]() int { return 8 * int(unsafe.Sizeof(T(0))) }

// limitsOf returns the least and the greatest T.
func limitsOf[T integer]() (lo, hi T) {
	lo = min(T(1)<<(bitsOf[T]()-1), 0)
	return lo, ^lo
}

// awkward returns an odd number of values, so that rows share words: the type's
// extremes, the counts at which shifts change, and random ones of every length.
func awkward[T integer]() []T {
	rng := rand.New(rand.NewPCG(1, uint64(bitsOf[T]())))
	top, bits := T(1)<<(bitsOf[T]()-1), T(bitsOf[T]())
	values := []T{0, 1, 2, 3, ^T(0), ^T(1), top, top - 1, top + 1, bits - 1, bits, bits + 1, bits / 2, bits/2 - 1, 1 << (bits / 2)}
	for len(values) < 41 {
		values = append(values, T(rng.Uint64())>>rng.IntN(bitsOf[T]()), T(rng.Uint64()))
	}
	return values
}

func mapped[T, R any](values []T, f func(T) R) []R {
	out := make([]R, len(values))
	for i, v := range values {
		out[i] = f(v)
	}
	return out
}

// table returns f of every pair of values.
func table[T any, R tensor.Element](values []T, f func(x, y T) R) *tensor.Tensor {
	rows := mapped(values, func(x T) []R { return mapped(values, func(y T) R { return f(x, y) }) })
	return tensor.From(slices.Concat(rows...), len(values), len(values))
}

// claims pairs what a function computes with what Go says that it should.
type claims struct {
	names     []string
	got, want tensors
}

func (c *claims) add(name string, got, want *tensor.Tensor) {
	c.names, c.got, c.want = append(c.names, name), append(c.got, got), append(c.want, want)
}

// agreesWithGo checks the claims that a function makes of its inputs.
func agreesWithGo(t *testing.T, e *engine.Engine, claim func(c *claims, in tensors), in ...*tensor.Tensor) {
	var c claims
	got, err := try(t.Context(), e, func(in tensors) tensors { c = claims{}; claim(&c, in); return c.got }, in...)
	require.NoError(t, err)
	c = claims{}
	claim(&c, in) // outside a trace, so that the expected values can be read
	for i, name := range c.names {
		fixture.Equal(t, c.want[i], got[i], exactly, name)
	}
}

func quotient[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

func floorQuotient[T integer](x, y T) T {
	if y != 0 && x%y != 0 && (x < 0) != (y < 0) {
		return x/y - 1
	}
	return quotient(x, y)
}

func arithmeticOf[T integer](c *claims, x *tensor.Tensor, v []T) {
	a, b := x.Unsqueeze(1), x
	c.add("Add", a.Add(b), table(v, func(x, y T) T { return x + y }))
	c.add("Sub", a.Sub(b), table(v, func(x, y T) T { return x - y }))
	c.add("Mul", a.Mul(b), table(v, func(x, y T) T { return x * y }))
	c.add("Div", a.Div(b), table(v, quotient[T]))
	c.add("FloorDiv", a.FloorDiv(b), table(v, floorQuotient[T]))
	c.add("Mod", a.Mod(b), table(v, func(x, y T) T { return x - floorQuotient(x, y)*y }))
	c.add("wraps between ops", a.Mul(b).Less(b), table(v, func(x, y T) bool { return x*y < y }))
	c.add("GreaterEqual", a.GreaterEqual(b), table(v, func(x, y T) bool { return x >= y }))
	c.add("Equal", a.Equal(b), table(v, func(x, y T) bool { return x == y }))
	c.add("Maximum", a.Maximum(b), table(v, func(x, y T) T { return max(x, y) }))
	c.add("Minimum", a.Minimum(b), table(v, func(x, y T) T { return min(x, y) }))
	c.add("logic", a.And(b.Not()).Xor(a.Or(b)), table(v, func(x, y T) T { return x&^y ^ (x | y) }))
	c.add("ShiftLeft", a.ShiftLeft(b), table(v, func(x, y T) T { return x << uint64(y) }))
	c.add("ShiftRight", a.ShiftRight(b), table(v, func(x, y T) T { return x >> uint64(y) }))
	c.add("Where", tensor.Where(a.Less(b), a, b), table(v, func(x, y T) T { return min(x, y) }))
	c.add("Neg", x.Neg(), tensor.From(mapped(v, func(x T) T { return -x })))
	c.add("Sign", x.Sign(), tensor.From(mapped(v, func(x T) T { return T(cmp.Compare(x, 0)) })))
	c.add("Abs", x.Abs(), tensor.From(mapped(v, func(x T) T { return x * T(cmp.Compare(x, 0)) })))
}

func castOf[To, T integer](c *claims, x *tensor.Tensor, v []T) {
	want := tensor.From(mapped(v, func(x T) To { return To(x) }))
	c.add("Cast to "+want.DType().String(), x.Cast(want.DType()), want)
	if bitsOf[To]() == bitsOf[T]() {
		c.add("Bitcast to "+want.DType().String(), x.Bitcast(want.DType()), want)
	}
}

// saturated converts a float as Cast should.
func saturated[T integer](f float32) T {
	lo, hi := limitsOf[T]()
	switch {
	case math.IsNaN(float64(f)):
		return 0
	case f <= float32(lo):
		return lo
	case f >= float32(hi):
		return hi
	}
	whole, _ := big.NewFloat(float64(f)).Int(nil)
	if f < 0 {
		return T(whole.Int64())
	}
	return T(whole.Uint64())
}

var awkwardFloats = []float32{
	0, -0.9, 0.9, -1, 127.9, 128, -128.5, -129, 255.5, 256, 32767.5, -32769, 65535.5, 65536, 0x1p31, -0x1p31, 3e9, 0x1.fffffep31, 0x1p32,
	0x1p63, -0x1p63, 1e19, 0x1.fffffep63, 0x1p64, float32(inf), float32(-inf), float32(nan),
}

func castsOf[T integer](c *claims, x, floats *tensor.Tensor, v []T) {
	for _, cast := range []func(*claims, *tensor.Tensor, []T){
		castOf[int8, T], castOf[int16, T], castOf[int32, T], castOf[int64, T], castOf[uint8, T], castOf[uint16, T], castOf[uint32, T], castOf[uint64, T],
	} {
		cast(c, x, v)
	}
	c.add("to float", x.Cast(tensor.Float32), tensor.From(mapped(v, func(x T) float32 { return float32(x) })))
	c.add("to bool", x.Cast(tensor.Bool), tensor.From(mapped(v, func(x T) bool { return x != 0 })))
	c.add("from float", floats.Cast(x.DType()), tensor.From(mapped(awkwardFloats, saturated[T])))
}

// sumsOf takes the type of T's sums as S.
func sumsOf[T, S integer](c *claims, x *tensor.Tensor, v []T) {
	var sum, squares, odd S = 0, 0, 1
	sums := mapped(v, func(x T) S {
		sum, squares, odd = sum+S(x), squares+S(x)*S(x), odd*S(x|1)
		return sum
	})
	c.add("Sum", x.Sum(), tensor.Scalar(sum))
	c.add("CumSum", x.CumSum(0), tensor.From(sums))
	c.add("Prod", x.Or(tensor.FullLike(x, 1)).Prod(), tensor.Scalar(odd))
	c.add("MatMul", x.MatMul(x), tensor.Scalar(squares))
}

func orderOf[T integer](c *claims, x *tensor.Tensor, v []T) {
	sorted := slices.Sorted(slices.Values(v))
	up, _ := x.Sort(0, false)
	c.add("Sort", up, tensor.From(sorted))
	slices.Reverse(sorted)
	top, _ := x.TopK(9, 0)
	c.add("TopK", top, tensor.From(sorted[:9]))
	c.add("Min", x.Min(), tensor.Scalar(slices.Min(v)))
	c.add("ArgMax", x.ArgMax(0), tensor.Scalar(slices.Index(v, slices.Max(v))))
}

// movesOf uses T as indices too.
func movesOf[T integer](c *claims, x *tensor.Tensor, v []T) {
	index := x.And(tensor.FullLike(x, 7))
	added, replaced := slices.Clone(v), slices.Clone(v)
	for _, x := range v {
		added[x&7], replaced[x&7] = added[x&7]+x, x
	}
	c.add("Take", x.Take(0, index), tensor.From(mapped(v, func(x T) T { return v[x&7] })))
	c.add("ScatterAdd", x.ScatterAdd(0, index, x), tensor.From(added))
	c.add("Scatter", x.Scatter(0, index, x), tensor.From(replaced))
	c.add("views", tensor.Concat(0, x.Slice(0, 1, 4), x.Pad(0, 2, 1)), tensor.From(slices.Concat(v[1:4], []T{0, 0}, v, []T{0})))
}

func integerType[T, S integer](t *testing.T, e *engine.Engine) {
	v := awkward[T]()
	x := tensor.From(v)
	t.Run(x.DType().String(), func(t *testing.T) {
		agreesWithGo(t, e, func(c *claims, in tensors) {
			arithmeticOf(c, in[0], v)
			castsOf(c, in[0], in[1], v)
			sumsOf[T, S](c, in[0], v)
			orderOf(c, in[0], v)
			movesOf(c, in[0], v)
		}, x, tensor.From(awkwardFloats))

		_, greatest := limitsOf[T]()
		_, err := try(t.Context(), e, func(in tensors) tensors { return tensors{in[0].Take(0, in[1])} }, x, tensor.From([]T{0, greatest}))
		assert.ErrorContains(t, err, "out of range")
	})
}

func TestIntegersAgreeWithGo(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		integerType[int8, int64](t, e)
		integerType[int16, int64](t, e)
		integerType[int32, int32](t, e)
		integerType[int64, int64](t, e)
		integerType[uint8, int64](t, e)
		integerType[uint16, int64](t, e)
		integerType[uint32, uint32](t, e)
		integerType[uint64, uint64](t, e)
	})
}

func TestBitcastKeepsEveryBitAndPassesNoGradient(t *testing.T) {
	halves := make([]uint16, 1<<16)
	for i := range halves {
		halves[i] = uint16(i)
	}
	words := append(awkward[uint32](), 0x7f800001, 0xffc12345) // and NaNs with payloads
	everywhere(t, tensors{tensor.From(halves), tensor.From(words), vector(1, -2.5)},
		func(in tensors) tensors {
			x := in[2]
			return append(withGradient(x.Bitcast(tensor.Float32).Mul(x), x), x.Bitcast(tensor.Uint32),
				in[0].Bitcast(tensor.Float16).Bitcast(tensor.BFloat16).Bitcast(tensor.Uint16), in[1].Bitcast(tensor.Float32).Bitcast(tensor.Uint32))
		},
		tensors{vector(1, 6.25), vector(1, -2.5), tensor.From([]uint32{math.Float32bits(1), math.Float32bits(-2.5)}), tensor.From(halves), tensor.From(words)},
		exactly)
}
