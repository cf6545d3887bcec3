package tile

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// floored computes an Int64 FloorDiv or Mod, which would otherwise be a dozen passes in plain Go, in one.
// It returns none if v is neither.
func (c *compiler) floored(v *kernel.Value) int {
	switch v.Op {
	case ir.Sub: // q − opposite(x − q·y, y), where q is x / y
		q, fix := c.argsOf(v.Args[0], ir.Div), c.argsOf(v.Args[1], ir.Cast)
		if q == nil || fix == nil {
			return none
		}
		if rest := c.argsOf(c.opposite(fix[0], q[1]), ir.Sub); rest != nil && rest[0] == q[0] && c.applies(rest[1], ir.Mul, v.Args[0], q[1]) {
			return c.divide(floorDiv, q)
		}
	case ir.Where: // opposite(r, y) ? r + y : r, where r is x % y
		rest := v.Args[2]
		if r := c.argsOf(rest, ir.Rem); r != nil && c.opposite(v.Args[0], r[1]) == rest && c.applies(v.Args[1], ir.Add, rest, r[1]) {
			return c.divide(floorMod, r)
		}
	}
	return none
}

func (c *compiler) divide(f func(dst, a, b []int64), args []int) int {
	c.p.Cost += ir.Rem.Cost()
	return c.compute(function{vectors: binary(f)}, ir.Int64, c.value(args[0]), c.value(args[1]))
}

// argsOf returns the arguments of a value that has an op and is not computed yet, or else nil.
func (c *compiler) argsOf(i int, op ir.Op) []int {
	if i == none || c.k.Values[i].Op != op || c.lowered[i] != none {
		return nil
	}
	return c.k.Values[i].Args
}

func (c *compiler) applies(i int, op ir.Op, args ...int) bool {
	return slices.Equal(c.argsOf(i, op), args)
}

// opposite returns x, if a value is x < 0 and 0 < y, or 0 < x and y < 0; or else none.
func (c *compiler) opposite(i, y int) int {
	either := c.argsOf(i, ir.Or)
	if either == nil {
		return none
	}
	below, above := c.argsOf(either[0], ir.And), c.argsOf(either[1], ir.And)
	if below == nil || above == nil || c.argsOf(below[0], ir.Less) == nil {
		return none
	}
	test := c.k.Values[below[0]].Args
	x, zero := test[0], test[1]
	if z := &c.k.Values[zero]; z.Op != ir.Const || z.Const != 0 ||
		!c.applies(below[1], ir.Less, zero, y) || !c.applies(above[0], ir.Less, zero, x) || !c.applies(above[1], ir.Less, y, zero) {
		return none
	}
	return x
}

// crosses returns −1 if a remainder is not 0 and its sign is not the divisor's, and otherwise 0.
func crosses(rest, y int64) int64 { return (rest ^ y) & (rest | -rest) >> 63 }

func floorDiv(dst, a, b []int64) {
	for i, y := range b {
		if y == 0 {
			dst[i] = 0
		} else {
			dst[i] = a[i]/y + crosses(a[i]%y, y)
		}
	}
}

func floorMod(dst, a, b []int64) {
	for i, y := range b {
		rest := a[i]
		if y != 0 {
			rest %= y
		}
		dst[i] = rest + y&crosses(rest, y)
	}
}
