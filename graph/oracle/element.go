package oracle

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/reprise/reprise/graph/ir"
)

// exact is a number in the widest type of its kind.
type exact struct {
	float bool
	f     float64
	i     int64

	unsigned bool // i is the bits of a uint64
}

func number(dt ir.DType, s ir.Scalar) exact {
	if dt.IsFloat() {
		return exact{float: true, f: float64(s.Float())}
	}
	return exact{i: int64(s), unsigned: dt.IsUnsigned()}
}

// round converts x by the rules of ir.Cast.
func (x exact) round(dt ir.DType) ir.Scalar {
	switch {
	case x.float:
		return dt.Scalar(x.f)
	case dt.IsFloat() && x.unsigned:
		return dt.Scalar(float64(float32(uint64(x.i))))
	case dt.IsFloat():
		return dt.Scalar(float64(float32(x.i)))
	case dt == ir.Bool:
		return truth(x.i != 0)
	}
	return dt.Wrap(ir.Scalar(x.i))
}

// compareInts orders two integers of one type. Floats are all equal in it.
func (x exact) compareInts(y exact) int {
	if x.unsigned {
		return cmp.Compare(uint64(x.i), uint64(y.i))
	}
	return cmp.Compare(x.i, y.i)
}

func truth(b bool) ir.Scalar { return ir.Scalar(ir.Flag(b)) }

var unaryFloat = map[ir.Op]func(float64) float64{
	ir.Abs: math.Abs, ir.Exp: math.Exp, ir.Expm1: math.Expm1, ir.Log: math.Log, ir.Log1p: math.Log1p,
	ir.Sqrt: math.Sqrt, ir.Sin: math.Sin, ir.Cos: math.Cos, ir.Tanh: math.Tanh, ir.Erf: math.Erf,
	ir.Sigmoid: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	ir.Floor:   math.Floor, ir.Round: math.RoundToEven,
}

// combine applies an arithmetic op; a unary one ignores y.
func (x exact) combine(op ir.Op, y exact) exact {
	if x.float {
		return exact{float: true, f: numberOp(op, x.f, y.f, floatOp)}
	}
	if x.unsigned {
		return exact{i: int64(numberOp(op, uint64(x.i), uint64(y.i), intOp)), unsigned: true}
	}
	return exact{i: numberOp(op, x.i, y.i, intOp)}
}

// numberOp does the ops that floats and integers have alike, and leaves the rest to other.
func numberOp[T float64 | int64 | uint64](op ir.Op, x, y T, other func(ir.Op, T, T) T) T {
	switch op {
	case ir.Neg:
		return -x
	case ir.Add:
		return x + y
	case ir.Sub:
		return x - y
	case ir.Mul:
		return x * y
	case ir.Max:
		return max(x, y)
	case ir.Min:
		return min(x, y)
	}
	return other(op, x, y)
}

func floatOp(op ir.Op, x, y float64) float64 {
	switch op {
	case ir.Div:
		return x / y
	case ir.Fmod:
		return math.Mod(x, y)
	case ir.Pow:
		return math.Pow(x, y)
	case ir.Atan2:
		return math.Atan2(x, y)
	}
	return unaryFloat[op](x)
}

func intOp[T int64 | uint64](op ir.Op, x, y T) T {
	switch op {
	case ir.Abs:
		if x < 0 {
			return -x
		}
		return x
	case ir.Not:
		return 1 - x
	case ir.Div:
		if y == 0 {
			return 0
		}
		return x / y
	case ir.Rem:
		return x - intOp(ir.Div, x, y)*y
	case ir.And:
		return x & y
	case ir.Or:
		return x | y
	case ir.Xor:
		return x ^ y
	case ir.Shl:
		return x << uint64(y)
	case ir.Shr:
		return x >> uint64(y)
	}
	panic("oracle: no integer " + op.String())
}

func elementwise(n *ir.Node, a, b, c ir.Scalar) ir.Scalar {
	x, y := number(n.In[0].DType, a), number(n.In[0].DType, b)
	less, equal := x.f < y.f || x.compareInts(y) < 0, x.f == y.f && x.i == y.i
	switch n.Op {
	case ir.Cast:
		return x.round(n.DType)
	case ir.Bitcast:
		var stored [8]byte
		n.In[0].DType.Put(stored[:], 0, a)
		return n.DType.At(stored[:], 0)
	case ir.Less:
		return truth(less)
	case ir.LessEqual:
		return truth(less || equal)
	case ir.Equal:
		return truth(equal)
	case ir.Where:
		if a != 0 {
			return b
		}
		return c
	case ir.Field:
		return ir.Scalar(int32(a) << ((32 - b - c) & 31) >> ((32 - c) & 31))
	case ir.Philox:
		block := philox([4]uint32{uint32(c / 4), 0, uint32(b), uint32(b >> 32)}, [2]uint32{uint32(a), uint32(a >> 32)})
		return ir.Scalar(int32(block[c%4]))
	}
	return x.combine(n.Op, y).round(n.DType)
}

// philox is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
func philox(c [4]uint32, key [2]uint32) [4]uint32 {
	for range 10 {
		hi0, lo0 := bits.Mul32(0xD2511F53, c[0])
		hi1, lo1 := bits.Mul32(0xCD9E8D57, c[2])
		c = [4]uint32{hi1 ^ c[1] ^ key[0], lo1, hi0 ^ c[3] ^ key[1], lo0}
		key = [2]uint32{key[0] + 0x9E3779B9, key[1] + 0xBB67AE85}
	}
	return c
}
