package ir

// Op is what a node, or a value inside a kernel, computes.
type Op uint8

// The ops. "Float" below means any floating-point type and "number" any type
// but Bool. Kernels see arithmetic on Float32, Int32 and Int64 alone: the
// planner wraps other types in casts. Integer arithmetic wraps around, and
// float arithmetic follows IEEE 754 except that subnormals may become zero.
const (
	Invalid Op = iota

	// Leaves.

	Param // a value supplied when the graph runs
	Data  // the elements in Stored
	Const // Value, everywhere
	Iota  // the Int32 vector 0, 1, 2, ...

	// Elementwise, on operands of one shape.

	Neg     // number
	Abs     // number
	Exp     // float, as are the ops down to Round
	Expm1   // eˣ − 1, accurate near 0
	Log     // −Inf at 0, NaN below it
	Log1p   // log(1 + x), accurate near 0
	Sqrt    // NaN below 0
	Sin     // accurate for large arguments too
	Cos     // likewise
	Tanh    // relative accuracy holds near 0
	Erf     // likewise
	Sigmoid // relative accuracy holds far below 0
	Floor   // towards −Inf
	Round   // to the nearest integer, ties to even
	Not     // Bool

	// Cast converts between any two types. To a float it rounds to nearest,
	// ties to even. From a float to an integer it truncates and saturates, and
	// NaN becomes 0. Between integers it wraps around. To Bool it is x ≠ 0.
	Cast

	// Bitcast reads a number's bits as another type of number, of the same size.
	Bitcast

	Add       // number
	Sub       // number
	Mul       // number
	Div       // number; integers truncate, x / 0 is 0 and the least integer / −1 is itself
	Rem       // integer: x − x/y·y, so x % 0 is x
	Fmod      // float: the exact remainder of truncated division, with the special cases of math.Mod
	Pow       // float, with the special cases of math.Pow
	Atan2     // float, with the special cases of math.Atan2
	Max       // number; NaN if either is
	Min       // number; NaN if either is
	And       // Bool, or bitwise on integers
	Or        // likewise
	Xor       // likewise
	Shl       // integer: x << y, where y counts as unsigned, so a negative or large one gives 0
	Shr       // likewise x >> y, which keeps the sign of a signed type
	Less      // number to Bool; false with a NaN
	LessEqual // likewise
	Equal     // likewise
	Where     // Bool, x, y of any one type: x where true, else y

	// Philox maps an Int64 key, an Int64 stream and an Int32 index i ≥ 0 to
	// Int32 bits: word i%4 of Philox4x32-10, with the key (low, high) and the
	// counter (i/4, 0, low of stream, high of stream).
	Philox

	// Field maps an Int32 word, a position and a width to the signed integer in
	// those bits of the word. It is word << (32 − position − width) >> (32 − width),
	// with each shift taken modulo 32. It is found only in the plain decoders of
	// quantised formats.
	Field

	// Views, which fusion turns into index arithmetic.

	Reshape   // the same elements, in row-major order
	Permute   // axis i is the operand's axis Ints[i]
	Broadcast // repeats axes of size 1; the rank stays
	Slice     // along axis Ints[0], from Ints[1], in steps of Ints[2], which may be negative
	Window    // along axis Ints[0], windows Ints[1] apart; a new last axis walks each in steps of Ints[2]
	Pad       // along axis Ints[0], Ints[1] zeros before, and zeros after to fill the shape

	// Copies from computed places. An index is Int32, and is clamped into range.

	Concat  // two operands, along axis Ints[0]
	Gather  // x, index: the result has the index's shape, and differs from x's only along axis Ints[0]
	SliceAt // x, scalar start: a run along axis Ints[0]

	Dequantize // the planes of a quantised format: see NewDequantize

	// Reductions over the axes Ints, which stay in the shape with size 1.

	ReduceSum
	ReduceProd
	ReduceMax // NaN if any element is
	ReduceMin // likewise

	// Ops that a kernel is built around.

	MatMul      // [batch..., m, k] × [batch..., k, n], of numbers; for its Ints, see IsHalfMatMul and NewIntegerMatMul
	CumSum      // inclusive, along axis Ints[0]
	ArgSort     // the Int32 order along axis Ints[0]: stable, descending if Ints[1] is 1; NaN is greatest, −0 equals 0
	TopK        // the start of the descending ArgSort along axis Ints[0], as long as the shape says
	ScatterAdd  // x, index, u: x, plus each element of u at the place that Gather would take it from
	UpdateSlice // x, scalar start or distinct indices, u: x, with u in the place that SliceAt or Gather would take it from

	// Collective exchanges its first operand with the other ranks of a job: see
	// [Node.Collective]. The host does it, between kernels.
	Collective

	// What the planner makes of some matmuls by windows. They are never recorded.

	Convolve     // weights, x: see NewConvolution
	ConvolveGrad // the gradient of a Convolve, x: the gradient of the weights

	// What the planner makes of the definitions of composite ops. They too are never recorded.

	CumProd     // as CumSum
	ScatterLast // as ScatterAdd, of any type, but each element of u replaces the one there: the last along the axis stays
	Fourier     // see NewFourier

	// Ops with several results, which Result nodes pick out.

	Attention     // see NewAttention
	AttentionGrad // see NewAttentionGrad
	Call          // the compiled function Callee, in an eager scope, of its first Ints[1] operands; captured if Ints[0] is 1
	Result        // result Ints[0] of its operand

	// Markers: their value is their first operand's.

	Stop   // no gradient passes
	Custom // gradients go to the other operands, by Rule
	Check  // the call fails unless every element is in [0, Ints[0]); the error names CheckSite
	Recall // an input of recomputation number Ints[0], which nothing is merged or fused across
	Fence  // written to memory in its own layout, by a kernel that its readers do not join

	// Ops found only inside kernels.

	Load   // an element of an operand
	Index  // an affine function of the coordinates, as an Int32
	Inside // whether the coordinates are within some bounds

	NumOps
)

