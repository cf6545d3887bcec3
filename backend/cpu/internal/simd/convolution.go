package simd

// The routines here have a channel in each lane. They exist only where there is [Assembly].

// Transform is one of the linear maps of Winograd's F(4, 3), which convolves six inputs with three
// taps in six multiplications:
//
//	four outputs         = FromOutputs(ToKernels(taps) ⊙ ToInputs(inputs))
//	the taps' gradient   = FromKernels(ToOutputs(the outputs' gradient) ⊙ ToInputs(inputs))
type Transform uint8

// The transforms, each to or from six values.
const (
	ToInputs Transform = iota
	FromOutputs
	ToOutputs
	FromKernels
	numTransforms
)

// Sizes returns how many values t takes, and how many it gives.
func (t Transform) Sizes() (in, out int) {
	return [...]int{6, 6, 4, 6}[t], [...]int{6, 4, 6, 3}[t]
}

// Apply maps the matrices of a, which are its planes, to those of dst, element by element.
// It writes the rows in order. cols is a multiple of [Lanes], and the sizes are positive.
func (t Transform) Apply(dst, a Planes, rows, cols int) {
	in, out := t.Sizes()
	checkMatrix(dst.Data[(out-1)*dst.Plane:], rows, dst.Row, cols, 1)
	checkMatrix(a.Data[(in-1)*a.Plane:], rows, a.Row, cols, 1)
	use.transforms[t](dst.Data, dst.Plane, dst.Row, a.Data, a.Plane, a.Row, rows, cols)
}

// ToKernels transforms 3×3 kernels [rows][9][cols] along both axes, and gives one of the six rows of the
// result: its points are dstStep apart, and each is [rows][cols]. The sizes are as for [Transform.Apply].
func ToKernels(row int, dst []float32, dstStep int, a []float32, rows, cols int) {
	checkMatrix(dst, 6, dstStep, rows*cols, 1)
	use.toKernels[row](dst, dstStep, first(a, rows*9*cols), rows, cols)
}

// WeighTaps fills dst with vectors of [Lanes] elements. Vector n is the sum, in order of
// i < rows and then of j < cols, of vector i·cols + j of w times that at a[n·aOutput + i·aRow + j·aCol].
// The sizes are positive.
func WeighTaps(dst, a []float32, aOutput, aRow, aCol int, w []float32, rows, cols int) {
	outputs := len(dst) / use.lanes
	checkMatrix(a[(outputs-1)*aOutput+use.lanes-1:], rows, aRow, cols, aCol)
	use.weighTaps(dst, a, aOutput, aRow, aCol, first(w, rows*cols*use.lanes), rows, cols, outputs)
}
