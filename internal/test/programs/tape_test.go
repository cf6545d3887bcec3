package programs

import (
	"math"
	"slices"
)

// unit is the spacing of float32s near 1.
const unit = 0x1p-23

// scalar is a place on a tape.
type scalar int32

const none scalar = -1

// entry is a value, and how it came about.
type entry struct {
	value float64
	error float64 // bounds its distance from what float32 gives; +Inf if nothing does
	op    op
	x, y  scalar
}

type op uint8

const (
	opLeaf op = iota
	opSame    // x again, so that it has a gradient of its own
	opAdd
	opMul
	opHalf       // x, rounded to float16
	opBFloat     // x, rounded to bfloat16
	opNearHalf   // x, which may or may not be rounded to float16
	opNearBFloat // likewise
	opExp
	opLog
	opSin
	opCos
	opTanh
	opErf
	opSqrt
	opAtan
	opInverse
)

// tape records arithmetic. Gradients are recorded on it too, so they have gradients.
type tape struct {
	entries []entry

	// overflows says that a float16 may be infinite. A kernel that multiplies that
	// by a zero which the interpreter leaves out, as for a masked key, gives NaN.
	overflows bool

	differentiated bool // in this call
}

func (t *tape) push(e entry) scalar {
	if !(math.Abs(e.value) < 1e30 && e.error < 1e30) {
		e.error = math.Inf(1)
	}
	t.entries = append(t.entries, e)
	return scalar(len(t.entries) - 1)
}

func (t *tape) leaf(value, err float64) scalar { return t.push(entry{value, err, opLeaf, none, none}) }

func (t *tape) constant(c float64) scalar { return t.leaf(c, math.Abs(c-float64(float32(c)))) }

func (t *tape) same(x scalar) scalar {
	return t.push(entry{t.entries[x].value, t.entries[x].error, opSame, x, none})
}

// moved returns another value and error, whose gradient is passed to x.
func (t *tape) moved(x scalar, value, err float64) scalar {
	return t.push(entry{value, err, opSame, x, none})
}

func (t *tape) stop(x scalar) scalar { return t.leaf(t.entries[x].value, t.entries[x].error) }

// tiny is what may be lost where subnormals become zero.
const tiny = 1e-37

func (t *tape) add(x, y scalar) scalar {
	a, b := t.entries[x], t.entries[y]
	return t.push(entry{a.value + b.value, a.error + b.error + unit*(math.Abs(a.value)+math.Abs(b.value)), opAdd, x, y})
}

func (t *tape) mul(x, y scalar) scalar {
	a, b := t.entries[x], t.entries[y]
	v := a.value * b.value
	err := a.error*math.Abs(b.value) + b.error*math.Abs(a.value) + a.error*b.error + unit*math.Abs(v)
	if v != 0 {
		err += tiny
	}
	return t.push(entry{v, err, opMul, x, y})
}

func (t *tape) scale(x scalar, c float64) scalar { return t.mul(x, t.constant(c)) }
func (t *tape) shift(x scalar, c float64) scalar { return t.add(x, t.constant(c)) }
func (t *tape) sub(x, y scalar) scalar           { return t.add(x, t.scale(y, -1)) }
func (t *tape) div(x, y scalar) scalar           { return t.mul(x, t.apply(opInverse, y)) }

func (t *tape) sum(terms []scalar) scalar {
	total := t.constant(0)
	for _, x := range terms {
		total = t.add(total, x)
	}
	return total
}

// blur returns zero, with an error of some fraction of the terms' magnitudes. Adding it to a result allows for
// an algorithm that mixes those terms into it. Their gradients are then in doubt by that fraction of the result's.
func (t *tape) blur(fraction float64, terms ...scalar) scalar {
	return t.dot(terms, slices.Repeat([]scalar{t.leaf(0, fraction)}, len(terms)))
}

