package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
)

// Run checks a device on every case, and on a few random graphs, as subtests.
func Run(t *testing.T, dev backend.Device) {
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			c := NewCase(1)
			tc.build(c)
			c.Check(t, dev)
		})
	}
	RunRandom(t, dev, 0, 12)
}

// RunRandom checks a device on the random graphs with seeds from first to before end.
func RunRandom(t *testing.T, dev backend.Device, first, end uint64) {
	for seed := first; seed < end; seed++ {
		t.Run(fmt.Sprint("random", seed), func(t *testing.T) { Random(seed).Check(t, dev) })
	}
}

const (
	f32 = ir.Float32
	i32 = ir.Int32
	ulp = 1.0 / (1 << 23)
)

var (
	apply    = ir.Apply
	inf, nan = math.Inf(1), math.NaN()
)

func scalars(dt ir.DType, values ...float64) []ir.Scalar {
	out := make([]ir.Scalar, len(values))
	for i, v := range values {
		out[i] = dt.Scalar(v)
	}
	return out
}

// edges returns awkward values of a type.
func edges(dt ir.DType) []ir.Scalar {
	if dt.Size() == 8 {
		return []ir.Scalar{0, 1, -1, 7, -3, 256, 1 << 31, -1<<32 - 5, 1<<53 + 1, 0x123456789abcdef, math.MaxInt64, math.MinInt64}
	}
	return scalars(dt, 0, math.Copysign(0, -1), 1e-3, -0.01, 0.3, 0.5, -0.5, 1, -1, 1.5, 2, 2.5, -3, 7.25, -20, 255.5, 300, 1e5, -3e9, 1e19, inf, -inf, nan)
}

// everyPair adds two inputs that hold each pair of the type's awkward values.
func everyPair(c *Case, dt ir.DType) (x, y *ir.Node) {
	e := edges(dt)
	square := ir.Shape{len(e), len(e)}
	return c.Input(dt, e, len(e), 1).Broadcast(square), c.Input(dt, e, square...)
}

func binaryOps(dt ir.DType, ops ...ir.Op) func(*Case) {
	return func(c *Case) {
		x, y := everyPair(c, dt)
		for _, op := range ops {
			c.Want(apply(op, x, y))
		}
	}
}

func integerOps(dt ir.DType) func(*Case) {
	return func(c *Case) {
		binaryOps(dt, ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Rem, ir.Max, ir.Min, ir.And, ir.Or, ir.Xor, ir.Shl, ir.Shr, ir.Less, ir.LessEqual, ir.Equal)(c)
		c.Want(apply(ir.Neg, c.Params[1]), apply(ir.Abs, c.Params[1]))
	}
}

