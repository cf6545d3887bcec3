package quant

import "slices"

// Op is what a step of a plain decoder computes.
type Op uint8

// The ops. From Cast on, each means what the op of that name does in package ir.
const (
	Index Op = iota // of the weight
	Const           // the Int32 N
	Load            // the element at Args[0] of plane N, seen as an array of the step's type
	Cast
	Add
	Sub
	Mul
	And
	Less
	Where
	Field
)

// Step is one instruction of a plain decoder. Its Args are earlier steps.
type Step struct {
	Op   Op
	Type Type
	Args []int
	N    int
}

// Steps returns the plain decoder as straight-line code, which backends compile.
// The first step is the Index, and the last is the weight.
func (f *Format) Steps() []Step {
	f.once.Do(func() {
		f.steps = []Step{{Op: Index}}
		weight := f.Decode(Value{&f.steps, 0})
		f.steps = f.steps[:weight.step+1]
	})
	return f.steps
}

// Value is an Int32 or a Float32 in a plain decoder. Its methods record steps.
// An argument of type any is a Value of the same type, or an int beside an Int32.
type Value struct {
	steps *[]Step
	step  int
}

// Load returns element x of a plane, seen as an array of t whatever its own type.
// A byte becomes an Int32, and a 16-bit float a Float32.
func (x Value) Load(plane int, t Type) Value {
	element := x.record(Step{Op: Load, Type: t, N: plane}, x)
	switch t {
	case Uint8:
		return x.record(Step{Op: Cast, Type: Int32}, element)
	case Float16, BFloat16:
		return element.Float()
	}
	return element
}

// Float converts x to a Float32.
func (x Value) Float() Value { return x.record(Step{Op: Cast, Type: Float32}, x) }

// Add returns x + y.
func (x Value) Add(y any) Value { return x.apply(Add, x, y) }

// Sub returns x − y.
func (x Value) Sub(y any) Value { return x.apply(Sub, x, y) }

// Mul returns x · y. It is rounded, and never fused with a sum.
func (x Value) Mul(y any) Value { return x.apply(Mul, x, y) }

// And returns the bits that x and y both have.
func (x Value) And(y any) Value { return x.apply(And, x, y) }

// Signed returns the signed integer in so many bits of x, from a position up.
func (x Value) Signed(position any, width int) Value { return x.apply(Field, x, position, width) }

// Unsigned is as Signed, for an integer without a sign.
func (x Value) Unsigned(position any, width int) Value {
	return x.Signed(position, width).And(1<<width - 1)
}

// Shr shifts x right, filling with its sign.
func (x Value) Shr(n int) Value { return x.Signed(n, 32-n) }

// IfLess returns one of two Int32 values: yes where x < y, and otherwise no.
func (x Value) IfLess(y, yes, no any) Value {
	return x.record(Step{Op: Where, Type: Int32}, x.record(Step{Op: Less, Type: Bool}, x, y), yes, no)
}

func (x Value) apply(op Op, args ...any) Value {
	return x.record(Step{Op: op, Type: (*x.steps)[x.step].Type}, args...)
}

// record adds a step to x's decoder, unless it has the same one already.
func (x Value) record(s Step, args ...any) Value {
	for _, arg := range args {
		if n, ok := arg.(int); ok {
			arg = x.record(Step{Op: Const, Type: Int32, N: n})
		}
		s.Args = append(s.Args, arg.(Value).step)
	}
	i := slices.IndexFunc(*x.steps, func(have Step) bool {
		return have.Op == s.Op && have.Type == s.Type && have.N == s.N && slices.Equal(have.Args, s.Args)
	})
	if i < 0 {
		i, *x.steps = len(*x.steps), append(*x.steps, s)
	}
	return Value{x.steps, i}
}
