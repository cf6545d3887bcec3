package simd

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// both applies a transform along both axes of a square of rows, each of n elements.
func (t Transform) both(f *fixture, a []float32, n int) []float32 {
	in, out := t.Sizes()
	halfway, result := f.numbers(out*in*n), f.numbers(out*out*n)
	t.Apply(Planes{Data: halfway, Plane: in * n}, Planes{Data: a, Plane: in * n}, 1, in*n)
	t.Apply(Planes{result, n, out * n}, Planes{halfway, n, in * n}, out, n)
	return result
}

func TestWinogradsTransformsConvolve(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		if !Assembly() {
			t.Skip("they are assembly only")
		}
		const channels = 2
		cols := 2 * Lanes()
		n := channels * cols
		x, w, g, kernels := f.numbers(36*n), f.numbers(9*n), f.numbers(16*n), f.numbers(36*n)
		for row := range 6 {
			ToKernels(row, kernels[row*6*n:], n, w, channels, cols)
		}
		inputs, outputs := ToInputs.both(f, x, n), ToOutputs.both(f, g, n)
		Mul(kernels, kernels, inputs)
		Mul(outputs, outputs, inputs)

		y, dw := make([]float64, 16*n), make([]float64, 9*n)
		for i := range y {
			out, lane := i/n, i%n
			for tap := range 9 {
				v := float64(x[((out/4+tap/3)*6+out%4+tap%3)*n+lane])
				y[i] += v * float64(w[(lane/cols*9+tap)*cols+lane%cols])
				dw[tap*n+lane] += v * float64(g[i])
			}
		}
		assert.InDeltaSlice(t, y, FromOutputs.both(f, kernels, n), 5e-5)
		assert.InDeltaSlice(t, dw, FromKernels.both(f, outputs, n), 5e-5)
	})
}

func TestWeighTapsSumsEachLane(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		if !Assembly() {
			t.Skip("it is assembly only")
		}
		lanes := Lanes()
		for outputs := 1; outputs < 15; outputs++ {
			rows, cols, aOutput, aRow, aCol := 1+f.IntN(3), 1+f.IntN(4), f.IntN(40), f.IntN(200), f.IntN(40)
			dst, w := f.numbers(outputs*lanes), f.numbers(rows*cols*lanes)
			a := f.numbers((outputs-1)*aOutput + (rows-1)*aRow + (cols-1)*aCol + lanes)
			want := make([]float64, len(dst))
			for i := range want {
				for tap := range rows * cols {
					want[i] += float64(w[tap*lanes+i%lanes]) * float64(a[i/lanes*aOutput+tap/cols*aRow+tap%cols*aCol+i%lanes])
				}
			}
			WeighTaps(dst, a, aOutput, aRow, aCol, w, rows, cols)
			assert.InDeltaSlice(t, want, dst, 1e-5)
			f.release()
		}
	})
}