var cases = []struct {
	name  string
	build func(*Case)
}{
	{"float functions", func(c *Case) {
		c.Rel, c.Abs = 8*ulp, 1e-37
		x := c.Input(f32, append(edges(f32), scalars(f32, 1e-10, -1e-20, 0.999, 1.001, 10, -10, 80, -80, 200)...), 32)
		for _, op := range []ir.Op{ir.Neg, ir.Abs, ir.Exp, ir.Expm1, ir.Log, ir.Log1p, ir.Sqrt, ir.Tanh, ir.Erf, ir.Sigmoid, ir.Floor, ir.Round} {
			c.Want(apply(op, x))
		}
	}},
	{"sine and cosine", func(c *Case) {
		c.Abs = 4 * ulp
		x := c.Input(f32, scalars(f32, 0, 1e-6, 0.5, -1, 1.5708, 3.14159, -4, 100, -12345.6, 1e5, 3e6, inf, nan), 13)
		c.Want(apply(ir.Sin, x), apply(ir.Cos, x))
	}},
	{"float arithmetic", binaryOps(f32, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min, ir.Less, ir.LessEqual, ir.Equal)},
	{"division and angles", func(c *Case) { c.Rel, c.Abs = 8*ulp, 1e-37; binaryOps(f32, ir.Div, ir.Atan2)(c) }},
	{"remainders", func(c *Case) {
		binaryOps(f32, ir.Fmod)(c)
		anySize := func() float64 { return math.Ldexp(c.rng.NormFloat64(), c.rng.IntN(210)-85) }
		c.Want(apply(ir.Fmod, c.drawn(f32, ir.Shape{2001}, anySize), c.drawn(f32, ir.Shape{2001}, anySize)))
	}},
	{"powers", func(c *Case) { c.Rel, c.Abs = 1e-5, 1e-37; binaryOps(f32, ir.Pow)(c) }},
	{"int32 arithmetic", integerOps(i32)},
	{"int64 arithmetic", integerOps(ir.Int64)},
	{"uint64 arithmetic", integerOps(ir.Uint64)},
	{"uint8 arithmetic", binaryOps(ir.Uint8, ir.Add, ir.Mul, ir.Less)},
	{"16-bit arithmetic", func(c *Case) { binaryOps(ir.Float16, ir.Add)(c); binaryOps(ir.BFloat16, ir.Mul)(c) }},
	{"logic", func(c *Case) {
		binaryOps(ir.Bool, ir.And, ir.Or, ir.Xor)(c)
		c.Want(apply(ir.Not, c.Params[1]), apply(ir.Where, c.Params[1], c.Whole(ir.Int64, -9, 9, 23, 23), c.Whole(ir.Int64, -9, 9, 23, 23)))
	}},
	{"casts", func(c *Case) {
		for from := range ir.NumDTypes {
			x := c.Input(from, edges(from), 23)
			for to := range ir.NumDTypes {
				c.Want(x.Cast(to))
			}
		}
	}},
	{"bitcasts", func(c *Case) {
		x, h := c.Whole(f32, -99, 99, 23), c.Whole(ir.Float16, -99, 99, 23)
		c.Want(x.Bitcast(ir.Uint32), apply(ir.Add, x.Bitcast(i32), x.Bitcast(i32).Like(1<<23)).Bitcast(f32), h.Bitcast(ir.Int16).Cast(i32))
	}},
	{"random bits", func(c *Case) {
		shape := ir.Shape{37}
		key, stream := c.Input(ir.Int64, []ir.Scalar{0x123456789abcdef}), c.Input(ir.Int64, []ir.Scalar{-1<<40 + 3})
		c.Want(apply(ir.Philox, key.Broadcast(shape), stream.Broadcast(shape), ir.Coordinate(shape, 0)))
	}},
	{"views", func(c *Case) {
		x, b := c.Whole(f32, -9, 9, 4, 6, 8), c.Whole(ir.Uint8, 0, 255, 5, 7)
		c.Want(x.Permute(2, 0, 1).Reshape(16, 12), x.Slice(2, 7, -1, 8), x.Slice(1, 1, 2, 3).Pad(2, 1, 2).Pad(0, 2, 0),
			x.Pad(2, 1, 1).Window(2, 3, 2, 1), x.Concat(2, apply(ir.Neg, x)), b.Swap(0, 1), b.Concat(1, b.Slice(1, 6, -1, 7)))
	}},
	{"reductions", func(c *Case) {
		x, long := c.Whole(f32, -3, 3, 7, 33, 20), c.Whole(f32, -3, 3, 70001)
		c.Want(x.Reduce(ir.ReduceSum, 2), x.Reduce(ir.ReduceSum, 0, 1), x.Reduce(ir.ReduceMax, 1), x.Reduce(ir.ReduceMin, 0, 2),
			long.Reduce(ir.ReduceSum, 0), c.Whole(f32, -3, 3, 5000, 3).Reduce(ir.ReduceSum, 0),
			c.Input(f32, edges(f32), 6, 5).Reduce(ir.ReduceMax, 1), c.Whole(i32, -3, 3, 5, 9).Reduce(ir.ReduceProd, 1),
			c.Input(ir.Int64, edges(ir.Int64), 3, 300).Reduce(ir.ReduceSum, 1), c.Input(ir.Int64, edges(ir.Int64), 5, 2).Reduce(ir.ReduceMin, 0))
	}},
	{"rows in several passes", func(c *Case) {
		c.Rel, c.Abs = 1e-5, 1e-7
		for _, x := range []*ir.Node{c.Normal(37, 10), c.Normal(9, 128), c.Normal(3, 2051)} {
			e := apply(ir.Exp, apply(ir.Sub, x, x.Reduce(ir.ReduceMax, 1).Broadcast(x.Shape)))
			sum := e.Reduce(ir.ReduceSum, 1)
			c.Want(apply(ir.Div, e, sum.Broadcast(x.Shape)), sum)
		}
	}},
	{"matmuls", func(c *Case) {
		m := func(shape ...int) *ir.Node { return c.Whole(f32, -3, 3, shape...) }
		c.Want(m(64, 32).MatMul(m(32, 128)), m(37, 19).MatMul(m(19, 67)), m(68, 40).MatMul(m(36, 40).Swap(0, 1)),
			m(300, 20).Swap(0, 1).MatMul(m(300, 24)), m(3, 5, 7).MatMul(m(3, 7, 2)), m(9, 1).MatMul(m(1, 11)),
			m(1, 96).MatMul(m(50, 96).Swap(0, 1)), m(3, 70).MatMul(m(70, 33)), m(2, 9001).MatMul(m(9001, 1)))
	}},
	{"matmuls of other types", func(c *Case) {
		c.Want(c.Whole(i32, -1e5, 1e5, 5, 9).MatMul(c.Whole(i32, -1e5, 1e5, 9, 6)),
			c.Input(ir.Int64, edges(ir.Int64), 3, 5).MatMul(c.Input(ir.Int64, edges(ir.Int64), 5, 2)),
			c.Whole(f32, -3, 3, 2, 48).MatMul(c.Whole(ir.BFloat16, -3, 3, 20, 48).Cast(f32).Swap(0, 1)),
			c.Whole(ir.Float16, -3, 3, 17, 8).MatMul(c.Whole(ir.Float16, -3, 3, 8, 9)))
	}},
	{"matmuls of 8-bit weights", quantizedMatMuls(8)},
	{"matmuls of 4-bit weights", quantizedMatMuls(4)},
	{"views of quantised weights", quantizedViews},
	{"a matmul with an epilogue", func(c *Case) {
		c.Rel, c.Abs = 1e-5, 1e-5
		w := c.Normal(24, 40)
		g := c.Normal(24, 50).MatMul(c.Normal(50, 40))
		h := apply(ir.Tanh, apply(ir.Add, g, c.Normal(40).Broadcast(g.Shape)))
		c.Want(h.Reshape(24, 5, 8).Swap(0, 1), apply(ir.Less, h, h.Like(2)))
		c.Write(w, apply(ir.Sub, w, g))
	}},
	{"convolution", func(c *Case) {
		x, w := c.Whole(f32, -3, 3, 2, 3, 9, 10), c.Whole(f32, -3, 3, 5, 27)
		patches := x.Pad(2, 1, 1).Pad(3, 1, 1).Window(2, 3, 2, 1).Window(3, 3, 1, 1).Permute(1, 4, 5, 0, 2, 3).Reshape(27, 100)
		y := w.MatMul(patches)
		c.Want(w.Pad(1, 2, 1).MatMul(c.Whole(f32, -3, 3, 30, 9))) // this padding stays in the loads
		c.Want(y.Reshape(5, 2, 5, 10).Swap(0, 1), c.Whole(f32, -3, 3, 5, 100).MatMul(patches.Swap(0, 1)))
	}},
	{"scans", func(c *Case) {
		x := c.Whole(f32, -3, 3, 5, 33)
		c.Want(x.CumSum(0), x.CumSum(1), c.Whole(i32, -3, 3, 70001).CumSum(0), c.Input(ir.Int64, edges(ir.Int64), 40).CumSum(0))
	}},
	{"sorts", func(c *Case) {
		x := c.Input(f32, edges(f32), 3, 50)
		c.Want(x.ArgSort(1, false), x.ArgSort(1, true), c.Whole(i32, -50, 50, 5003).ArgSort(0, true), c.Input(ir.Int64, edges(ir.Int64), 17, 2).ArgSort(0, false))
	}},
	{"selections", func(c *Case) {
		x := c.Input(f32, edges(f32), 3, 50)
		c.Want(x.TopK(1, 1), x.TopK(1, 7), x.TopK(1, 50), x.TopK(0, 2), c.Input(ir.Int64, edges(ir.Int64), 700, 2).TopK(0, 5))
		c.Want(c.Whole(f32, -99, 99, 37, 128).TopK(1, 8), c.Input(f32, edges(f32), 2, 2500).TopK(1, 200), c.Whole(ir.Float16, -9, 9, 6, 5, 4).Swap(0, 2).Reshape(2, 60).TopK(1, 6))
		long := c.Whole(i32, -5000, 5000, 20_011)
		c.Want(long.TopK(0, 50), long.TopK(0, 1100), ir.Coordinate(ir.Shape{3000}, 0).Cast(f32).TopK(0, 3))
	}},
	{"gathers and scatters", func(c *Case) {
		table, rows := c.Whole(f32, -9, 9, 11, 8), c.Whole(i32, -1, 11, 300, 1).Broadcast(ir.Shape{300, 8})
		picks := c.Whole(i32, 0, 7, 11, 3)
		c.Want(table.Gather(0, rows), table.Gather(1, picks), table.Like(0).ScatterAdd(0, rows, c.Whole(f32, -9, 9, 300, 8)),
			c.Whole(ir.Int64, -9, 9, 11, 8).ScatterAdd(1, picks, c.Input(ir.Int64, edges(ir.Int64), 11, 3)))
	}},
	{"updates in place", func(c *Case) {
		start := c.Whole(i32, 3, 3).Check(6, nil)
		for _, dt := range []ir.DType{f32, ir.Bool, ir.Float16} {
			cache := c.Whole(dt, 0, 1, 3, 7, 5)
			next := cache.UpdateSlice(1, start, c.Whole(dt, 0, 1, 3, 2, 5))
			c.Want(next.SliceAt(1, start, 3))
			c.Write(cache, next)
		}
	}},
	{"updates at indices", func(c *Case) {
		rows := c.Normal(7).ArgSort(0, false).Slice(0, 0, 1, 3).Check(7, nil).Reshape(1, 3, 1)
		for i, dt := range []ir.DType{f32, ir.Float16} {
			width := 8 - 3*i
			cache := c.Whole(dt, -9, 9, 2, 7, width)
			c.Write(cache, cache.UpdateSlice(1, rows.Broadcast(ir.Shape{2, 3, width}), c.Whole(dt, -9, 9, 2, 3, width)))
		}
	}},
	{"a bad index writes nothing", func(c *Case) {
		w, cache, start := c.Normal(9), c.Normal(4, 4), c.Whole(i32, 4, 4).Check(4, nil)
		c.Write(w, apply(ir.Add, w, w))
		next := cache.UpdateSlice(0, start, c.Normal(1, 4))
		c.Write(cache, next)
		c.Write(c.Normal(4, 4), next)
	}},
	{"swapped parameters", func(c *Case) {
		a, b := c.Normal(6, 6), c.Normal(6, 6)
		c.Want(a, c.Normal(2, 0))
		c.Write(a, b.Swap(0, 1))
		c.Write(b, a)
	}},
	{"causal attention", attention(2, 4, 4, 70, 70, 32, true, false)},
	{"attention over a cache", attention(2, 6, 2, 1, 150, 8, true, false)},
	{"masked attention", attention(1, 2, 1, 19, 37, 5, false, true)},
	{"attention with every option", AttentionOptions(19, 8, ir.Float16, ir.Shape{1, 4, 19, 96})},
}

