package tile

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// Program is a compiled part of a kernel. Machines may share one.
type Program struct {
	code          []instr
	hoisted, body []int // the instructions run once for each position on Fixed, and for each tile
	stores        []*store
	bytes         int // of all the registers

	// Cost is the rough work for one point, in additions.
	Cost int

	// Light says that it keeps nothing wider than a byte in registers, so that larger tiles still fit the cache.
	Light bool
}

// action is what an instruction does.
type action uint8

const (
	input    action = iota // takes a block from the caller
	constant               // sets one element
	load                   // reads an operand, in place if it can
	index                  // computes an affine function
	compute                // applies an elementwise function
	choose                 // is one of two blocks, by a uniform condition
	fold                   // reduces along an axis
)

// instr computes one value. Values are named by their instruction's index.
type instr struct {
	action action
	shape  shape
	size   int // of an element, in bytes
	args   []int

	fn     blockFunc // of a compute or a fold
	steps  [3]int    // of a compute: the bytes between each argument's elements, 0 if it is a scalar
	access *access   // of a load or an index
	copied bool      // of a load: the operand changes while the value is needed
	bits   [8]byte   // of a constant
	port   int       // of an input

	register int    // as an offset in the machine's memory
	sink     *store // the store in whose place the value may be computed
}

// needsWords reports whether an instruction fills a register with elements wider than a byte.
func (in instr) needsWords() bool {
	inPlace := in.sink != nil && in.sink.access != nil && in.sink.access.direct || in.action == load && in.access.direct && !in.copied
	return in.size > 1 && in.shape&perCol != 0 && !inPlace
}

// store copies a value to an operand, or to an output.
type store struct {
	value  int
	shape  shape
	guard  int     // a uniform Bool without which nothing is stored, or none
	access *access // nil for an output
	port   int     // of an output
}

const none = -1

// compiler turns the values that a program needs into instructions.
type compiler struct {
	k       *kernel.Kernel
	spec    *Spec
	p       *Program
	lowered []int // the instruction for each of the kernel's values, or none
	uses    []int // of each of the kernel's values
	spreads map[spreadKey]int
}

type spreadKey struct {
	value int
	shape shape
}

// Compile returns the program that computes the part of k that spec names.
func Compile(k *kernel.Kernel, spec Spec) *Program {
	c := &compiler{k: k, spec: &spec, p: &Program{}, lowered: slices.Repeat([]int{none}, len(k.Values)), uses: countUses(k)}
	c.p.code = make([]instr, 0, len(k.Values)+2)
	for port, v := range spec.Inputs {
		c.lowered[v] = c.emit(instr{action: input, shape: full, size: k.Values[v].DType.Size(), port: port})
	}
	for port, v := range spec.Outputs {
		value := c.value(v)
		if c.p.code[value].action != fold {
			value = c.spread(value, full)
		}
		c.p.stores = append(c.p.stores, &store{value: value, shape: c.shape(value), guard: none, port: port})
	}
	if spec.Stores {
		for i := range k.Stores {
			c.store(&k.Stores[i])
		}
	}
	c.p.allocate(&spec)
	c.p.Light = !slices.ContainsFunc(c.p.code, instr.needsWords)
	return c.p
}

func (c *compiler) emit(in instr) int {
	c.p.code = append(c.p.code, in)
	if in.shape == full || in.shape == perCol && c.spec.Height == 1 {
		c.p.Cost++
	}
	return len(c.p.code) - 1
}

func (c *compiler) shape(value int) shape { return c.p.code[value].shape }

// value returns the instruction for one of the kernel's values, emitting it and
// what it needs on first use. That order keeps few registers live.
func (c *compiler) value(i int) int {
	if c.lowered[i] == none {
		c.lowered[i] = c.lower(&c.k.Values[i])
	}
	return c.lowered[i]
}

func (c *compiler) lower(v *kernel.Value) int {
	if value := c.shortcut(v); value != none {
		return value
	}
	switch v.Op {
	case ir.Const:
		in := instr{action: constant, size: v.DType.Size()}
		v.DType.Put(in.bits[:], 0, v.Const)
		return c.emit(in)
	case ir.Load:
		return c.read(load, v.DType, v.Access)
	case ir.Dequantize:
		return c.dequantize(v)
	case ir.Index:
		return c.read(index, v.DType, kernel.Access{Operand: none, Index: v.Index})
	case ir.Inside:
		return c.read(load, v.DType, kernel.Access{Operand: none, Bounds: v.Bounds})
	case ir.Cast:
		return c.cast(c.value(v.Args[0]), c.k.Values[v.Args[0]].DType, v.DType)
	case ir.Bitcast:
		return c.compute(function{vectors: bySize[v.DType.Size()].copy}, v.DType, c.value(v.Args[0]))
	}
	args := make([]int, len(v.Args))
	for i, arg := range v.Args {
		args[i] = c.value(arg)
	}
	switch {
	case v.Op.Class() == ir.Reduction:
		return c.fold(v, args[0])
	case v.Op == ir.Philox:
		c.p.Cost += v.Op.Cost()
		return c.philox(args)
	case v.Op == ir.Where && c.shape(args[0]) == uniform:
		s := c.shape(args[1]) | c.shape(args[2])
		args[1], args[2] = c.spread(args[1], s), c.spread(args[2], s)
		return c.emit(instr{action: choose, shape: s, size: v.DType.Size(), args: args})
	}
	dtype := c.k.Values[v.Args[len(v.Args)-1]].DType
	value := c.compute(elementwise(v.Op, dtype), v.DType, args...)
	if c.shape(value) == full {
		c.p.Cost += v.Op.Cost() - 1
	}
	return value
}