// Class groups the ops that passes treat alike.
type Class uint8

// The classes, in the order of the groups of ops above.
const (
	Leaf Class = iota
	Elementwise
	View
	Copy
	Reduction
	Anchor
	Remote
	Tuple
	Marker
	KernelOnly
)

// variadic is the arity of an op whose number of operands varies.
const variadic = -1

var ops = [NumOps]struct {
	name  string
	class Class
	arity int
	cost  int // for one element, in additions
}{
	Invalid: {"Invalid", Leaf, 0, 0},
	Param:   {"Param", Leaf, 0, 0},
	Data:    {"Data", Leaf, 0, 0},
	Const:   {"Const", Leaf, 0, 0},
	Iota:    {"Iota", Leaf, 0, 0},

	Neg:       {"Neg", Elementwise, 1, 1},
	Abs:       {"Abs", Elementwise, 1, 1},
	Exp:       {"Exp", Elementwise, 1, 8},
	Expm1:     {"Expm1", Elementwise, 1, 12},
	Log:       {"Log", Elementwise, 1, 12},
	Log1p:     {"Log1p", Elementwise, 1, 12},
	Sqrt:      {"Sqrt", Elementwise, 1, 4},
	Sin:       {"Sin", Elementwise, 1, 30},
	Cos:       {"Cos", Elementwise, 1, 30},
	Tanh:      {"Tanh", Elementwise, 1, 10},
	Erf:       {"Erf", Elementwise, 1, 12},
	Sigmoid:   {"Sigmoid", Elementwise, 1, 10},
	Floor:     {"Floor", Elementwise, 1, 1},
	Round:     {"Round", Elementwise, 1, 1},
	Not:       {"Not", Elementwise, 1, 1},
	Cast:      {"Cast", Elementwise, 1, 1},
	Bitcast:   {"Bitcast", Elementwise, 1, 1},
	Add:       {"Add", Elementwise, 2, 1},
	Sub:       {"Sub", Elementwise, 2, 1},
	Mul:       {"Mul", Elementwise, 2, 1},
	Div:       {"Div", Elementwise, 2, 3},
	Rem:       {"Rem", Elementwise, 2, 4},
	Fmod:      {"Fmod", Elementwise, 2, 30},
	Pow:       {"Pow", Elementwise, 2, 30},
	Atan2:     {"Atan2", Elementwise, 2, 30},
	Max:       {"Max", Elementwise, 2, 1},
	Min:       {"Min", Elementwise, 2, 1},
	And:       {"And", Elementwise, 2, 1},
	Or:        {"Or", Elementwise, 2, 1},
	Xor:       {"Xor", Elementwise, 2, 1},
	Shl:       {"Shl", Elementwise, 2, 1},
	Shr:       {"Shr", Elementwise, 2, 1},
	Less:      {"Less", Elementwise, 2, 1},
	LessEqual: {"LessEqual", Elementwise, 2, 1},
	Equal:     {"Equal", Elementwise, 2, 1},
	Where:     {"Where", Elementwise, 3, 1},
	Philox:    {"Philox", Elementwise, 3, 40},
	Field:     {"Field", Elementwise, 3, 2},

	Reshape:   {"Reshape", View, 1, 0},
	Permute:   {"Permute", View, 1, 0},
	Broadcast: {"Broadcast", View, 1, 0},
	Slice:     {"Slice", View, 1, 0},
	Window:    {"Window", View, 1, 0},
	Pad:       {"Pad", View, 1, 0},

	Concat:  {"Concat", Copy, 2, 2},
	Gather:  {"Gather", Copy, 2, 25}, // it misses the cache, so it is not worth repeating
	SliceAt: {"SliceAt", Copy, 2, 1},

	Dequantize: {"Dequantize", Copy, variadic, 2},

	ReduceSum:  {"ReduceSum", Reduction, 1, 1},
	ReduceProd: {"ReduceProd", Reduction, 1, 1},
	ReduceMax:  {"ReduceMax", Reduction, 1, 1},
	ReduceMin:  {"ReduceMin", Reduction, 1, 1},

	MatMul:      {"MatMul", Anchor, 2, 1},
	CumSum:      {"CumSum", Anchor, 1, 1},
	ArgSort:     {"ArgSort", Anchor, 1, 50},
	TopK:        {"TopK", Anchor, 1, 2},
	ScatterAdd:  {"ScatterAdd", Anchor, 3, 2},
	UpdateSlice: {"UpdateSlice", Anchor, 3, 1},

	Collective: {"Collective", Remote, variadic, 0},

	Convolve:     {"Convolve", Anchor, 2, 1},
	ConvolveGrad: {"ConvolveGrad", Anchor, 2, 1},

	CumProd:     {"CumProd", Anchor, 1, 1},
	ScatterLast: {"ScatterLast", Anchor, 3, 2},
	Fourier:     {"Fourier", Anchor, 1, 20},

	Attention:     {"Attention", Tuple, variadic, 0},
	AttentionGrad: {"AttentionGrad", Tuple, variadic, 0},
	Call:          {"Call", Tuple, variadic, 0},
	Result:        {"Result", Tuple, 1, 0},

	Stop:   {"Stop", Marker, 1, 0},
	Custom: {"Custom", Marker, variadic, 0},
	Check:  {"Check", Marker, 1, 0},
	Recall: {"Recall", Marker, 1, 0},
	Fence:  {"Fence", Marker, 1, 0},

	Load:   {"Load", KernelOnly, variadic, 1},
	Index:  {"Index", KernelOnly, 0, 1},
	Inside: {"Inside", KernelOnly, 0, 1},
}

func (o Op) String() string { return ops[o].name }

// Class returns the group that o belongs to.
func (o Op) Class() Class { return ops[o].class }

// Cost returns the rough work of o for one element, in additions.
func (o Op) Cost() int { return ops[o].cost }

// Separates reports whether o keeps the kernels on either side of it apart.
func (o Op) Separates() bool { return o == Recall || o == Fence }

// Compares reports whether o makes a Bool from two numbers.
func (o Op) Compares() bool { return o == Less || o == LessEqual || o == Equal }