func attention(batch, heads, keyHeads, queries, keys, width int, causal, masked bool) func(*Case) {
	return func(c *Case) {
		c.Rel, c.Abs = 1e-4, 2e-5
		a := ir.AttentionArgs{
			Q: c.Normal(batch, queries, heads, width).Swap(1, 2), K: c.Normal(batch, keyHeads, keys, width), V: c.Normal(batch, keyHeads, keys, width),
			KeyLen: ir.NewConst(i32, ir.Shape{batch}, ir.Scalar(keys)), QueryOffset: ir.NewConst(i32, ir.Shape{batch}, 0),
			Scale: 0.25, Causal: causal,
		}
		if keys > queries { // the last key is unwritten
			for i := (keys - 1) * width; i < keys*width; i++ {
				c.Values[1][i], c.Values[2][i] = f32.Scalar(nan), f32.Scalar(nan)
			}
			a.KeyLen, a.QueryOffset = c.Whole(i32, keys/2, keys-1, batch), c.Whole(i32, keys/2, keys-1, batch)
		}
		if masked { // the first query sees nothing
			a.Mask = c.Whole(ir.Bool, 0, 1, queries, keys).Broadcast(ir.Shape{batch, heads, queries, keys})
			clear(c.Values[len(c.Values)-1][:keys])
		}
		out, logSumExp := ir.NewAttention(a)
		c.Want(out, logSumExp)
		c.Want(ir.NewAttentionGrad(a, out, logSumExp, c.Normal(out.Shape...))...)
	}
}