// dequantize compiles the plain decoder of v's format into the same program.
func (c *compiler) dequantize(v *kernel.Value) int {
	k := &kernel.Kernel{Dims: c.k.Dims, Values: c.k.PlainDecoder(v)}
	decoder := &compiler{k: k, spec: c.spec, p: c.p, lowered: slices.Repeat([]int{none}, len(k.Values)), uses: countUses(k)}
	decoder.lowered[0] = c.read(index, ir.Int32, kernel.Access{Operand: none, Index: v.Index, Dynamic: v.Dynamic})
	return decoder.value(len(k.Values) - 1)
}

func (c *compiler) read(action action, dtype ir.DType, from kernel.Access) int {
	a := c.access(from, dtype, uniform)
	in := instr{action: action, shape: a.shape, size: a.size, access: a}
	if a.dynamic.Limit > 0 {
		in.args = []int{a.dynamic.Value}
	}
	return c.emit(in)
}

// compute applies f. An argument that does not vary along the result's rows is
// passed as a scalar if f has such a form, and is spread out otherwise.
func (c *compiler) compute(f function, dtype ir.DType, args ...int) int {
	in := instr{action: compute, size: dtype.Size(), args: args, fn: f.vectors}
	for _, arg := range args {
		in.shape |= c.shape(arg)
	}
	for i, arg := range args {
		in.steps[i] = c.p.code[arg].size
		switch {
		case c.shape(arg)&in.shape.along() == in.shape.along():
		case i < len(f.scalar) && f.scalar[i] != nil:
			in.fn, in.steps[i] = f.scalar[i], 0
		default:
			args[i] = c.spread(arg, in.shape)
		}
	}
	return c.emit(in)
}

// spread repeats a value to fill a shape that includes its own.
func (c *compiler) spread(value int, to shape) int {
	from, size := c.shape(value), c.p.code[value].size
	if from == to {
		return value
	}
	if done, ok := c.spreads[spreadKey{value, to}]; ok {
		return done
	}
	in := instr{action: compute, shape: to, size: size, args: []int{value}, fn: bySize[size].fill}
	if from == perCol {
		in.fn, in.steps[0] = bySize[size].copy, size
	}
	if c.spreads == nil {
		c.spreads = map[spreadKey]int{}
	}
	c.spreads[spreadKey{value, to}] = c.emit(in)
	return len(c.p.code) - 1
}

// asRows returns a value that can be read as if it filled the tile. One row does as it is, since its stride is 0.
func (c *compiler) asRows(value int) int {
	if c.shape(value) == perCol {
		return value
	}
	return c.spread(value, full)
}

// fold reduces along whichever of the tile's axes holds the kernel's K.
func (c *compiler) fold(v *kernel.Value, arg int) int {
	return c.reduction(v.DType, foldRows(v.Op, v.DType), foldColumns(v.Op, v.DType), c.asRows(arg))
}

// reduction applies whichever of two functions suits the layout.
func (c *compiler) reduction(dtype ir.DType, rows, columns blockFunc, args ...int) int {
	in := instr{action: fold, shape: perRow, size: dtype.Size(), args: args, fn: rows}
	switch {
	case c.foldsColumns():
		in.shape, in.fn = perCol, columns
	case c.spec.Folded:
		for i, arg := range args {
			args[i] = c.spread(arg, full)
		}
		in.shape, in.fn = uniform, func(dst, a, b, _ Block, h, w int) { rows(dst, a, b, Block{}, 1, h*w) }
	}
	c.p.Cost++
	return c.emit(in)
}

func (c *compiler) foldsColumns() bool {
	return slices.ContainsFunc(c.spec.Cols, func(d int) bool { return c.k.Dims[d].Role == kernel.Row })
}

func (c *compiler) store(to *kernel.Store) {
	s := &store{guard: none}
	v := &c.k.Values[to.Value]
	adds := c.k.Kind == kernel.Scatter && !c.k.Replaces
	if !adds && !c.spec.Folded && c.keepsOld(to) && c.shape(c.value(v.Args[0])) == uniform {
		s.guard, s.value = c.value(v.Args[0]), c.value(v.Args[1])
	} else {
		s.value = c.value(to.Value)
	}
	s.shape = c.shape(s.value)
	if adds {
		s.shape = full
	}
	s.access = c.access(to.Access, v.DType, s.shape)
	s.shape = s.access.shape
	if adds {
		s.access.mover, s.access.adds, s.value = adders[v.DType], true, c.asRows(s.value)
	} else {
		s.value = c.spread(s.value, s.shape)
	}
	c.p.stores = append(c.p.stores, s)
	c.p.Cost++
}

// keepsOld reports whether a store has the form x[i] = Where(c, y, x[i]).
func (c *compiler) keepsOld(to *kernel.Store) bool {
	v := &c.k.Values[to.Value]
	if v.Op != ir.Where {
		return false
	}
	old := &c.k.Values[v.Args[2]]
	return old.Op == ir.Load && old.Operand == to.Operand && old.Bounds == nil && old.Dynamic == to.Dynamic &&
		old.Index.Offset == to.Index.Offset && slices.Equal(old.Index.Strides, to.Index.Strides)
}