// functions has each function of one argument, and the error that a device may
// add to it: so much relative to its value, and so much outright.
var functions = [...]struct {
	f                  func(float64) float64
	relative, absolute float64
}{
	opNearHalf:   {func(x float64) float64 { return x }, 0x1p-12, 0x1p-25}, // twice what rounding loses, with the margin
	opNearBFloat: {func(x float64) float64 { return x }, 0x1p-9, tiny},
	opAtan:       {math.Atan, 4 * unit, tiny},
	opExp:        {math.Exp, 4 * unit, tiny},
	opLog:        {math.Log, 4 * unit, unit},
	opSin:        {math.Sin, 0, 4 * unit},
	opCos:        {math.Cos, 0, 4 * unit},
	opTanh:       {math.Tanh, 4 * unit, tiny},
	opErf:        {math.Erf, 4 * unit, tiny},
	opSqrt:       {math.Sqrt, 4 * unit, 0},
	opInverse:    {func(x float64) float64 { return 1 / x }, 4 * unit, tiny},
}

// safeHalf is far enough below the greatest float16 that the terms which make it are unlikely to overflow.
const safeHalf = 8192

func (t *tape) apply(o op, x scalar) scalar {
	a, fn := t.entries[x], functions[o]
	v := fn.f(a.value)
	err := max(math.Abs(fn.f(a.value+a.error)-v), math.Abs(fn.f(a.value-a.error)-v))
	switch {
	case o == opSin || o == opCos, math.IsInf(a.error, 1):
		err = a.error // those turn round; and what has no bound may be NaN, which no function bounds
	case o == opInverse && a.error >= math.Abs(a.value):
		err = math.Inf(1)
	}
	if o == opNearHalf && math.Abs(a.value)+a.error > safeHalf {
		err, t.overflows = math.Inf(1), true
	}
	return t.push(entry{v, err + fn.relative*math.Abs(v) + fn.absolute, o, x, none})
}

// gradient returns the gradient of loss by each scalar before it, or none. It
// does not go back through those before first.
func (t *tape) gradient(loss, first scalar) []scalar {
	grads := make([]scalar, loss+1)
	for i := range grads {
		grads[i] = none
	}
	// A gradient's gradient reaches a 16-bit value by several ops, each of which rounds its share.
	again := t.differentiated
	t.differentiated = true
	pass := func(to, g scalar) {
		switch o := t.entries[to].op; {
		case again && o == opHalf:
			g = t.apply(opNearHalf, g)
		case again && o == opBFloat:
			g = t.apply(opNearBFloat, g)
		}
		if grads[to] != none {
			g = t.add(grads[to], g)
		}
		grads[to] = g
	}
	grads[loss] = t.constant(1)
	for i := loss; i >= first; i-- {
		switch e, g := t.entries[i], grads[i]; {
		case g == none || e.op == opLeaf:
		case e.op == opSame:
			pass(e.x, g)
		case e.op == opAdd:
			pass(e.x, g)
			pass(e.y, g)
		case e.op == opMul:
			pass(e.x, t.mul(g, e.y))
			pass(e.y, t.mul(g, e.x))
		case e.op == opHalf || e.op == opNearHalf:
			pass(e.x, t.apply(opNearHalf, g))
		case e.op == opBFloat || e.op == opNearBFloat:
			pass(e.x, t.apply(opNearBFloat, g))
		default:
			pass(e.x, t.mul(g, t.slope(e.op, e.x, i)))
		}
	}
	return grads
}

// slope returns the derivative of a function whose value at x is y.
func (t *tape) slope(o op, x, y scalar) scalar {
	switch o {
	case opExp:
		return y
	case opLog:
		return t.apply(opInverse, x)
	case opSin:
		return t.apply(opCos, x)
	case opCos:
		return t.scale(t.apply(opSin, x), -1)
	case opTanh:
		return t.sub(t.constant(1), t.mul(y, y))
	case opErf:
		return t.scale(t.apply(opExp, t.scale(t.mul(x, x), -1)), 2/math.SqrtPi)
	case opAtan:
		return t.apply(opInverse, t.aboveOne(x))
	case opSqrt:
		return t.scale(t.apply(opInverse, y), 0.5)
	}
	return t.scale(t.mul(y, y), -1)
}