// AttentionOptions returns a case of attention and its gradient, with a window, a soft
// cap, a bias of some shape, and a paged KV cache of some type. It has two sequences,
// four heads, and as many keys as the bias, which must be a multiple of 12.
func AttentionOptions(queries, width int, stored ir.DType, bias ir.Shape) func(*Case) {
	return func(c *Case) {
		const batch, heads, keyHeads, pageSize = 2, 4, 2, 12
		c.Rel, c.Abs = 1e-4, 2e-5
		keys := bias[3]
		pool := func() *ir.Node { return c.drawn(stored, ir.Shape{5, keyHeads, pageSize, width}, c.rng.NormFloat64) }
		biasOrHidden := func() float64 {
			if c.rng.IntN(9) == 0 {
				return math.Inf(-1)
			}
			return c.rng.NormFloat64()
		}
		a := ir.AttentionArgs{
			Q: c.Normal(batch, heads, queries, width), K: pool(), V: pool(), Pages: c.Whole(i32, -1, 5, batch, keys/pageSize),
			KeyLen:      c.Input(i32, scalars(i32, float64(keys), float64(keys/2)), batch),
			QueryOffset: c.Input(i32, scalars(i32, float64(keys-queries), -3), batch),
			Bias:        c.drawn(stored, bias, biasOrHidden), Scale: 0.5, SoftCap: 2, Window: keys * 3 / 4, Causal: bias[2] == 1,
		}
		out, logSumExp := ir.NewAttention(a)
		c.Want(out, logSumExp)
		c.Want(ir.NewAttentionGrad(a, out, logSumExp, c.Normal(out.Shape...))...)
	}
}
