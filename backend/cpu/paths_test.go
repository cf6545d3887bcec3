package cpu_test

import (
	"math"
	"testing"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
)

// These reach the paths that only some types, patterns and sizes take.
func TestSpecialPaths(t *testing.T) {
	dev := open(t, 3)
	for name, build := range map[string]func(c *conformance.Case){
		"integers beside vectors, columns and constants": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Uint8, ir.Int8, ir.Int32, ir.Int64} {
				draw := func(shape ...int) *ir.Node { return c.Whole(dt, -300, 300, shape...).Broadcast(ir.Shape{3, 70}) }
				x := draw(3, 70)
				for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Rem, ir.Max, ir.Min, ir.Xor, ir.Shl, ir.Shr, ir.Less, ir.LessEqual, ir.Equal} {
					for _, y := range []*ir.Node{draw(3, 70), draw(3, 1), x.Like(5), c.Whole(dt, 0, 9, 3, 70)} {
						c.Want(ir.Apply(op, x, y), ir.Apply(op, y, x))
					}
				}
			}
		},
		"halves beside vectors, columns and other halves": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Float16, ir.BFloat16} {
				draw := func(dt ir.DType, shape ...int) *ir.Node {
					return c.Whole(dt, -200, 200, shape...).Broadcast(ir.Shape{3, 70}).Cast(ir.Float32)
				}
				for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Max} {
					for _, y := range []*ir.Node{draw(dt, 3, 70), draw(dt, 1, 70), draw(dt, 3, 1), draw(ir.Float16, 3, 70)} {
						c.Want(ir.Apply(op, draw(dt, 3, 70), y).Cast(dt))
					}
				}
			}
		},
		"clamps": func(c *conformance.Case) {
			for _, x := range []*ir.Node{whole(c, 3, 70), c.Whole(ir.Int32, -3, 3, 3, 70), c.Whole(ir.Int64, -3, 3, 3, 1).Broadcast(ir.Shape{3, 70})} {
				for _, s := range []*ir.Node{x.Like(-1), x.Like(2)} {
					below, above := ir.Apply(ir.Less, x, s), ir.Apply(ir.Less, s, x)
					c.Want(ir.Apply(ir.Where, below, s, x), ir.Apply(ir.Where, above, s, x), ir.Apply(ir.Where, below, x, s))
				}
			}
		},
		"signs and their near misses": func(c *conformance.Case) {
			below := func(a, b *ir.Node) *ir.Node { return ir.Apply(ir.Less, a, b).Cast(ir.Float32) }
			x, y, i := whole(c, 3, 70), whole(c, 3, 70), c.Whole(ir.Int32, -3, 3, 3, 70)
			for _, n := range [][3]*ir.Node{{x.Like(0), x, x}, {x.Like(1), x, x}, {x.Like(0), x, y}, {i.Like(0), i, i}} {
				c.Want(sub(below(n[0], n[1]), below(n[2], n[0])), sub(below(n[2], n[0]), below(n[0], n[1])))
			}
		},
		"GELU and its near misses": func(c *conformance.Case) {
			cdf := func(x *ir.Node, scale float64) *ir.Node {
				return times(add(ir.Apply(ir.Erf, times(x, scale)), x.Like(1)), 0.5)
			}
			x, y, z := c.Normal(5, 70), c.Normal(5, 70), c.Normal(5, 70)
			c.Abs = 1e-6 // Erf is within an ULP or so
			c.Want(mul(x, cdf(x, 1/math.Sqrt2)), mul(x, cdf(y, 1/math.Sqrt2)), mul(z, cdf(z, 0.7)))
		},
		"sums of products": func(c *conformance.Case) {
			for _, shape := range []ir.Shape{{1, 9000}, {9, 65}, {300, 70}} {
				for _, other := range []ir.Shape{shape, {1, shape[1]}, {shape[0], 1}} {
					for axis := range 2 {
						c.Want(mul(whole(c, shape...), whole(c, other...)).Reduce(ir.ReduceSum, axis))
					}
				}
			}
		},
		"a short sum down columns, of an operand that is contiguous along the sum": func(c *conformance.Case) {
			c.Want(mul(whole(c, 16, 48, 64), whole(c, 64, 48, 16).Permute(2, 1, 0)).Reduce(ir.ReduceSum, 0))
		},
		"extremes of short rows and long ones": func(c *conformance.Case) {
			for _, shape := range []ir.Shape{{8, 9}, {300, 32}, {300, 33}, {1, 70_000}} {
				x := c.Normal(shape...)
				c.Want(sub(x, x.Reduce(ir.ReduceMax, 1)), c.Whole(ir.Int32, -99, 99, shape...).Reduce(ir.ReduceSum, 1))
				for _, dt := range []ir.DType{ir.Uint8, ir.Int64} {
					y := add(c.Whole(dt, -60, 60, shape...), c.Whole(dt, 100, 150, shape[0], 1))
					c.Want(y.Reduce(ir.ReduceMax, 1), y.Reduce(ir.ReduceMin, 1), y.Reduce(ir.ReduceMax, 0))
				}
			}
		},
		"reductions over channels that have one gain each": func(c *conformance.Case) {
			for _, shape := range []ir.Shape{{3, 5, 431}, {1, 33, 64}} {
				x, gain, bias := whole(c, shape...), whole(c, 1, shape[1], 1).Broadcast(shape), whole(c, shape[0], shape[1], 1).Broadcast(shape)
				centered := sub(x, x.Reduce(ir.ReduceMax, 1, 2))
				total := mul(centered, gain).Reduce(ir.ReduceSum, 1, 2)
				c.Want(total, add(mul(sub(centered, total), gain), bias), mul(x, centered).Reduce(ir.ReduceSum, 1, 2), bias.Reduce(ir.ReduceMin, 1, 2))

				y := whole(c, shape...)
				c.Write(y, ir.Apply(ir.Where, ir.Apply(ir.Less, mul(y, gain).Reduce(ir.ReduceSum, 1, 2).Broadcast(shape), y.Like(0)), add(y, gain), y))
			}
		},
		"sums of many long columns": func(c *conformance.Case) {
			c.Want(mul(whole(c, 515, 1100), whole(c, 515, 1)).Reduce(ir.ReduceSum, 0))
		},
		"sorts of narrow and wide ranges": func(c *conformance.Case) {
			for _, n := range []int{2, 47, 48, 3000} {
				wide := c.Whole(ir.Int64, -3, 3, 2, n)
				wide = add(times(wide, 1<<61), c.Whole(ir.Int64, -9, 9, 2, n))
				wider := add(wide, times(c.Whole(ir.Int64, -40, 40, 2, n), 1<<40))
				for _, x := range []*ir.Node{c.Normal(2, n), whole(c, 2, n), c.Whole(ir.Int32, 7, 7, 2, n), c.Whole(ir.Int32, -3000, 3000, 2, n), wide, wider} {
					c.Want(x.ArgSort(1, false), x.ArgSort(1, true))
				}
			}
		},
		"scans of rows side by side": func(c *conformance.Case) {
			c.Want(whole(c, 19, 1100).CumSum(1), whole(c, 70, 18).CumSum(0), c.Whole(ir.Int64, -9, 9, 17, 5).CumSum(1))
		},
		"running products": func(c *conformance.Case) {
			signs := func(dt ir.DType, shape ...int) *ir.Node {
				return c.Input(dt, []ir.Scalar{dt.Scalar(1), dt.Scalar(-1), dt.Scalar(-1)}, shape...)
			}
			c.Want(signs(ir.Float32, 19, 1100).RunningProduct(1), signs(ir.Int32, 70, 19).RunningProduct(0), whole(c, 5, 2).RunningProduct(1),
				whole(c, 5, 1).RunningProduct(1), c.Whole(ir.Int64, 1, 9, 17, 50).RunningProduct(1))
		},
		"scatters in which the last wins": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Bool, ir.Float16, ir.Float32, ir.Int64} {
				for _, s := range []struct {
					axis           int
					shape, indices ir.Shape
				}{
					{1, ir.Shape{3, 1100}, ir.Shape{3, 1100}}, {1, ir.Shape{20, 50}, ir.Shape{1, 50}}, {1, ir.Shape{20, 50}, ir.Shape{20, 1}},
					{0, ir.Shape{50, 37}, ir.Shape{50, 37}}, {0, ir.Shape{50, 37}, ir.Shape{50, 1}}, {0, ir.Shape{50, 37}, ir.Shape{1, 1}},
					{1, ir.Shape{4, 1}, ir.Shape{4, 1}}, {1, ir.Shape{7, 5, 3}, ir.Shape{7, 5, 3}},
				} {
					x, index := c.Whole(dt, 0, 3, s.shape.With(s.axis, 9)...), c.Whole(ir.Int32, 0, 8, s.indices...).Broadcast(s.shape)
					last := index.LastPositions(s.axis, 9)
					c.Want(last, x.Overwritten(s.axis, last, c.Whole(dt, 0, 3, s.shape...)))
				}
			}
		},
		"a scatter into a variable": func(c *conformance.Case) {
			x := whole(c, 4, 9)
			c.Write(x, x.Overwritten(1, c.Whole(ir.Int32, 0, 8, 4, 6).LastPositions(1, 9), whole(c, 4, 6)))
		},
		"a scatter into a variable, with a bad index": func(c *conformance.Case) {
			x := whole(c, 4, 9)
			c.Write(x, x.Overwritten(1, c.Whole(ir.Int32, 5, 12, 4, 6).Check(9, nil).LastPositions(1, 9), whole(c, 4, 6)))
		},
		"lookups in each size of element, and backwards": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Uint8, ir.Float16, ir.Int32, ir.Int64} {
				table := c.Whole(dt, 0, 99, 20, 37)
				for _, x := range []*ir.Node{table, table.Slice(1, 36, -1, 37), table.Slice(0, 19, -1, 20)} {
					c.Want(x, x.Gather(1, c.Whole(ir.Int32, -2, 38, 20, 21)), x.Gather(0, c.Whole(ir.Int32, -2, 21, 9, 37)),
						x.Gather(0, c.Whole(ir.Int32, -2, 21, 9, 1).Broadcast(ir.Shape{9, 37})))
				}
			}
			shared := c.Whole(ir.Int32, 0, 36, 1, 50).Broadcast(ir.Shape{20, 50})
			c.Want(whole(c, 20, 37).ScatterAdd(1, shared, whole(c, 20, 50)))
		},
		"random words with a key for all, for a row and for each": func(c *conformance.Case) {
			shape := ir.Shape{5, 131}
			counting := ir.Coordinate(ir.Shape{shape.Len()}, 0).Reshape(shape...)
			for _, keys := range []ir.Shape{{1, 1}, {5, 1}, shape} {
				key, stream := c.Whole(ir.Int64, -99, 99, keys...).Broadcast(shape), c.Whole(ir.Int64, 0, 9, 1, 1).Broadcast(shape)
				c.Want(ir.Apply(ir.Philox, key, stream, counting), ir.Apply(ir.Philox, key, stream, c.Whole(ir.Int32, 0, 5, shape...)))
			}
		},
		"a map in enlarged tiles": func(c *conformance.Case) {
			c.Want(add(whole(c, 131, 1031), whole(c, 131, 1)))
		},
		"a map and a reduction in the largest tiles": func(c *conformance.Case) {
			x := c.Whole(ir.Uint8, 0, 120, 263, 1001)
			c.Want(add(x, c.Whole(ir.Uint8, 0, 120, 263, 1)), c.Whole(ir.Int32, -9999, 9999, 263, 1001).Reduce(ir.ReduceMax, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := conformance.NewCase(1)
			build(c)
			c.Check(t, dev)
		})
	}
}
